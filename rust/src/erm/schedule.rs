//! The order in which an epoch visits rows.

use rand::Rng;

use crate::model::rows::Rows;
use crate::model::sweep::Design;
use crate::run::Generator;

/// How many steps ahead a row's record, its bounds and its entries are asked for.
pub const RECORD_AHEAD: usize = 12;
pub const SPAN_AHEAD: usize = 7;
pub const ROW_AHEAD: usize = 3;

/// Fisher and Yates's shuffle. The bias of multiplying instead of rejecting is below 2^-32.
pub fn shuffle<T>(items: &mut [T], generator: &mut Generator) {
    for last in (1..items.len()).rev() {
        let pick = (u128::from(generator.next_u64()) * (last as u128 + 1)) >> 64;
        items.swap(last, pick as usize);
    }
}

/// Asks for the rows that the steps after `step` will read. `row` looks a step's row up.
#[inline(always)]
pub fn look_ahead(rows: &Rows, step: usize, row: impl Fn(usize) -> Option<usize>) {
    if let Some(i) = row(step + SPAN_AHEAD) {
        rows.prefetch_span(i);
    }
    if let Some(i) = row(step + ROW_AHEAD) {
        rows.prefetch(i);
    }
}

/// How many visits go between two checks for an interrupt, if each does `extra` work besides its row.
pub fn check_period(design: &Design, extra: usize) -> usize {
    ((1 << 18) / (extra + design.classes * (8 + design.rows.stored() / design.rows.count()))).max(1)
}

//! `exp` and `ln` without branches or tables, so that loops over them vectorise.
//! A call to the C library for each row would cost more than the row itself on narrow data.

use std::f64::consts::{LN_2, LOG2_E, SQRT_2};

/// Adding this rounds to a whole number, which then sits in the low bits.
const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;

/// `exp(x)` for `x <= 0`, to 2 ulp. Below -300 it is zero, which keeps later products normal.
#[inline(always)]
pub fn exp_negative(x: f64) -> f64 {
    const LN_2_HIGH: f64 = 0.693_147_180_369_123_8;
    const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;
    const TAYLOR: [f64; 14] = {
        let (mut terms, mut k) = ([1.0; 14], 1);
        while k < terms.len() {
            terms[k] = terms[k - 1] / k as f64;
            k += 1;
        }
        terms
    };
    let shifted = x * LOG2_E + ROUNDER;
    let power = shifted - ROUNDER;
    let r = (x - power * LN_2_HIGH) - power * LN_2_LOW;
    let (mut even, mut odd) = (TAYLOR[12], TAYLOR[13]);
    for k in (1..6).rev() {
        even = even * (r * r) + TAYLOR[2 * k];
        odd = odd * (r * r) + TAYLOR[2 * k + 1];
    }
    let series = 1.0 + (r + (r * r) * (even + r * odd));
    let scale = f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52);
    if x < -300.0 { 0.0 } else { series * scale }
}

/// `ln((1 + s) / (1 - s))` for `|s| <= 0.172`.
#[inline(always)]
fn ln_ratio(s: f64) -> f64 {
    let mut series = 2.0 / 21.0;
    for k in (0..10).rev() {
        series = series * (s * s) + 2.0 / f64::from(2 * k + 1);
    }
    s * series
}

/// `ln(1 + u)` for `0 <= u <= 1`, to 4 ulp.
#[inline(always)]
pub fn ln_1p_unit(u: f64) -> f64 {
    let (above, below, whole) =
        if u > SQRT_2 - 1.0 { (u - 1.0, u + 3.0, LN_2) } else { (u, u + 2.0, 0.0) };
    whole + ln_ratio(above / below)
}

/// `x ln(x)` for `x >= 0`.
#[inline(always)]
pub fn x_ln_x(x: f64) -> f64 {
    let exponent = x.to_bits().wrapping_add(1f64.to_bits() - (0.5 * SQRT_2).to_bits()) >> 52;
    let mantissa = f64::from_bits(x.to_bits().wrapping_sub(exponent.wrapping_sub(1023) << 52));
    let power = f64::from_bits(ROUNDER.to_bits() | exponent) - (ROUNDER + 1023.0);
    x * (power * LN_2 + ln_ratio((mantissa - 1.0) / (mantissa + 1.0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_match_the_c_library() {
        let close = |ours: f64, theirs: f64| (ours - theirs).abs() <= 1e-15 * theirs.abs();
        for i in 0..100_000 {
            let x = -299.0 * (f64::from(i) / 1e5).powi(3);
            let u = x.exp();
            assert!(close(exp_negative(x), u), "exp({x})");
            assert!(close(ln_1p_unit(u), u.ln_1p()), "ln_1p({u})");
            assert!(close(x_ln_x(u), u * u.ln()), "x_ln_x({u})");
        }
        assert_eq!([exp_negative(-1e300), exp_negative(f64::NEG_INFINITY), x_ln_x(0.0)], [0.0; 3]);
    }
}

//! Either controller, as it is stored.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::adaptive::Adaptive;
use super::armijo::Armijo;
use super::control::Control;
use super::published::Published;
use crate::error::Result;

/// The length at which the record is thinned, to at most `SPANS` for each verdict and `SPANS` more.
const MOST_DECISIONS: usize = 20_000;
const SPANS: usize = 2_200;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Controller {
    Adaptive(Box<Adaptive>),
    Published(Box<Published>),
}

impl Controller {
    /// The line search from the present rate: see [`Armijo::search`].
    pub fn search(&self, slope: f64, change: impl FnMut(f64) -> Result<f64>) -> Result<f64> {
        let published = if let Self::Published(inner) = self { inner.armijo() } else { None };
        // By default any decrease will do. That test is the same however the loss is scaled, and
        // whether or not the gradient was clipped or accumulated.
        let armijo = published.unwrap_or(Armijo { decrease: 0.0, tries: 2 });
        armijo.search(self.get().plan().rate, slope, change)
    }

    /// Bounds the record. The first decisions stay; of the rest, the first of each verdict in
    /// each of as many equal spans of the run. Returns how many there are now.
    pub fn thin(&mut self) -> usize {
        let span = self.get().steps() / SPANS as u64 + 1;
        let decisions = self.get_mut().decisions_mut();
        if decisions.len() > MOST_DECISIONS {
            let (mut seen, mut at) = (HashSet::new(), 0);
            decisions.retain(|decision| {
                at += 1;
                at <= SPANS || seen.insert((decision.step / span, decision.verdict))
            });
        }
        decisions.len()
    }

    pub fn get(&self) -> &dyn Control {
        match self {
            Self::Adaptive(inner) => inner.as_ref(),
            Self::Published(inner) => inner.as_ref(),
        }
    }

    pub fn get_mut(&mut self) -> &mut dyn Control {
        match self {
            Self::Adaptive(inner) => inner.as_mut(),
            Self::Published(inner) => inner.as_mut(),
        }
    }
}

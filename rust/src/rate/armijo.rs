//! The line search of SSLS.

use serde::{Deserialize, Serialize};

use crate::error::Result;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Armijo {
    /// The share of the first-order decrease that a trial must achieve.
    pub decrease: f64,
    pub tries: u32,
}

/// The step length that a search ended with, and the loss where it began.
#[derive(Clone, Copy, Debug)]
pub struct Found {
    pub eta: f64,
    pub loss: f64,
}

impl Armijo {
    /// Tries twice `rate`, and halves it after each failure. `change(eta)` is the change in the
    /// loss from a step of `eta` along the negative gradient, whose squared norm is `slope`.
    pub fn search(
        self,
        rate: f64,
        slope: f64,
        mut change: impl FnMut(f64) -> Result<f64>,
    ) -> Result<f64> {
        let mut eta = 2.0 * rate;
        for _ in 0..self.tries {
            let change = change(eta)?;
            if change.is_finite() && change < -self.decrease * eta * slope {
                break;
            }
            eta /= 2.0;
        }
        Ok(eta)
    }
}

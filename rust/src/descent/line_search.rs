//! Armijo's search, which can also lengthen the step until the weak Wolfe condition holds.

use crate::error::Result;

const DECREASE: f64 = 1e-4;
const FLATTENING: f64 = 0.9;
const TRIALS: usize = 60;

/// The value and the derivative at a point of the line.
#[derive(Clone, Copy, Debug)]
pub struct Probe {
    pub value: f64,
    pub slope: f64,
}

pub struct LineSearch {
    pub start: Probe,
    /// Values up to this may be rounding error, so the slopes decide whether they are a descent.
    pub ceiling: f64,
    /// The rounding error of a slope.
    pub rounding: f64,
    /// Whether steps may be longer than one.
    pub extend: bool,
}

impl LineSearch {
    /// Whether the value has fallen enough at `length`.
    pub fn descends(&self, length: f64, end: Probe) -> bool {
        let wanted = DECREASE * self.start.slope;
        end.value < self.start.value + length * wanted.min(0.0)
            || (end.value <= self.ceiling
                && 0.5 * (self.start.slope + end.slope) <= wanted + self.rounding)
    }

    /// Returns the length that `probe` was last called with, if it is acceptable.
    /// `probe` returns `None` where the function is not finite.
    pub fn run(&self, mut probe: impl FnMut(f64) -> Result<Option<Probe>>) -> Result<Option<f64>> {
        let (mut short, mut long, mut length) = (0.0, f64::INFINITY, 1.0);
        let mut bisections = 0;
        for _ in 0..TRIALS {
            match probe(length)? {
                Some(end) if self.descends(length, end) => {
                    let steep = end.slope < FLATTENING * self.start.slope - self.rounding;
                    if !(self.extend && steep) || bisections >= 4 || length > 1e12 {
                        return Ok(Some(length));
                    }
                    short = length;
                }
                Some(end) if short == 0.0 => {
                    // The minimum of the parabola through the two values and the first slope.
                    let fall = -self.start.slope * length;
                    let fraction = 0.5 * fall / (end.value - self.start.value + fall);
                    long = length;
                    length *= if fraction > 0.1 { fraction.min(0.5) } else { 0.1 };
                    continue;
                }
                _ => long = length,
            }
            bisections += usize::from(short > 0.0 && long.is_finite());
            length = match (short > 0.0, long.is_finite()) {
                (true, false) => 4.0 * short,
                (true, true) if bisections > 8 => short,
                (true, true) => 0.5 * (short + long),
                (false, _) => 0.2 * long,
            };
        }
        Ok(None)
    }
}

/// Where an increasing function, `first < 0` at zero and `last > 0` at one, is within
/// `accuracy * |first|` of zero. Secant steps alternate with geometric ones, which find tiny roots.
pub fn root(first: f64, last: f64, accuracy: f64, mut function: impl FnMut(f64) -> f64) -> f64 {
    let (mut low, mut high) = ((0.0, first), (1.0, last));
    for count in 0..TRIALS {
        let at = match count % 2 {
            0 => low.0 + (high.0 - low.0) * low.1 / (low.1 - high.1),
            _ if low.0 == 0.0 => 0.01 * high.0,
            _ => f64::sqrt(low.0 * high.0),
        };
        let value = function(at);
        if value.abs() <= -accuracy * first {
            return at;
        }
        *(if value < 0.0 { &mut low } else { &mut high }) = (at, value);
    }
    high.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_a_wolfe_step_at_any_scale() {
        for best in [1e-9, 0.3, 1.0, 1e6] {
            let at = |t: f64| Probe { value: (t - best).powi(2), slope: 2.0 * (t - best) };
            let search = LineSearch { start: at(0.0), ceiling: 0.0, rounding: 0.0, extend: true };
            let length = search.run(|t| Ok(Some(at(t)))).unwrap().unwrap();
            assert!((0.1..2.0).contains(&(length / best)), "{length} for {best}");
        }
    }

    #[test]
    fn fails_uphill() {
        let start = Probe { value: 0.0, slope: -1.0 };
        let search = LineSearch { start, ceiling: 0.0, rounding: 0.0, extend: false };
        assert_eq!(search.run(|t| Ok(Some(Probe { value: t, slope: 1.0 }))).unwrap(), None);
    }
}

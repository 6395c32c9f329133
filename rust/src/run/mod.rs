//! What every solver runs inside: the outer loop, its options, and the threads.

mod options;
mod outer;
mod workers;

pub use options::{Options, Value};
pub use outer::{
    Details, Halt, Limits, Measure, Method, Observer, Outcome, Record, Report, Run, Status,
};
pub use workers::{Workers, share};

/// The generator behind every seeded choice. Its stream is the same on every platform.
pub type Generator = rand::rngs::Xoshiro256PlusPlus;

//! The sizes of the variance-reduced loop: of a snapshot's sample, of an epoch and of each batch.

use super::Task;
use crate::error::Result;
use crate::run::Run;

/// The most terms of one batch, all of which are held in memory.
const LARGEST: usize = 1 << 17;

#[derive(Clone, Copy, PartialEq)]
pub enum Estimator {
    /// Changes are measured from the snapshot.
    Svrg,
    /// Changes are measured from the previous step.
    Sarah,
    /// The same, and no step is longer than the epoch's first.
    Spider,
}

/// The choices that the user made; the rest adapt.
#[derive(Clone, Copy, PartialEq)]
pub struct Settings {
    pub step_size: Option<f64>,
    pub safeguards: bool,
    batch_size: Option<usize>,
    epoch_length: Option<usize>,
    sample_size: Option<usize>,
}

impl Settings {
    pub const ADAPTIVE: Self = Self {
        step_size: None,
        safeguards: true,
        batch_size: None,
        epoch_length: None,
        sample_size: None,
    };

    pub fn take(run: &mut Run, task: &Task) -> Result<Self> {
        let options = &mut run.options;
        Ok(Self {
            step_size: options.positive("step_size")?,
            safeguards: options.flag("safeguards")?.unwrap_or(true),
            batch_size: options.count("batch_size")?,
            epoch_length: options.count("epoch_length")?,
            sample_size: if task.chain.is_stream() { options.count("sample_size")? } else { None },
        })
    }

    /// Whether the user asked for batches.
    pub fn sample(&self) -> bool {
        self.batch_size.is_some() || self.epoch_length.is_some_and(|length| length > 1)
    }
}

pub struct Batches {
    settings: Settings,
    svrg: bool,
    stream: bool,
    /// The terms behind a snapshot.
    pub sample: usize,
    /// The size of an epoch's first batch.
    pub first: usize,
    /// In this epoch: the latest batch, the terms drawn, the steps and the latest step's length.
    size: usize,
    drawn: usize,
    steps: usize,
    latest: f64,
}

impl Batches {
    pub fn new(task: &Task, estimator: Estimator, settings: Settings) -> Self {
        let (stream, svrg) = (task.chain.is_stream(), estimator == Estimator::Svrg);
        let sample =
            settings.sample_size.unwrap_or(if stream { 2048 } else { task.chain.largest() });
        let mut batches = Self {
            settings,
            svrg,
            stream,
            sample,
            first: 0,
            size: 0,
            drawn: 0,
            steps: 0,
            latest: 1.0,
        };
        batches.scale_to(sample);
        batches
    }

    /// At least `sqrt(n)`, the theory's batch, and enough to repay a call.
    fn allowed(&self, size: usize) -> usize {
        let size = size.min(self.sample / 8).max(self.sample.isqrt()).clamp(16, LARGEST);
        self.settings.batch_size.unwrap_or(size)
    }

    /// The growing samples that stand in for the first snapshots of many terms, ending with all.
    pub fn ladder(&self) -> Vec<usize> {
        let free =
            !self.stream && self.settings.batch_size.or(self.settings.epoch_length).is_none();
        let rungs = [192, 48, 12].map(|thinning| self.sample / thinning);
        rungs.into_iter().filter(|&size| free && size >= 4096).chain([self.sample]).collect()
    }

    /// Sizes the epochs of a snapshot of `sample` terms.
    pub fn scale_to(&mut self, sample: usize) {
        self.sample = sample;
        self.first = self.allowed(if self.svrg { 0 } else { sample / 16 });
    }

    pub fn begin(&mut self) {
        (self.size, self.drawn, self.steps, self.latest) = (self.first, 0, 0, f64::INFINITY);
    }

    /// The batch to follow a step of `shrunk` times the epoch's first, or `None` to end the epoch.
    ///
    /// SARAH's error adds up each step's length over the root of its batch, so short steps need few
    /// terms. SVRG's is that of its last batch, which doubles whenever noise stops the descent.
    pub fn next(&mut self, shrunk: f64) -> Option<usize> {
        let noisy = self.svrg && shrunk >= self.latest;
        let spent = noisy && 24 * self.size >= self.sample && self.size > self.first;
        let wanted = match self.svrg {
            true => self.size * (1 + usize::from(noisy)),
            false => (self.first as f64 * shrunk.min(1.0)) as usize,
        };
        (self.size, self.steps, self.latest) = (self.allowed(wanted), self.steps + 1, shrunk);
        self.drawn += self.size;
        let goes_on = match self.settings.epoch_length {
            Some(length) => self.steps < length,
            None if !self.stream && self.size >= self.sample => false,
            None => self.steps == 1 || (2 * self.drawn <= self.sample && shrunk > 0.003 && !spent),
        };
        goes_on.then_some(self.size)
    }

    /// Learns from an epoch that achieved `excess` times the stationarity that its estimates
    /// promised. Too small a batch promises more than is true; too large a one allows few steps.
    pub fn adapt(&mut self, excess: f64) {
        let wanted = match excess {
            _ if self.svrg => 0,
            3.0.. => 2 * self.first,
            1.5.. => self.first,
            _ => self.first / 3,
        };
        self.first = self.allowed(wanted);
    }

    /// Doubles a stream's sample, as far as the terms `left` in the budget allow.
    pub fn enlarge(&mut self, left: f64) {
        if self.stream && self.settings.sample_size.is_none() {
            self.sample = (2 * self.sample).min((0.5 * left) as usize).max(self.sample);
        }
    }
}

//! Threads and interruption.
//!
//! Rayon's global pool hangs in a forked child, so pools are private and belong to a process id.
//! The calling thread always takes a share of the work: only it can see Ctrl-C.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::{Error, Result};
use crate::memory;

const POLL_PERIOD: Duration = Duration::from_millis(25);

/// Multiplications that repay waking a thread.
const WORK_PER_THREAD: usize = 100_000;

/// Address space for a thread: its stack, and what the C library allocates as it starts. The C
/// library ends the process if that is refused.
const THREAD_BYTES: usize = 4 << 20;

struct Interrupt {
    poll: Box<dyn Fn() -> Result<()> + Send + Sync>,
    caller: ThreadId,
    due: Mutex<Instant>,
    raised: AtomicBool,
}

/// A number of threads and a way to be interrupted. Clones are cheap and share both.
#[derive(Clone)]
pub struct Workers {
    count: usize,
    interrupt: Option<Arc<Interrupt>>,
}

impl Workers {
    pub fn new(count: usize) -> Self {
        Self { count: count.max(1), interrupt: None }
    }

    /// Makes [`Self::check`] call `poll` now and then, on this thread only.
    pub fn interruptible(mut self, poll: impl Fn() -> Result<()> + Send + Sync + 'static) -> Self {
        self.interrupt = Some(Arc::new(Interrupt {
            poll: Box::new(poll),
            caller: thread::current().id(),
            due: Mutex::new(Instant::now() + POLL_PERIOD),
            raised: AtomicBool::new(false),
        }));
        self
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// How many threads are worth using for `work` multiplications.
    pub fn parts(&self, work: usize) -> usize {
        (work / WORK_PER_THREAD).clamp(1, self.count)
    }

    /// Fails once the user has interrupted or memory has run out. Costs about 50 ns: call it every
    /// few milliseconds.
    pub fn check(&self) -> Result<()> {
        if !memory::replenish() {
            return Err(Error::Exhausted);
        }
        let Some(interrupt) = &self.interrupt else { return Ok(()) };
        if interrupt.raised.load(Ordering::Relaxed) {
            return Err(Error::Interrupted);
        }
        if thread::current().id() != interrupt.caller {
            return Ok(());
        }
        let Ok(mut due) = interrupt.due.lock() else { return Ok(()) };
        if Instant::now() < *due {
            return Ok(());
        }
        let polled = (interrupt.poll)();
        *due = Instant::now() + POLL_PERIOD;
        interrupt.raised.store(polled.is_err(), Ordering::Relaxed);
        polled
    }

    /// Runs `task` on each of `parts` side by side, and returns the results in order.
    /// The first part runs on this thread.
    pub fn map<P: Send, T: Send>(
        &self,
        parts: impl IntoIterator<Item = P>,
        task: impl Fn(P) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let mut slots: Vec<_> = parts.into_iter().map(|part| (Some(part), None)).collect();
        let fill =
            |(part, result): &mut (Option<P>, Option<Result<T>>)| *result = part.take().map(&task);
        let pool = if slots.len() > 1 && self.count > 1 { pool(self.count - 1) } else { None };
        match (pool, slots.as_mut_slice()) {
            (Some(pool), [own, others @ ..]) => pool.in_place_scope(|scope| {
                others.iter_mut().for_each(|slot| scope.spawn(|_| fill(slot)));
                fill(own);
            }),
            (_, slots) => slots.iter_mut().for_each(fill),
        }
        slots.into_iter().filter_map(|(_, result)| result).collect()
    }
}

/// The `part`-th of `parts` nearly equal ranges that cover `0..length`.
pub fn share(length: usize, part: usize, parts: usize) -> Range<usize> {
    length * part / parts..length * (part + 1) / parts
}

/// This process's pool, grown to `threads` if it is smaller. `None` means "work alone".
fn pool(threads: usize) -> Option<Arc<ThreadPool>> {
    static POOL: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);
    // A fork may have copied the lock while it was held, so never wait for it.
    let Ok(mut cached) = POOL.try_lock() else { return start(threads) };
    let process = std::process::id();
    if cached.as_ref().is_some_and(|(owner, _)| *owner != process) {
        // The parent's threads do not exist here; dropping their pool would signal them.
        std::mem::forget(cached.take());
    }
    if cached.as_ref().is_none_or(|(_, pool)| pool.current_num_threads() < threads) {
        *cached = Some((process, start(threads)?));
    }
    cached.as_ref().map(|(_, pool)| Arc::clone(pool))
}

/// A pool whose threads have all begun, if there is room for them.
fn start(threads: usize) -> Option<Arc<ThreadPool>> {
    let builder = ThreadPoolBuilder::new().num_threads(threads);
    let pool = memory::is_free(threads * THREAD_BYTES).then(|| builder.build())?.ok()?;
    pool.broadcast(|_| ());
    Some(Arc::new(pool))
}

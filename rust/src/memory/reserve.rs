//! Address space that is set aside, untouched, and handed over when an allocation is refused.
//!
//! The allocation is then tried again. The next [`replenish`] cannot set the space aside anew, and
//! the call ends there with an error. So the reserve must cover what is allocated between two.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use memmap2::{MmapMut, MmapOptions};

/// The reserve is a whole number of these, and one more than its claims round to. So a small
/// problem finds its share there already.
const UNIT: usize = 32 << 20;

static HELD: Mutex<Held> = Mutex::new(Held { space: None, claimed: 0 });
static SHORT: AtomicBool = AtomicBool::new(true);
static REFUSALS: AtomicUsize = AtomicUsize::new(0);

/// The allocator locks this, so nothing may be allocated while it is locked.
struct Held {
    space: Option<MmapMut>,
    /// The bytes of every [`Reserve`] that lives.
    claimed: usize,
}

impl Held {
    fn lock() -> MutexGuard<'static, Self> {
        HELD.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Holds what is claimed, and `more` bytes; or, if it cannot, nothing.
    fn set_aside(&mut self, more: usize) -> bool {
        let wanted = (self.claimed + 3 * UNIT / 2).saturating_add(more) / UNIT * UNIT;
        if self.space.as_ref().is_none_or(|space| space.len() != wanted) {
            self.hand_over();
            let Some(space) = untouched(wanted) else { return false };
            self.space = Some(space);
        }
        self.claimed += more;
        SHORT.store(false, Relaxed);
        true
    }

    fn hand_over(&mut self) {
        self.space = None;
        SHORT.store(true, Relaxed);
    }
}

/// Straight from the system: what the C library holds free may be out of another thread's reach.
fn untouched(bytes: usize) -> Option<MmapMut> {
    // memmap2 would allocate a message for its own refusal of such a length.
    isize::try_from(bytes).ok()?;
    MmapOptions::new().len(bytes).no_reserve_swap().map_anon().ok()
}

/// Sets the reserve aside again if it has been handed over. False means that memory has run out.
pub fn replenish() -> bool {
    !SHORT.load(Relaxed) || Held::lock().set_aside(0)
}

/// Whether `bytes` can be had beside the reserve, for what does not go through the allocator.
pub fn is_free(bytes: usize) -> bool {
    replenish() && untouched(bytes).is_some()
}

/// How many allocations have failed even with the reserve.
pub fn refusals() -> usize {
    REFUSALS.load(Relaxed)
}

/// A claim on the reserve. Make and drop it with the GIL held, so that no fork copies the lock.
#[must_use]
pub struct Reserve(usize);

impl Reserve {
    pub fn new(bytes: usize) -> Option<Self> {
        Held::lock().set_aside(bytes).then(|| Self(bytes))
    }
}

impl Drop for Reserve {
    fn drop(&mut self) {
        let mut held = Held::lock();
        held.claimed -= self.0;
        held.set_aside(0);
    }
}

/// The system's allocator, with the reserve to fall back on.
pub struct Allocator;

#[inline(always)]
fn retried(allocate: impl Fn() -> *mut u8) -> *mut u8 {
    let address = allocate();
    if address.is_null() { with_reserve(&allocate) } else { address }
}

#[cold]
fn with_reserve(allocate: &dyn Fn() -> *mut u8) -> *mut u8 {
    let mut held = Held::lock();
    held.hand_over();
    let address = allocate();
    REFUSALS.fetch_add(usize::from(address.is_null()), Relaxed);
    address
}

// SAFETY: every call goes to `System` with the caller's own arguments, and nothing here unwinds.
// A call is repeated only after it has failed, which leaves a block that was to be resized valid.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        retried(|| unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        retried(|| unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, address: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        retried(|| unsafe { System.realloc(address, layout, size) })
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(address, layout) }
    }
}

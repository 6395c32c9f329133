//! Address space that is set aside, untouched, and handed over when an allocation is refused.
//!
//! The allocation is then tried again. The next [`replenish`] cannot set the space aside anew, and
//! the call ends there with an error. So the reserve must cover what is allocated between two.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Too large for the heaps of glibc's threads, so that a freed piece serves any thread. One piece is
/// always held, which covers small problems at no cost.
const PIECE: Layout = Layout::new::<[usize; (64 << 20) / size_of::<usize>()]>();

static HELD: Mutex<Held> = Mutex::new(Held { newest: 0, count: 0, claimed: 0 });
static SHORT: AtomicBool = AtomicBool::new(true);
static REFUSALS: AtomicUsize = AtomicUsize::new(0);

/// A stack of pieces, each of which begins with the address of the one before. The allocator locks
/// it, so it takes its memory straight from the system.
struct Held {
    newest: usize,
    count: usize,
    /// The bytes of every [`Reserve`] that lives.
    claimed: usize,
}

impl Held {
    fn lock() -> MutexGuard<'static, Self> {
        HELD.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Holds what is claimed, and `more` bytes; or, if it cannot, nothing.
    fn set_aside(&mut self, more: usize) -> bool {
        let wanted = 1 + (self.claimed + PIECE.size() / 2).saturating_add(more) / PIECE.size();
        self.release_to(wanted);
        while self.count < wanted {
            // SAFETY: the layout is not empty.
            let Some(piece) = NonNull::new(unsafe { System.alloc(PIECE) }) else {
                self.hand_over();
                return false;
            };
            // SAFETY: the piece is new, and its layout is that of an array of `usize`.
            unsafe { piece.cast().write(self.newest) };
            (self.newest, self.count) = (piece.as_ptr().expose_provenance(), self.count + 1);
        }
        self.claimed += more;
        SHORT.store(false, Relaxed);
        true
    }

    fn hand_over(&mut self) {
        self.release_to(0);
        SHORT.store(true, Relaxed);
    }

    fn release_to(&mut self, count: usize) {
        while self.count > count {
            let piece = ptr::with_exposed_provenance_mut::<usize>(self.newest);
            // SAFETY: `count` is not zero, so `newest` is a live piece that `set_aside` took from
            // `System` with this layout and wrote an address to. Nothing else refers to it.
            unsafe {
                (self.newest, self.count) = (piece.read(), self.count - 1);
                System.dealloc(piece.cast(), PIECE);
            }
        }
    }
}

/// Sets the reserve aside again if it has been handed over. False means that memory has run out.
pub fn replenish() -> bool {
    !SHORT.load(Relaxed) || Held::lock().set_aside(0)
}

/// Whether `bytes` can be had beside the reserve, for what does not go through the allocator.
pub fn is_free(bytes: usize) -> bool {
    // Without `black_box` the compiler may remove an allocation that nothing uses.
    let mut space = Vec::<u8>::new();
    std::hint::black_box(&mut space).try_reserve_exact(bytes).is_ok() && replenish()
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

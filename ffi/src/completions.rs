//! The caller's cookies, from the start of each operation or region to its end.

use crate::abi::types::Release;
use hashbrown::HashMap;
use sctp_btl_epoll::{Lane, OpId, RegionId};
use std::cell::Cell;
use std::collections::VecDeque;
use std::ffi::c_void;
use std::ops::Range;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Cookie(pub(crate) *mut c_void);

// SAFETY: the library never follows it.
unsafe impl Send for Cookie {}

thread_local! {
    static IS_RELEASING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is inside a release callback.
pub(crate) fn is_releasing() -> bool {
    IS_RELEASING.get()
}

/// A send that the caller wants to hear of.
#[derive(Debug)]
pub(crate) struct Receipt {
    pub(crate) cookie: Cookie,
    release: Release,
}

impl Receipt {
    pub(crate) fn new(cookie: Cookie) -> Receipt {
        Receipt { cookie, release: None }
    }

    /// # Safety
    /// Any thread may call `release` once with `cookie`.
    pub(crate) unsafe fn with_release(cookie: Cookie, release: Release) -> Receipt {
        Receipt { cookie, release }
    }

    pub(crate) fn has_release(&self) -> bool {
        self.release.is_some()
    }

    /// The callback may use the library, so the transport's lock must not be held.
    pub(crate) fn release(self) {
        if let Some(release) = self.release {
            let outer = IS_RELEASING.replace(true);
            // SAFETY: by the contract of `with_release`.
            unsafe { release(self.cookie.0) };
            IS_RELEASING.set(outer);
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Completions {
    /// In the order of their numbers.
    sends: HashMap<Lane, VecDeque<(u64, Receipt)>>,
    /// A get also has the region that stands for its destination.
    pub(crate) operations: HashMap<OpId, (Cookie, Option<RegionId>)>,
    pub(crate) regions: HashMap<RegionId, Cookie>,
}

impl Completions {
    #[inline]
    pub(crate) fn has_sends(&self) -> bool {
        !self.sends.is_empty()
    }

    pub(crate) fn add_send(&mut self, lane: Lane, number: u64, receipt: Receipt) {
        self.sends.entry(lane).or_default().push_back((number, receipt));
    }

    pub(crate) fn end_sends(&mut self, lane: Lane, range: Range<u64>, each: impl FnMut(Receipt)) {
        let Some(sends) = self.sends.get_mut(&lane) else { return };
        let below = |limit| sends.partition_point(|&(number, _)| number < limit);
        sends.drain(below(range.start)..below(range.end)).map(|(_, it)| it).for_each(each);
        if sends.is_empty() {
            self.sends.remove(&lane);
        }
    }

    pub(crate) fn into_receipts(self) -> impl Iterator<Item = Receipt> {
        self.sends.into_values().flatten().map(|(_, receipt)| receipt)
    }
}

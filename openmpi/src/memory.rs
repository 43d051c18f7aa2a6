//! The program's memory, as the transport sees it.

use sctp_btl_epoll::{Memory, Remote};
use std::ops::Range;
use std::ptr::NonNull;
use std::slice;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// Bytes that Open MPI lends for the length of an operation or a registration.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Loan {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: the loan is to the process, not to a thread.
unsafe impl Send for Loan {}

impl Loan {
    /// # Safety
    /// The bytes stay valid while the transport uses them, and writable if it writes them. MPI's
    /// rules keep the program off the bytes that an operation is changing.
    pub(crate) unsafe fn new(start: *const u8, len: usize) -> Loan {
        let empty = Loan { start: NonNull::dangling(), len: 0 };
        NonNull::new(start.cast_mut()).map_or(empty, |start| Loan { start, len })
    }

    pub(crate) fn len(self) -> usize {
        self.len
    }

    /// The transport drops a send's or a put's bytes before it reports the end of the operation,
    /// which is when the loan ends.
    pub(crate) fn as_static(self) -> &'static [u8] {
        // SAFETY: valid by the contract of `new`.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }

    fn part(self, range: Range<usize>) -> Loan {
        assert!(range.start <= range.end && range.end <= self.len, "the transport checks ranges");
        // SAFETY: in bounds.
        Loan { start: unsafe { self.start.add(range.start) }, len: range.len() }
    }

    /// Changes a word with the processor's atomics, as other ranks of this node may do directly.
    fn update(&mut self, offset: usize, change: impl Fn(u64) -> Option<u64>) -> u64 {
        let word = self.part(offset..offset + size_of::<u64>()).start.cast::<AtomicU64>().as_ptr();
        if word.is_aligned() {
            // SAFETY: in bounds and aligned.
            let (Ok(found) | Err(found)) = unsafe { &*word }.fetch_update(SeqCst, SeqCst, change);
            return found;
        }
        // SAFETY: in bounds. Operations through the transport still take turns.
        unsafe {
            let found = word.cast::<u64>().read_unaligned();
            word.cast::<u64>().write_unaligned(change(found).unwrap_or(found));
            found
        }
    }
}

/// Other threads and processes use the rest of a window meanwhile, so no slice may cover it all.
impl Memory for Loan {
    fn bytes(&self) -> &[u8] {
        unreachable!("the transport asks for ranges")
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        unreachable!("the transport asks for ranges")
    }

    fn byte_len(&self) -> usize {
        self.len
    }

    fn bytes_at(&self, range: Range<usize>) -> &[u8] {
        self.part(range).as_static()
    }

    fn bytes_at_mut(&mut self, range: Range<usize>) -> &mut [u8] {
        let part = self.part(range);
        // SAFETY: valid by the contract of `new`, and these are the bytes of one operation.
        unsafe { slice::from_raw_parts_mut(part.start.as_ptr(), part.len) }
    }

    fn fetch_add(&mut self, offset: usize, value: u64) -> u64 {
        self.update(offset, |found| Some(found.wrapping_add(value)))
    }

    fn compare_swap(&mut self, offset: usize, expected: u64, new: u64) -> u64 {
        self.update(offset, |found| (found == expected).then_some(new))
    }
}

/// `sctp_btl_handle_t`: Open MPI names remote bytes by address, the transport by offset.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Handle {
    remote: [u8; 16],
    base: [u8; 8],
}

impl Handle {
    pub(crate) fn new(remote: Remote, base: u64) -> Handle {
        Handle { remote: remote.to_bytes(), base: base.to_be_bytes() }
    }

    /// An address below the region gives a huge offset, which the target refuses.
    pub(crate) fn locate(&self, address: u64) -> (Remote, u64) {
        (Remote::from_bytes(self.remote), address.wrapping_sub(u64::from_be_bytes(self.base)))
    }
}

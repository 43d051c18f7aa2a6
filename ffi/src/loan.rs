//! The caller's memory, as the transport sees it.

use crate::error::{Error, Result};
use sctp_btl_epoll::{Bytes, Memory};
use std::ffi::c_void;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// Bytes that the caller lends for a call, an operation or a registration.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Loan(NonNull<[u8]>);

// SAFETY: the loan is to the transport, on whichever thread turns it.
unsafe impl Send for Loan {}

impl Loan {
    /// # Safety
    /// Unless `start` is null, the bytes stay valid while this or any view of it is used, and
    /// writable if it is written. The caller keeps off those that an operation is moving.
    #[inline]
    pub(crate) unsafe fn new(start: *const c_void, size: usize, name: &str) -> Result<Loan> {
        let start = match NonNull::new(start.cast_mut()) {
            Some(start) if size <= isize::MAX as usize => start.cast(),
            None if size == 0 => NonNull::dangling(),
            Some(_) => return Err(Error::invalid(format_args!("{name} cannot have {size} bytes"))),
            None => return Err(Error::invalid(format_args!("{name} is null"))),
        };
        Ok(Loan(NonNull::slice_from_raw_parts(start, size)))
    }

    #[inline]
    pub(crate) fn bytes(self) -> &'static [u8] {
        // SAFETY: by the contract of `new`.
        unsafe { self.0.as_ref() }
    }

    /// The transport drops these before it reports the end of their operation.
    pub(crate) fn in_place(self) -> Bytes {
        Bytes::from_static(self.bytes())
    }

    fn slice(self, range: Range<usize>) -> NonNull<[u8]> {
        assert!(range.start <= range.end && range.end <= self.0.len(), "{range:?} is outside");
        // SAFETY: it is inside.
        NonNull::slice_from_raw_parts(unsafe { self.0.cast::<u8>().add(range.start) }, range.len())
    }

    /// The caller's threads may use the processor's atomics on an aligned word meanwhile.
    fn atomically(&mut self, offset: usize, change: impl Fn(&AtomicU64) -> u64) -> u64 {
        let word = self.slice(offset..offset + size_of::<u64>()).cast::<AtomicU64>();
        // SAFETY: the word is inside the loan, and is borrowed only if it is aligned.
        unsafe {
            if word.is_aligned() {
                return change(word.as_ref());
            }
            let copy = word.read_unaligned();
            let found = change(&copy);
            word.write_unaligned(copy);
            found
        }
    }
}

impl Memory for Loan {
    fn bytes(&self) -> &[u8] {
        Loan::bytes(*self)
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        self.bytes_at_mut(0..self.0.len())
    }

    fn byte_len(&self) -> usize {
        self.0.len()
    }

    fn bytes_at(&self, range: Range<usize>) -> &[u8] {
        Loan(self.slice(range)).bytes()
    }

    fn bytes_at_mut(&mut self, range: Range<usize>) -> &mut [u8] {
        // SAFETY: by the contract of `new`.
        unsafe { self.slice(range).as_mut() }
    }

    fn fetch_add(&mut self, offset: usize, value: u64) -> u64 {
        self.atomically(offset, |word| word.fetch_add(value, SeqCst))
    }

    fn compare_swap(&mut self, offset: usize, expected: u64, new: u64) -> u64 {
        let swap = |word: &AtomicU64| word.compare_exchange(expected, new, SeqCst, SeqCst);
        self.atomically(offset, |word| swap(word).unwrap_or_else(|found| found))
    }
}

use crate::config::store::Config;
use crate::pool::class::{CLASSES, class_of};
use crate::wire::header::Header;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;
use core::ops::{Deref, DerefMut};

/// Larger buffers are made one at a time, whatever `free_list_inc` says.
const LARGEST_BATCHED: usize = 64 << 10;

/// A pooled buffer to pack a message into, from [`Transport::buffer`](crate::Transport::buffer).
/// It may be dropped unsent.
pub struct Buffer {
    /// Room for the header, then the message.
    pub(crate) bytes: Vec<u8>,
    loan: Arc<()>,
}

impl Buffer {
    /// Shortens the message to `len` bytes.
    pub fn truncate(&mut self, len: usize) {
        self.bytes.truncate(len.saturating_add(Header::LEN));
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[Header::LEN..]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[Header::LEN..]
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer").field("len", &self.len()).finish()
    }
}

/// Buffers that hold copies until they are acknowledged.
#[derive(Debug)]
pub(crate) struct SendPool {
    free: [Vec<Vec<u8>>; CLASSES],
    grown: [bool; CLASSES],
    first: usize,
    growth: usize,
    cap: usize,
    idle_limit: usize,
    idle: usize,
    pub(crate) idle_bytes: usize,
    queued: usize,
    pub(crate) queued_bytes: usize,
    /// Each `Buffer` holds a reference, so one that is dropped stops counting.
    loans: Arc<()>,
}

impl SendPool {
    pub(crate) fn new(config: &Config, idle_limit: usize) -> SendPool {
        SendPool {
            free: Default::default(),
            grown: [false; CLASSES],
            first: config.free_list_num(),
            growth: config.free_list_inc(),
            cap: config.free_list_max().unwrap_or(usize::MAX),
            idle_limit,
            idle: 0,
            idle_bytes: 0,
            queued: 0,
            queued_bytes: 0,
            loans: Arc::new(()),
        }
    }

    fn in_use(&self) -> usize {
        self.queued + Arc::strong_count(&self.loans) - 1
    }

    pub(crate) fn buffers(&self) -> usize {
        self.in_use() + self.idle
    }

    /// Only the application's sends heed the cap: requests and replies are bounded otherwise, and
    /// holding them back could deadlock.
    #[inline]
    pub(crate) fn is_exhausted(&self) -> bool {
        self.in_use() >= self.cap
    }

    /// An empty buffer with room for `len` bytes, counted as queued.
    #[inline]
    pub(crate) fn take(&mut self, len: usize) -> Vec<u8> {
        let buffer = self.pop(len);
        self.count_queued(buffer)
    }

    #[inline]
    fn count_queued(&mut self, buffer: Vec<u8>) -> Vec<u8> {
        self.queued += 1;
        self.queued_bytes += buffer.capacity();
        buffer
    }

    #[inline]
    fn pop(&mut self, len: usize) -> Vec<u8> {
        let Some((class, size)) = class_of(len, self.idle_limit) else {
            return Vec::with_capacity(len);
        };
        self.pop_idle(class).unwrap_or_else(|| self.grow(class, size))
    }

    #[inline]
    fn pop_idle(&mut self, class: usize) -> Option<Vec<u8>> {
        let buffer = self.free[class].pop()?;
        self.idle -= 1;
        self.idle_bytes -= buffer.capacity();
        Some(buffer)
    }

    #[cold]
    fn grow(&mut self, class: usize, size: usize) -> Vec<u8> {
        if self.buffers() >= self.cap {
            drop((0..CLASSES).find_map(|other| self.pop_idle(other)));
        }
        let wanted = match core::mem::replace(&mut self.grown[class], true) {
            _ if size > LARGEST_BATCHED => 1,
            false => self.first,
            true => self.growth,
        };
        let allowed = self.cap.saturating_sub(self.buffers());
        let room = (self.idle_limit - self.idle_bytes) / size;
        for _ in 1..wanted.min(allowed).min(room) {
            self.keep(Vec::with_capacity(size));
        }
        Vec::with_capacity(size)
    }

    #[inline]
    pub(crate) fn give(&mut self, buffer: Vec<u8>) {
        self.queued -= 1;
        self.queued_bytes -= buffer.capacity();
        self.keep(buffer);
    }

    #[inline]
    fn keep(&mut self, mut buffer: Vec<u8>) {
        if let Some((class, size)) = class_of(buffer.capacity(), self.idle_limit - self.idle_bytes)
            && size == buffer.capacity()
            && self.buffers() < self.cap
        {
            buffer.clear();
            self.idle += 1;
            self.idle_bytes += size;
            self.free[class].push(buffer);
        }
    }

    pub(crate) fn lend(&mut self, len: usize) -> Buffer {
        let mut bytes = self.pop(Header::LEN + len);
        bytes.resize(Header::LEN + len, 0);
        Buffer { bytes, loan: self.loans.clone() }
    }

    /// Ends a loan by counting the buffer as queued.
    pub(crate) fn redeem(&mut self, buffer: Buffer) -> Vec<u8> {
        drop(buffer.loan);
        self.count_queued(buffer.bytes)
    }
}

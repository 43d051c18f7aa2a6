//! How much may be in flight on one connection.
//!
//! An SCTP receiver whose socket buffer overflows drops packets and stalls the association for a
//! whole retransmission time-out, so the sender keeps within what the receiver's kernel can hold.

use crate::error::Fault;
use crate::lane::outbound::NEVER_SENT;
use crate::wire::control::{GRANTED, PROMPT, Steer};
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::ops::Range;
use smallvec::SmallVec;

/// What Linux charges a socket for an SCTP message, besides its bytes.
pub(crate) const RECORD_COST: u64 = 1024;
/// Fits one chunk on loopback; a longer record costs twice as much for each byte.
pub(crate) const MAX_RECORD: u64 = 60_000;
/// Frames up to this size may use the eighth of the window that bulk must leave free.
const SMALL_FRAME: u64 = 1024;
pub(crate) const PING_COST: u64 = 16;
const LEAST_FRAME: u64 = 512;
pub(crate) const MAX_WANTS: usize = 2;
const MOST_RECORDS: usize = 128;

/// Permission for one `DATA` frame.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Permit {
    pub(crate) size: u64,
    pub(crate) granted: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Flight {
    /// 0 until the peer has announced it, which also confirms the handshake.
    window: u64,
    frame: u64,
    prompt_every: u64,
    record_cost: u64,
    /// The cost of all that was launched, and of what has been acknowledged.
    sent: u64,
    landed: u64,
    since_prompt: u64,
    /// Version 1: the lane and end of each unacknowledged SCTP record.
    records: VecDeque<(usize, u64)>,
    /// The peer reads from a shared socket, so all but a few small records need a grant.
    on_demand: bool,
    wants: u8,
    grants: SmallVec<[u32; MAX_WANTS]>,
}

/// The sender's own limits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) window: u64,
    pub(crate) send_queue: u64,
    pub(crate) frame: u64,
    pub(crate) records: bool,
}

impl Flight {
    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        self.window > 0
    }

    #[inline]
    pub(crate) fn used(&self) -> u64 {
        self.sent - self.landed
    }

    #[inline]
    pub(crate) fn counts(&self) -> [u64; 2] {
        [self.sent, self.landed]
    }

    pub(crate) fn open(
        &mut self,
        announced: u32,
        on_demand: bool,
        ours: Limits,
    ) -> Result<(), Fault> {
        if self.is_open() || announced == 0 {
            return Err(Fault::Malformed("a second or empty window"));
        }
        self.window = ours.window.min(announced.into());
        self.on_demand = on_demand;
        self.record_cost = if ours.records { RECORD_COST } else { 0 };
        self.prompt_every = self.window.min(ours.send_queue) / 4;
        // Two frames fit the window, so that one travels while the other is acknowledged.
        let half = (self.bulk_window() / 2).saturating_sub(self.record_cost).max(LEAST_FRAME);
        self.frame = if on_demand { ours.frame } else { ours.frame.min(half) };
        Ok(())
    }

    #[inline]
    pub(crate) fn bulk_window(&self) -> u64 {
        self.window - self.window / 8
    }

    /// What a lane with `pending` bytes may send now, in a frame of at most `most`.
    #[inline(always)]
    pub(crate) fn permit(&self, pending: u64, most: u64) -> Option<Permit> {
        let size = pending.min(self.frame);
        if let Some(&grant) = self.grants.first() {
            return Some(Permit { size: size.min(grant.into()), granted: true });
        }
        let size = size.min(most);
        let after = self.used() + size + self.record_cost;
        let fits = if self.on_demand {
            // Nothing may slip past a want, or its grant would find no bytes.
            self.wants == 0 && size == pending && after <= self.window
        } else {
            let window = if size <= SMALL_FRAME { self.window } else { self.bulk_window() };
            after <= window || self.used() == 0
        };
        fits.then_some(Permit { size, granted: false })
    }

    /// Whether `len` bytes can go in frames of their own at once, with little before them.
    pub(crate) fn is_clear(&self, len: u64, little: u64) -> bool {
        self.is_open()
            && self.used() <= little
            && self.permit(len, len).is_some_and(|a| a.size == len)
    }

    /// Counts a frame, and returns its flags.
    #[inline]
    pub(crate) fn launch(&mut self, permit: Permit, size: u64) -> u8 {
        let cost = size + self.record_cost;
        self.sent += cost;
        self.since_prompt += cost;
        if permit.granted {
            self.grants.remove(0);
            return GRANTED;
        }
        if self.on_demand || self.since_prompt.min(self.used()) < self.prompt_every {
            return 0;
        }
        self.since_prompt = 0;
        PROMPT
    }

    pub(crate) fn launch_ping(&mut self) {
        self.sent += PING_COST;
    }

    /// Takes the low 32 bits of the cost that the peer has read from this path.
    #[inline]
    pub(crate) fn land_count(&mut self, count: u32) -> Result<(), Fault> {
        let advance = u64::try_from(count.wrapping_sub(self.landed as u32) as i32).unwrap_or(0);
        if advance > self.used() {
            return Err(NEVER_SENT);
        }
        self.landed += advance;
        Ok(())
    }

    /// Version 1 has no such count, so a record lands when its lane is acknowledged past `end`.
    #[inline]
    pub(crate) fn track(&mut self, slot: usize, end: u64) {
        if self.record_cost > 0 {
            self.records.push_back((slot, end));
        }
    }

    #[inline]
    pub(crate) fn land(&mut self, slot: usize, acked: Range<u64>) {
        let before = self.records.len();
        if before > 0 {
            self.records.retain(|&(lane, end)| lane != slot || end > acked.end);
        }
        self.landed += acked.end - acked.start + (before - self.records.len()) as u64 * RECORD_COST;
    }

    #[inline]
    pub(crate) fn is_on_demand(&self) -> bool {
        self.on_demand
    }

    /// Asks for grants for `pending` bytes, one record each.
    pub(crate) fn want(&mut self, pending: u64, out: &mut Vec<u8>) {
        for asked in usize::from(self.wants) + self.grants.len()..MAX_WANTS {
            let size = pending.saturating_sub(asked as u64 * self.frame).min(self.frame);
            if size == 0 || self.records.len() >= MOST_RECORDS {
                return;
            }
            self.wants += 1;
            Steer::Want(size as u32).append_to(out);
        }
    }

    pub(crate) fn grant(&mut self, size: u32) -> Result<(), Fault> {
        if self.wants == 0 || size == 0 {
            return Err(Fault::Malformed("a grant that is empty or was not wanted"));
        }
        self.wants -= 1;
        self.grants.push(size);
        Ok(())
    }
}

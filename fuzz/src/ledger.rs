//! What one side sent, to compare with what the other is given.

use sctp_btl_proto::{Batch, Lane};
use std::collections::BTreeMap;
use std::ops::Range;

struct Entry {
    lane: Lane,
    number: u64,
    bytes: Vec<u8>,
    is_done: bool,
    has_arrived: bool,
}

/// A message's tag is its place in the ledger, as far as a byte holds that.
#[derive(Default)]
pub struct Ledger {
    entries: Vec<Entry>,
    /// By lane, the place after that of the last message to arrive.
    fronts: BTreeMap<u8, usize>,
}

impl Ledger {
    /// The tag and the bytes of the next message.
    pub fn draft(&self, len: usize) -> (u8, Vec<u8>) {
        (self.entries.len() as u8, pattern(self.entries.len(), len))
    }

    pub fn accepted(&mut self, lane: Lane, number: u64, bytes: Vec<u8>) {
        self.entries.push(Entry { lane, number, bytes, is_done: false, has_arrived: false });
    }

    pub fn done(&mut self, lane: Lane, numbers: Range<u64>) {
        let ended = |entry: &&mut Entry| entry.lane == lane && numbers.contains(&entry.number);
        self.entries.iter_mut().filter(ended).for_each(|entry| entry.is_done = true);
    }

    /// Panics unless each message was sent on that lane, and has not arrived before.
    pub fn arrived(&mut self, batch: &Batch, in_order: bool) {
        let lane = batch.lane().index;
        for message in batch.iter() {
            let front = self.fronts.entry(lane).or_default();
            let mut candidates =
                self.entries.iter_mut().enumerate().skip(if in_order { *front } else { 0 });
            let found = candidates.find(|(place, entry)| {
                (*place as u8, entry.lane.index, entry.has_arrived) == (message.tag, lane, false)
                    && entry.bytes == message.data
            });
            let (place, entry) = found.expect("a message is damaged, repeated or out of order");
            (*front, entry.has_arrived) = (place + 1, true);
        }
    }

    pub fn assert_all_done_have_arrived(&self) {
        let lost = self.entries.iter().position(|entry| entry.is_done && !entry.has_arrived);
        assert_eq!(lost, None, "a message was reported done, and never arrived");
    }
}

/// Bytes that differ with `seed` and with their position, so that a slip of either shows.
pub fn pattern(seed: usize, len: usize) -> Vec<u8> {
    (0..len).map(|at| ((at + seed * 89) % 251) as u8).collect()
}

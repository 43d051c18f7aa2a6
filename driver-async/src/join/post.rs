//! Notes on their way. A later note to a peer replaces one that has not left yet.

use bytes::Bytes;
use sctp_btl_proto::{Lane, Name, PeerId, SendError, Transport};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// The tag of the messages by which processes join. They travel on lane 0.
pub const TAG: u8 = 255;

#[derive(Debug, Default)]
pub(super) struct Post {
    waiting: BTreeMap<Name, Bytes>,
    /// The numbers of the notes that have not ended.
    unacknowledged: BTreeSet<(PeerId, u64)>,
}

impl Post {
    pub(super) fn push(&mut self, to: Name, note: Bytes) {
        self.waiting.insert(to, note);
    }

    /// A peer that has gone, or is going, needs no note.
    pub(super) fn send(&mut self, transport: &mut Transport) -> Result<(), SendError> {
        let mut result = Ok(());
        self.waiting.retain(|&name, note| {
            let Some(peer) = transport.peer(name) else { return false };
            match transport.send_bytes(peer.lane(0), TAG, &[], note) {
                Ok(number) => _ = self.unacknowledged.insert((peer, number)),
                Err(SendError::WouldBlock) => return true,
                Err(SendError::PeerClosing) => {}
                Err(error) => result = Err(error),
            }
            false
        });
        result
    }

    /// How many of these sends were notes.
    pub(super) fn count(&self, lane: Lane, sends: &Range<u64>) -> u64 {
        let notes = self.unacknowledged.range((lane.peer, sends.start)..(lane.peer, sends.end));
        if lane.index == 0 { notes.count() as u64 } else { 0 }
    }

    pub(super) fn sent(&mut self, lane: Lane, end: u64) {
        while lane.index == 0
            && let Some(&note) = self.unacknowledged.range((lane.peer, 0)..(lane.peer, end)).next()
        {
            self.unacknowledged.remove(&note);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.unacknowledged.is_empty()
    }
}

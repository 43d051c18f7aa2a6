//! Notes on their way. A later note to a peer replaces one that has not left yet.

use bytes::Bytes;
use sctp_btl_proto::{Lane, Name, PeerId, SendError, Transport};
use std::collections::BTreeMap;

/// The tag of the messages by which processes join. They travel on lane 0.
pub const TAG: u8 = 255;

#[derive(Debug, Default)]
pub(super) struct Post {
    waiting: BTreeMap<Name, Bytes>,
    /// The number of the last note that each peer has not acknowledged.
    unacknowledged: BTreeMap<PeerId, u64>,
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
                Ok(number) => _ = self.unacknowledged.insert(peer, number),
                Err(SendError::WouldBlock) => return true,
                Err(SendError::PeerClosing) => {}
                Err(error) => result = Err(error),
            }
            false
        });
        result
    }

    pub(super) fn sent(&mut self, lane: Lane, end: u64) {
        if lane.index == 0 && self.unacknowledged.get(&lane.peer).is_some_and(|&last| last < end) {
            self.unacknowledged.remove(&lane.peer);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.unacknowledged.is_empty()
    }
}

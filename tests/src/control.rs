//! What a test and a node say to each other, as one line of JSON each way.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;
use xxhash_rust::xxh64::xxh64;

/// An order to a node, which names peers by rank. Most are the transport's call of that name.
#[derive(Debug, Serialize, Deserialize)]
#[expect(missing_docs)]
pub enum Command {
    Add(String),
    Remove(u32),
    Pause(u32),
    Unpause(u32),
    AcceptAny,
    Close(Duration),
    /// Sends the load as fast as the transport takes it.
    Send(u32, Load),
    StopSending,
    /// Answers every message with a copy.
    Echo,
    /// While off, the node is like a program that computes between calls: it takes orders and
    /// flushes, but never reads a socket or fires a timer.
    Polling(bool),
    /// Registers zeroed memory, and answers with its [`Region`].
    Register {
        len: usize,
        read_only: bool,
        classic_address: Option<u64>,
    },
    /// Answers with the digest of a region of its own.
    Digest(Region),
    /// Starts the operations on a peer's region, in order.
    Start(u32, Region, Vec<Operation>),
    /// Answers with the results of the operations since it was last asked.
    TakeOutcomes,
    /// Answers with the longest silence between the peer's messages since it was last asked.
    TakeLongestGap(u32),
    /// Answers with a [`Report`].
    Report,
    /// Answers with the [`Facts`](crate::sockets::Facts) of each socket.
    Sockets,
    /// Sets an option on each SCTP socket, behind the driver's back.
    SetSctpOption(i32, Vec<u8>),
}

/// Messages for one peer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Load {
    /// How many.
    pub count: u64,
    /// Their sizes, in turn.
    pub sizes: Vec<u64>,
    /// How many lanes take turns.
    pub lanes: u8,
    /// How many may be sent and not yet complete.
    pub in_flight: u64,
}

impl Load {
    /// `count` messages on one lane.
    pub fn new(count: u64, sizes: &[u64]) -> Load {
        Load { count, sizes: sizes.to_vec(), lanes: 1, in_flight: u64::MAX }
    }

    /// Small and large messages on three lanes until [`Command::StopSending`]. Few are queued at
    /// a time, so that little is left to drain.
    pub fn endless() -> Load {
        Load { lanes: 3, in_flight: 8, ..Load::new(u64::MAX, &[8, 70_000, 0, 1500, 9000]) }
    }
}

/// A registered region.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Region {
    /// Its handle in its own process.
    pub id: u64,
    /// Its key for peers.
    pub remote: [u8; 16],
}

/// A one-sided operation. Spans are offsets and lengths.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(missing_docs)]
pub enum Operation {
    /// Writes the [pattern](crate::pattern) from its start.
    Put(Vec<(u64, u64)>),
    Get {
        spans: Vec<(u64, u64)>,
        into: Region,
        into_spans: Vec<(u64, u64)>,
    },
    FetchAdd {
        offset: u64,
        value: u64,
    },
    CompareSwap {
        offset: u64,
        expected: u64,
        new: u64,
    },
}

/// How an operation ended.
pub type Outcome = Result<u64, String>;

/// A summary of a sequence of messages, which changes if one is lost, repeated, moved or altered.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// The number of messages.
    pub messages: u64,
    /// Their total size.
    pub bytes: u64,
    /// For each lane, a digest chained through its messages.
    pub lanes: BTreeMap<u8, u64>,
}

impl Tally {
    /// Adds the next message of a lane.
    pub fn add(&mut self, lane: u8, tag: u8, data: &[u8]) {
        self.messages += 1;
        self.bytes += data.len() as u64;
        let digest = self.lanes.entry(lane).or_default();
        *digest = xxh64(data, *digest ^ u64::from(tag));
    }
}

/// An event about a peer, with its reason as the application would print it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs)]
pub enum Change {
    Connected { carrier: String, resumed: bool, fallback: bool },
    Lost(String),
    Restarted,
    Closed,
    Failed(String),
    Path { address: SocketAddr, up: bool },
}

/// What a node has seen of one peer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PeerReport {
    /// The messages that the transport accepted.
    pub sent: Tally,
    /// The messages that it delivered.
    pub received: Tally,
    /// Sends that the peer has.
    pub done: u64,
    /// Sends that ended as not sent.
    pub not_sent: u64,
    /// Sends whose outcome is unknown.
    pub unknown: u64,
    /// A load is not yet handed over in full.
    pub sending: bool,
    /// The last call would have blocked.
    pub blocked: bool,
    /// Why a load was given up.
    pub send_error: Option<String>,
    /// Its [`PeerState`](sctp_btl_proto::PeerState), by name.
    pub state: String,
    /// How the last dial or connection ended.
    pub last_error: Option<String>,
    /// Its events, in order.
    pub changes: Vec<Change>,
}

impl PeerReport {
    /// Sends that have not ended.
    pub fn in_flight(&self) -> u64 {
        self.sent.messages - self.done - self.not_sent - self.unknown
    }

    /// Every load is handed over and every send has ended.
    pub fn settled(&self) -> bool {
        !self.sending && self.in_flight() == 0
    }

    /// The reason of each lost connection.
    pub fn losses(&self) -> Vec<&str> {
        let reasons = self.changes.iter().filter_map(|change| match change {
            Change::Lost(reason) => Some(reason.as_str()),
            _ => None,
        });
        reasons.collect()
    }

    /// How many connections resumed the session.
    pub fn resumes(&self) -> usize {
        self.changes.iter().filter(|c| matches!(c, Change::Connected { resumed: true, .. })).count()
    }

    /// Why the peer was first given up.
    pub fn failure(&self) -> Option<&str> {
        self.changes.iter().find_map(|change| match change {
            Change::Failed(reason) => Some(reason.as_str()),
            _ => None,
        })
    }
}

/// What a node has seen.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// By rank.
    pub peers: BTreeMap<u32, PeerReport>,
    /// How many incoming connections were ended for each reason.
    pub rejected: BTreeMap<String, u64>,
    /// Operations that have not ended.
    pub operations: usize,
    /// Connections in any state.
    pub connections: usize,
    /// Connections that have not proved the key.
    pub unproven: usize,
    /// Turns of the driver, which spins if they grow while nothing happens.
    pub turns: u64,
    /// Signals that were handled.
    pub signals: u64,
    /// The close has ended.
    pub closed: bool,
}

//! What the transport tells the application.

use crate::io::PathState;
use crate::{Batch, Carrier, Failure, Fault, Lane, Memory, Name, OpError, OpId, PeerId, RegionId};
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::net::SocketAddr;
use core::ops::Range;
use core::time::Duration;

/// Something that happened, from [`Transport::poll_event`](crate::Transport::poll_event).
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// Messages arrived.
    Messages(Batch),
    /// Sends ended. Each number that a send returned is in exactly one range.
    #[non_exhaustive]
    Sent {
        /// Their lane.
        lane: Lane,
        /// Their numbers.
        range: Range<u64>,
        /// `Ok` if the peer has them (on the classic wire: if the kernel has).
        result: Result<(), OpError>,
    },
    /// A put, get or atomic ended.
    #[non_exhaustive]
    Done {
        /// Its target.
        peer: PeerId,
        /// The operation, whose handle is now stale.
        op: OpId,
        /// The bytes moved, or the value that an atomic found.
        result: Result<u64, OpError>,
    },
    /// Nothing uses a deregistered region any more.
    #[non_exhaustive]
    Released {
        /// The region.
        region: RegionId,
        /// Its memory, which can be downcast as [`Any`](core::any::Any).
        memory: Box<dyn Memory>,
    },
    /// A call that would have blocked is worth another try.
    #[non_exhaustive]
    Writable {
        /// The peer that it was for.
        peer: PeerId,
    },
    /// A peer changed its state.
    #[non_exhaustive]
    Peer {
        /// The peer.
        peer: PeerId,
        /// Its name.
        name: Name,
        /// What happened.
        change: PeerChange,
    },
    /// One path to a peer failed or came back.
    #[non_exhaustive]
    Path {
        /// The peer.
        peer: PeerId,
        /// The peer's end of the path.
        address: SocketAddr,
        /// Its new state.
        state: PathState,
    },
    /// An incoming connection was ended before it served a peer.
    #[non_exhaustive]
    Rejected {
        /// Where it came from.
        remote: Option<SocketAddr>,
        /// Who it claimed to be.
        name: Option<Name>,
        /// Why.
        fault: Fault,
    },
    /// A [`probe`](crate::Transport::probe) ended.
    #[non_exhaustive]
    Probed {
        /// The peer that was expected.
        peer: PeerId,
        /// The address.
        address: SocketAddr,
        /// The carrier.
        carrier: Carrier,
        /// The time from our hello to the peer's proof.
        result: Result<Duration, Fault>,
    },
    /// [`close`](crate::Transport::close) has finished, and every operation has ended.
    Closed,
}

/// A change in a peer's state.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PeerChange {
    /// A connection is ready.
    #[non_exhaustive]
    Connected {
        /// Its carrier.
        carrier: Carrier,
        /// It continues the session of an earlier connection.
        resumed: bool,
        /// It uses TCP although this process has SCTP. Set once for each peer.
        fallback: bool,
    },
    /// The connection broke. The transport dials again, and no operation has failed.
    Lost(Fault),
    /// The peer began a new session, so what was in flight in the old one has failed.
    Restarted,
    /// The peer said goodbye, or answered ours.
    Closed,
    /// The session was given up, and its operations have failed. A later send starts a new one.
    Failed(Box<Failure>),
}

/// Where the connection to a peer stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PeerState {
    /// There is none, and none is needed.
    Closed,
    /// A dial is under way, or due.
    Connecting,
    /// The carrier is up and the peer has not finished the handshake.
    AwaitingHello,
    /// Messages flow.
    Connected,
    /// One side is closing, and queues are emptying.
    Draining,
    /// The last session was given up.
    Failed,
}

/// Totals for one peer since it was added.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Messages that a send accepted.
    pub messages_sent: u64,
    /// Messages that arrived whole.
    pub messages_received: u64,
    /// Bytes that the carrier took, framing and replays included.
    pub bytes_sent: u64,
    /// Bytes that the carrier delivered, framing included.
    pub bytes_received: u64,
    /// Connections that resumed a session.
    pub reconnects: u64,
}

/// One way to a peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Path {
    /// The peer's end.
    pub address: SocketAddr,
    /// What the carrier last said of it.
    pub state: PathState,
}

/// A snapshot of one peer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PeerStatus {
    /// Its name.
    pub name: Name,
    /// The state of the connection that carries its messages.
    pub state: PeerState,
    /// That connection's carrier.
    pub carrier: Option<Carrier>,
    /// The paths of its connections.
    pub paths: Vec<Path>,
    /// How the last dial or connection ended.
    pub last_error: Option<Fault>,
    /// Bytes queued for it and not yet acknowledged.
    pub queued: u64,
    /// Its totals.
    pub counters: Counters,
}

/// What the transport holds now, in bytes unless named otherwise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Buffers that hold copied sends and replies until they are acknowledged.
    pub sending: u64,
    /// Messages, whole or in part, that the application has not been given.
    pub receiving: u64,
    /// Idle buffers in the pools.
    pub pooled: u64,
    /// Number of send buffers that exist, in use or idle.
    pub send_buffers: usize,
    /// Number of connections in any state.
    pub connections: usize,
    /// Number of incoming connections that have not proved the key.
    pub unproven: usize,
    /// Number of puts, gets and atomics in progress.
    pub operations: usize,
    /// Number of `Rejected` and `Path` events dropped because too many events were waiting.
    pub dropped_events: u64,
}

//! Snapshots of a peer and of the whole transport.

use crate::driving::PathState;
use crate::error::Fault;
use crate::wire::card::Carrier;
use crate::wire::name::Name;
use alloc::vec::Vec;
use core::net::SocketAddr;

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
    /// A random number that names the present session, or 0 while there is none. It changes when
    /// the peer restarts or either side gives the other up, and both sides have the same.
    pub incarnation: u64,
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

/// Every counter of a transport at one moment, for an exporter of metrics.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metrics {
    /// What it holds.
    pub usage: Usage,
    /// Each of its peers.
    pub peers: Vec<PeerStatus>,
}

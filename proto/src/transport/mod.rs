//! The one object that users hold. Each file routes one kind of call or input to the peers,
//! endpoints, sessions and connections that it concerns.

/// The fields that address matching reads, borrowed apart from the rest.
macro_rules! local {
    ($transport:ident) => {
        crate::peers::Local {
            config: &$transport.config,
            host: &$transport.host,
            card: &$transport.me.card,
        }
    };
}

mod carrier;
mod classic;
mod close;
mod connections;
mod dial;
mod events;
mod greet;
mod peers;
mod receive;
mod rma;
mod send;
mod timers;
mod transmit;

pub use receive::RecvBuf;
pub use transmit::{Held, Offer};

use crate::connection::handshake::Identity;
use crate::connection::leases::Leases;
use crate::connection::lobby::Lobby;
use crate::connection::{Connection, EndpointId};
use crate::endpoint::Endpoint;
use crate::io::{ConnId, Socket};
use crate::peers::{Peer, ProcTable};
use crate::session::{Context, Party, Session};
use crate::{Auth, Card, Config, ConfigError, Host, PeerId, Time, Wire};
use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use bytes::BytesMut;
use close::Closing;
use connections::Connections;
use core::fmt;
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use timers::Timers;

/// All of one process's peers, connections and regions.
///
/// The application gives commands ([`send`](Self::send), [`put`](Self::put), ...) and takes
/// [events](Self::poll_event). A driver repeats these steps, and any other order is safe too:
///
/// 1. carry out [`poll_action`](Self::poll_action) and [`poll_transmit`](Self::poll_transmit)
///    until neither has anything;
/// 2. wait for a socket or for [`poll_timeout`](Self::poll_timeout);
/// 3. read through [`recv_buf`](Self::recv_buf), and report the rest to
///    [`accept`](Self::accept) and [`handle`](Self::handle).
///
/// Each operation that is accepted ends in exactly one event.
pub struct Transport {
    config: Config,
    host: Host,
    me: Identity,
    random: ChaCha20Rng,
    /// The latest time that a driver has given.
    now: Time,
    cx: Context,
    /// Boxed, so that the room which the table keeps for growth is small.
    peers: ProcTable<Box<Peer>>,
    accept_any: bool,
    guests: usize,
    /// Endpoints that may need a dial, which needs the time.
    needy: VecDeque<EndpointId>,
    pool_waiters: Vec<PeerId>,
    conns: Connections,
    adoptions: u64,
    lobby: Lobby,
    leases: Leases,
    timers: Timers,
    read_buffer: Option<BytesMut>,
    /// Classic wire: sockets that are not read until the application catches up.
    stopped: Vec<Socket>,
    closing: Option<Closing>,
    dropped_events: u64,
}

/// A connection with all that it serves.
struct Served<'a> {
    conn: &'a mut Connection,
    session: &'a mut Session,
    party: &'a mut Party,
    cx: &'a mut Context,
}

impl Transport {
    /// A transport with no peers. `seed` yields nonces and region keys, so outside tests it must
    /// be secret and new at each start.
    pub fn new(
        config: Config,
        host: Host,
        auth: Auth,
        seed: [u8; 32],
    ) -> Result<Transport, ConfigError> {
        config.validate()?;
        let cx = Context::new(&config, host.byte_order);
        Ok(Transport {
            me: Identity { card: host.card(), auth, max_message_size: cx.largest_arrival },
            random: ChaCha20Rng::from_seed(seed),
            now: Time::ZERO,
            cx,
            peers: ProcTable::default(),
            accept_any: false,
            guests: 0,
            needy: VecDeque::new(),
            pool_waiters: Vec::new(),
            conns: Connections::default(),
            adoptions: 0,
            lobby: Lobby::new(host.descriptor_limit, config.peer_timeout()),
            leases: Leases::default(),
            timers: Timers::default(),
            read_buffer: None,
            stopped: Vec::new(),
            closing: None,
            dropped_events: 0,
            config,
            host,
        })
    }

    /// Its parameters.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The process that it runs in.
    pub fn host(&self) -> &Host {
        &self.host
    }

    /// What other processes need to reach this one.
    pub fn card(&self) -> &Card {
        &self.me.card
    }

    /// Replaces the job key, for a runtime that learns it only after cards are published.
    /// Connections that have proved the old key go on.
    pub fn set_auth(&mut self, auth: Auth) {
        self.me.auth = auth;
    }

    #[inline]
    fn is_classic(&self) -> bool {
        self.config.wire() == Wire::Classic
    }

    fn random_u128(&mut self) -> u128 {
        u128::from(self.random.next_u64()) << 64 | u128::from(self.random.next_u64())
    }

    #[inline]
    fn endpoint(&mut self, id: EndpointId) -> Option<&mut Endpoint> {
        self.peers.get_mut(id.peer)?.endpoints.get_mut(usize::from(id.rail))
    }

    #[inline]
    fn served(&mut self, id: ConnId) -> Option<Served<'_>> {
        let conn = self.conns.get_mut(id)?;
        let EndpointId { peer, rail } = conn.endpoint()?;
        let Peer { party, endpoints, .. } = &mut **self.peers.get_mut(peer)?;
        let session = &mut endpoints[usize::from(rail)].session;
        Some(Served { conn, session, party, cx: &mut self.cx })
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transport")
            .field("name", &self.host.name)
            .field("peers", &self.peers.iter().len())
            .field("connections", &self.conns.len())
            .finish_non_exhaustive()
    }
}

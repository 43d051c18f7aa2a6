//! One TCP connection or SCTP association. Everything here is lost with it; what must survive
//! belongs to the session.

pub(crate) mod flight;
pub(crate) mod handshake;
pub(crate) mod leases;
pub(crate) mod lobby;
pub(crate) mod plan;

use crate::io::{Link, LinkInfo};
use crate::reassembly::{Framing, Reassembler};
use crate::{Carrier, Header, Name, PeerId, Time};
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::net::SocketAddr;
use flight::Flight;
use handshake::Handshake;
use lobby::Ticket;
use plan::Plan;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct EndpointId {
    pub(crate) peer: PeerId,
    pub(crate) rail: u8,
}

impl EndpointId {
    /// The one that carries a peer's messages.
    pub(crate) const fn first(peer: PeerId) -> EndpointId {
        EndpointId { peer, rail: 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// It came in, and no endpoint has adopted it.
    Stranger,
    /// It is this endpoint's one connection.
    Endpoint(EndpointId),
    /// It ends after the proofs, or when its timer fires at `due`.
    Probe { peer: PeerId, name: Name, due: Time },
    /// It closes once its last bytes are written.
    Leaving,
}

#[derive(Debug)]
pub(crate) enum Phase {
    Dialling,
    Greeting(Box<Handshake>),
    Ready,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Gate {
    Open,
    /// Until `Input::Writable`.
    Blocked,
    /// Until `Input::Written`.
    Held,
    /// Until `Input::Down`.
    Broken,
}

/// The connection frame that is being read.
#[derive(Debug)]
pub(crate) struct Reader {
    pub(crate) reassembler: Reassembler,
    pub(crate) header: Header,
    /// The lane of a `DATA` frame.
    pub(crate) slot: Option<usize>,
    /// The body of any other frame, or the classic wire's name.
    pub(crate) body: Vec<u8>,
    pub(crate) heard_anything: bool,
    /// Classic wire: the other side's name has been read.
    pub(crate) named: bool,
}

#[derive(Debug)]
pub(crate) struct Connection {
    pub(crate) link: Link,
    pub(crate) carrier: Carrier,
    pub(crate) local: Option<SocketAddr>,
    pub(crate) remote: Option<SocketAddr>,
    streams: u16,
    pub(crate) send_buffer: u64,
    pub(crate) receive_buffer: u64,
    pub(crate) role: Role,
    pub(crate) phase: Phase,
    pub(crate) up_at: Time,
    pub(crate) ticket: Option<Ticket>,
    /// It counts against `peel_off`.
    pub(crate) peeled: bool,
    /// Records with any other payload protocol id are left over from an earlier connection.
    pub(crate) stamp_in: u32,
    pub(crate) stamp_out: u32,
    pub(crate) reader: Reader,
    /// Control frames for the next plan.
    pub(crate) outbox: Vec<u8>,
    pub(crate) plan: Option<Box<Plan>>,
    pub(crate) gate: Gate,
    /// It is in the transport's queue of connections to write to.
    pub(crate) scheduled: bool,
    pub(crate) flight: Flight,
    pub(crate) unacked_since: Option<Time>,
    pub(crate) ack_due: bool,
    /// Its wants that have no lease yet.
    pub(crate) wants_waiting: u8,
    pub(crate) said_goodbye: bool,
    pub(crate) heard_goodbye: bool,
    /// Classic one-to-many: our name goes before our first frame.
    pub(crate) owes_name: bool,
}

impl Connection {
    pub(crate) fn new(link: Link, carrier: Carrier, role: Role) -> Connection {
        Connection {
            link,
            carrier,
            local: None,
            remote: None,
            streams: 1,
            send_buffer: 0,
            receive_buffer: 0,
            role,
            phase: Phase::Dialling,
            up_at: Time::ZERO,
            ticket: None,
            peeled: false,
            stamp_in: 0,
            stamp_out: 0,
            reader: Reader {
                reassembler: Reassembler::new(Framing::Native),
                header: Header::default(),
                slot: None,
                body: Vec::new(),
                heard_anything: false,
                named: false,
            },
            outbox: Vec::new(),
            plan: None,
            gate: Gate::Open,
            scheduled: false,
            flight: Flight::default(),
            unacked_since: None,
            ack_due: false,
            wants_waiting: 0,
            said_goodbye: false,
            heard_goodbye: false,
            owes_name: false,
        }
    }

    pub(crate) fn come_up(&mut self, now: Time, info: LinkInfo, nonce: u128) {
        self.local = info.local.or(self.local);
        if !matches!(self.role, Role::Probe { .. }) {
            self.remote = info.remote.or(self.remote);
        }
        self.streams = info.streams;
        self.send_buffer = info.send_buffer as u64;
        self.receive_buffer = info.receive_buffer as u64;
        self.up_at = now;
        self.stamp_in = crate::wire::hello::stamp(nonce);
        self.phase = Phase::Greeting(Box::new(Handshake::new(nonce)));
    }

    #[inline]
    pub(crate) fn is_ready(&self) -> bool {
        matches!(self.phase, Phase::Ready)
    }

    pub(crate) fn is_dialling(&self) -> bool {
        matches!(self.phase, Phase::Dialling)
    }

    #[inline]
    pub(crate) fn is_shared(&self) -> bool {
        matches!(self.link, Link::Shared(_))
    }

    #[inline]
    pub(crate) fn endpoint(&self) -> Option<EndpointId> {
        if let Role::Endpoint(endpoint) = self.role { Some(endpoint) } else { None }
    }

    #[inline]
    pub(crate) fn carries_messages(&self) -> bool {
        self.endpoint().is_some_and(|endpoint| endpoint.rail == 0)
    }

    pub(crate) fn handshake(&self) -> Option<&Handshake> {
        if let Phase::Greeting(handshake) = &self.phase { Some(handshake) } else { None }
    }

    /// Who the other side says it is, while the handshake lasts.
    pub(crate) fn claimed_name(&self) -> Option<Name> {
        Some(self.handshake()?.claim()?.card.name)
    }

    /// Whether a native SCTP record was written for this connection.
    #[inline]
    pub(crate) fn accepts_stamp(&self, stamp: u32) -> bool {
        stamp == self.stamp_in || (stamp == 0 && !self.is_ready())
    }
}

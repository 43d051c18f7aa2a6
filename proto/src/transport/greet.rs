//! The native handshake: hello and proof both ways, then the lower name adopts the connection and
//! says so with its `RESUME`, which the higher name answers.

use super::carrier::Parting;
use super::{Served, Transport};
use crate::connection::{EndpointId, Phase, Role};
use crate::endpoint::Signal;
use crate::io::{Action, ConnId, Link, PathState};
use crate::wire::control::{Control, Counts};
use crate::wire::hello::{Hello, PROBE, stamp};
use crate::{Carrier, Event, Fault, PeerChange};
use rand_chacha::rand_core::RngCore;

/// What an association on the shared socket may send without a grant: a few small records.
const SHARED_WINDOW: u64 = 4096;
const LEAST_WINDOW: u64 = 2048;

impl Transport {
    /// The carrier is up; the side that dialled begins.
    pub(super) fn speak_first(&mut self, id: ConnId) {
        let (name, rail) = match self.conns.get(id).map(|conn| conn.role) {
            Some(Role::Endpoint(endpoint)) => {
                self.seat(id, endpoint);
                let Some(peer) = self.peers.get(endpoint.peer) else { return };
                (peer.party.name, endpoint.rail)
            }
            Some(Role::Probe { name, .. }) => {
                self.set_probe_timer(id, self.config.peer_timeout());
                (name, PROBE)
            }
            _ => return,
        };
        if self.is_classic() {
            return self.introduce_classic(id);
        }
        if let Some(conn) = self.conns.get_mut(id)
            && let Phase::Greeting(handshake) = &mut conn.phase
        {
            handshake.greet(&self.me, name, rail, &mut conn.outbox);
            self.conns.schedule(id);
        }
    }

    pub(super) fn take_greeting(&mut self, id: ConnId, frame: Control<'_>) -> Result<(), Fault> {
        let Some(conn) = self.conns.get_mut(id) else { return Ok(()) };
        let Phase::Greeting(handshake) = &mut conn.phase else { return Ok(()) };
        match frame {
            Control::Hello(body) => {
                let hello = Hello::decode(body)?;
                conn.stamp_out = stamp(hello.nonce);
                handshake.adoptions_at_hello = self.adoptions;
                handshake.take_hello(&self.me, hello, body, &mut conn.outbox)?;
                conn.ticket.iter_mut().for_each(|ticket| self.lobby.promote(ticket));
                Ok(())
            }
            Control::Proof(proof) => {
                let hello = handshake.take_proof(&self.me, proof)?;
                if hello.rail == PROBE {
                    self.finish_probe(id);
                } else if self.me.card.name < hello.card.name {
                    self.adopt(id)?;
                    self.served(id)
                        .into_iter()
                        .for_each(|s| s.session.append_resume(&mut s.conn.outbox));
                }
                Ok(())
            }
            Control::Resume { session, counts } => {
                let hello =
                    handshake.proven().ok_or(Fault::Malformed("a resume before the proof"))?;
                let we_are_lower = self.me.card.name < hello.card.name;
                self.take_resume(id, session, counts, we_are_lower)
            }
            _ => Err(Fault::Malformed("a frame before the handshake has ended")),
        }
    }

    fn finish_probe(&mut self, id: ConnId) {
        if let Some(conn) = self.conns.get(id)
            && let (Role::Probe { peer, .. }, Some(address)) = (conn.role, conn.remote)
        {
            let result = Ok(self.now.since(conn.up_at));
            self.cx.store.events.push_back(Event::Probed {
                peer,
                address,
                carrier: conn.carrier,
                result,
            });
        }
        self.part(id, Parting::Flush);
    }

    /// A connection replaces the endpoint's present one, unless their handshakes overlapped. So of
    /// crossing dials one survives, and a half-open connection never blocks a redial.
    fn adopt(&mut self, id: ConnId) -> Result<(), Fault> {
        let handshake =
            self.conns.get(id).and_then(|conn| conn.handshake()).ok_or(Fault::Unproven)?;
        let (hello, adoptions_at_hello) =
            (handshake.proven().cloned(), handshake.adoptions_at_hello);
        let hello = hello.ok_or(Fault::Unproven)?;
        let peer_id = self.admit(&hello.card)?;
        let peer = self.peers.get_mut(peer_id).ok_or(Fault::Gone)?;
        let endpoint = peer.open_rail(hello.rail, &self.config);
        if endpoint.adoption > adoptions_at_hello {
            return Err(Fault::Duplicate);
        }
        self.adoptions += 1;
        endpoint.adoption = self.adoptions;
        peer.contact.learn(&hello.card, local!(self));
        peer.largest_message = hello.max_message_size;
        self.seat(id, EndpointId { peer: peer_id, rail: hello.rail });
        Ok(())
    }

    fn take_resume(
        &mut self,
        id: ConnId,
        theirs: u64,
        counts: Counts<'_>,
        we_are_lower: bool,
    ) -> Result<(), Fault> {
        if !we_are_lower {
            self.adopt(id)?;
        } else if theirs == 0 {
            return Err(Fault::Malformed("a resume without a session"));
        }
        let new_id = if we_are_lower { theirs } else { self.random.next_u64().max(1) };
        let Some(Served { conn, session, party, cx }) = self.served(id) else { return Ok(()) };
        let Some(endpoint) = conn.endpoint() else { return Ok(()) };
        conn.phase = Phase::Ready;
        let resumed = theirs != 0 && theirs == session.id;
        let restarted = !resumed && session.confirmed;
        if resumed {
            session.resume(counts, party, cx)?;
            party.counters.reconnects += 1;
        } else {
            session.renew(new_id, party, cx);
        }
        session.confirmed |= we_are_lower;
        if !we_are_lower {
            session.append_resume(&mut conn.outbox);
        }
        if endpoint.rail == 0 {
            if !resumed {
                party.account.close(&mut cx.budget);
            }
            party.account.open(&mut cx.budget);
            if restarted {
                self.peers.get_mut(endpoint.peer).into_iter().for_each(|peer| peer.leaving = false);
                self.announce(endpoint.peer, PeerChange::Restarted);
            }
            self.serve_budget();
        }
        self.become_ready(id, endpoint, resumed);
        Ok(())
    }

    pub(super) fn become_ready(&mut self, id: ConnId, endpoint: EndpointId, resumed: bool) {
        let peel_off = self.config.peel_off().unwrap_or(self.host.descriptor_limit / 2);
        let may_peel = self.conns.peeled < peel_off;
        let (Some(conn), Some(peer)) = (self.conns.get_mut(id), self.peers.get_mut(endpoint.peer))
        else {
            return;
        };
        let (carrier, remote) = (conn.carrier, conn.remote);
        conn.phase = Phase::Ready;
        let ours = &mut peer.endpoints[usize::from(endpoint.rail)];
        (ours.search, ours.insisted) = (None, false);
        peer.contact.on_tcp = carrier == Carrier::Tcp;
        let fell_back = carrier == Carrier::Tcp && self.host.sctp && endpoint.rail == 0;
        let fallback = fell_back && !core::mem::replace(&mut peer.fallback_reported, true);
        let was_down = |address| peer.paths.iter().any(|path| path.address == address);
        let healed = remote.filter(|&address| was_down(address));
        match conn.link {
            Link::Shared(_) if conn.peeled => {}
            Link::Shared(association) if may_peel => {
                conn.peeled = true;
                self.conns.peeled += 1;
                self.conns.actions.push_back(Action::PeelOff { conn: id, association });
            }
            _ => self.announce_window(id),
        }
        self.conns.schedule(id);
        self.signal(endpoint, Signal::Ready);
        if endpoint.rail == 0 {
            self.announce(endpoint.peer, PeerChange::Connected { carrier, resumed, fallback });
        }
        if let Some(address) = healed {
            self.path_changed(endpoint.peer, address, PathState::Up);
        }
    }

    /// Tells the peer what our kernel can hold. Unread SCTP data is charged at about twice its
    /// size, and control records need room too: a third of the buffer was measured to be safe.
    pub(super) fn announce_window(&mut self, id: ConnId) {
        self.conns.schedule(id);
        let classic = self.is_classic();
        let Some(conn) = self.conns.get_mut(id).filter(|conn| conn.is_ready() && !classic) else {
            return;
        };
        let safe = (conn.receive_buffer / 3).max(LEAST_WINDOW);
        let on_demand = conn.is_shared();
        let mut size = self.config.window();
        if on_demand {
            self.leases.capacity = safe - safe / 8;
            size = safe.min(SHARED_WINDOW);
        } else if conn.carrier.is_sctp() {
            size = size.min(safe);
        }
        Control::Window { size: size as u32, on_demand }.append_to(&mut conn.outbox);
    }

    /// Ends a connection for what the other side sent, and tells it why.
    pub(super) fn reject(&mut self, id: ConnId, fault: Fault) {
        let dialled = self.conns.get(id).is_some_and(|conn| conn.role != Role::Stranger);
        let reason = match fault {
            // In a merged dial the other side may have reached whom it wanted.
            Fault::WrongName(_) if dialled => Fault::Busy,
            Fault::WrongName(_) => Fault::WrongName(self.me.card.name),
            _ => fault,
        };
        self.lose(id, fault, Parting::Refuse(reason));
    }
}

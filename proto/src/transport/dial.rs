//! Carries out what the endpoints' machines decide.

use super::Transport;
use super::carrier::Parting;
use super::close::Ending;
use super::timers::Timer;
use crate::connection::{EndpointId, Role};
use crate::endpoint::{Progress, Route, Signal, Step, Verdict};
use crate::io::{Action, ConnId, PathState};
use crate::peers::Peer;
use crate::{Carrier, Cause, Fault, PeerChange, PeerId, PeerState, SendError};
use alloc::vec;
use core::net::SocketAddr;
use core::time::Duration;
use rand_chacha::rand_core::RngCore;

impl Transport {
    /// Dials now rather than at the first send. A [`PeerChange`] tells how that went, unless the
    /// peer is connected already.
    pub fn connect(&mut self, peer: PeerId) -> Result<(), SendError> {
        let endpoint = &mut self.open_peer(peer)?.endpoints[0];
        endpoint.insisted = endpoint.machine.state() != PeerState::Connected;
        self.stir(EndpointId::first(peer));
        Ok(())
    }

    /// Finds out whether the peer answers at one address, with one dial that leaves its other
    /// connections alone; so SCTP is probed one-to-one, which a peer of either style answers.
    /// [`Event::Probed`](crate::Event::Probed) follows.
    pub fn probe(
        &mut self,
        peer: PeerId,
        address: SocketAddr,
        carrier: Carrier,
    ) -> Result<(), SendError> {
        let name = self.open_peer(peer)?.party.name;
        if self.is_classic() {
            return Err(SendError::Unsupported);
        }
        let carrier = if carrier.is_sctp() { Carrier::SctpOneToOne } else { carrier };
        let route =
            Route { carrier, local: local!(self).source_for(address), remote: vec![address] };
        self.start_dial(route, Role::Probe { peer, name, due: self.now });
        Ok(())
    }

    pub(super) fn set_probe_timer(&mut self, id: ConnId, after: Duration) {
        if let Some(Role::Probe { due, .. }) = self.conns.get_mut(id).map(|conn| &mut conn.role) {
            self.timers.set.remove(&(*due, Timer::Probe(id)));
            *due = self.now + after;
            self.timers.set.insert((*due, Timer::Probe(id)));
        }
    }

    fn start_dial(&mut self, route: Route, role: Role) -> ConnId {
        let Route { carrier, local, remote } = route;
        let conn = self.conns.insert(None, carrier, role);
        self.conns.get_mut(conn).into_iter().for_each(|conn| conn.remote = remote.first().copied());
        self.conns.actions.push_back(Action::Dial { conn, carrier, local, remote });
        conn
    }

    /// A live session is reason enough for the first rail: a peer's death must be noticed.
    fn is_needed(&self, id: EndpointId) -> bool {
        let Some(peer) = self.peers.get(id.peer).filter(|peer| !peer.finished) else {
            return false;
        };
        let Some(endpoint) = peer.endpoints.get(usize::from(id.rail)) else { return false };
        if id.rail > 0 {
            // Half a put pins its region until we learn whether the rest will come.
            return !endpoint.session.is_idle() || endpoint.session.is_mid_frame();
        }
        peer.is_busy() || endpoint.insisted || endpoint.session.id != 0
    }

    pub(super) fn dial_if_needed(&mut self, id: EndpointId) {
        self.endpoint(id).into_iter().for_each(|endpoint| endpoint.listed = false);
        if self.is_needed(id) {
            self.signal(id, Signal::Needed);
            self.review_parting(id.peer);
        }
    }

    pub(super) fn signal(&mut self, id: EndpointId, signal: Signal) {
        let now = self.now;
        let step = self.endpoint(id).and_then(|endpoint| endpoint.machine.handle(now, signal));
        self.follow(id, step);
    }

    fn follow(&mut self, id: EndpointId, step: Option<Step>) {
        match step {
            Some(Step::Dial(route)) => self.dial(id, route),
            Some(Step::Wait(longest)) => {
                // Jitter, so that two sides do not cross their dials time after time.
                let share = 512 + self.random.next_u32() % 512;
                self.set_timer(id, Some(longest * share / 1024));
            }
            Some(Step::GiveUp) => self.give_up(id),
            None => {}
        }
    }

    fn dial(&mut self, id: EndpointId, index: usize) {
        let local = local!(self);
        let Some(peer) = self.peers.get_mut(id.peer) else { return };
        let search = peer.endpoints[usize::from(id.rail)].search.get_or_insert_default();
        if index == 0 || index >= search.routes.len() {
            search.routes = peer.contact.routes(local, id.rail, search.avoid);
        }
        let Some(route) = search.routes.get(index).cloned() else {
            peer.last_error = peer.last_error.or(Some(Fault::NoRoute));
            if !self.is_needed(id) {
                return self.rest(id);
            }
            return self.signal(id, Signal::Down { verdict: Verdict::Next, routes: 0 });
        };
        search.current = Some(index);
        let conn = self.start_dial(route, Role::Endpoint(id));
        self.endpoint(id).into_iter().for_each(|endpoint| endpoint.conn = Some(conn));
        self.set_timer(id, Some(self.config.dial_timeout()));
    }

    /// Our one-to-many dial found that an association with its address exists.
    pub(super) fn merge_dial(&mut self, dial: ConnId, existing: ConnId) {
        let Some(id) = self.conns.get(dial).and_then(|conn| conn.endpoint()) else { return };
        let name_of = |peer| self.peers.get(peer).map(|peer| peer.party.name);
        let Some(other) = self.conns.get(existing) else { return };
        let claim = other.handshake().and_then(|handshake| handshake.claim());
        let holder = match other.role {
            Role::Endpoint(holder) if other.is_ready() => name_of(holder.peer),
            _ => claim.map(|hello| hello.card.name),
        };
        if let Some(holder) = holder.filter(|&holder| Some(holder) != name_of(id.peer)) {
            return self.lose(dial, Fault::WrongName(holder), Parting::Gone);
        }
        if other.role != Role::Stranger || claim.is_some_and(|hello| hello.rail != id.rail) {
            return self.lose(dial, Fault::Busy, Parting::Gone);
        }
        self.seat(existing, id);
        self.speak_first(existing);
    }

    /// Makes `conn`, whose carrier is up, the endpoint's connection in place of any other.
    pub(super) fn seat(&mut self, conn: ConnId, id: EndpointId) {
        let Some(endpoint) = self.endpoint(id) else { return };
        if let Some(old) = endpoint.conn.filter(|&old| old != conn) {
            if self.conns.get(old).is_some_and(|old| old.is_ready()) {
                self.report_loss(id, Fault::Duplicate);
            }
            self.part(old, Parting::Abort);
        }
        let Some(connection) = self.conns.get_mut(conn) else { return };
        connection.role = Role::Endpoint(id);
        if let Some(ticket) = connection.ticket.take() {
            self.lobby.leave(ticket);
        }
        self.endpoint(id).into_iter().for_each(|endpoint| endpoint.conn = Some(conn));
        self.set_timer(id, None);
        self.signal(id, Signal::CarrierUp);
    }

    pub(super) fn endpoint_timer_fired(&mut self, id: EndpointId) {
        let Some(endpoint) = self.endpoint(id) else { return };
        endpoint.timer = None;
        match (endpoint.conn, endpoint.machine.state()) {
            (Some(dial), _) => self.lose(dial, Fault::TimedOut, Parting::Abort),
            (None, PeerState::Closed) => self.conclude(id.peer, Ending::Quiet(Cause::Deadline)),
            (None, _) => self.signal(id, Signal::Due),
        }
    }

    pub(super) fn report_loss(&mut self, id: EndpointId, fault: Fault) {
        if id.rail == 0 {
            self.announce(id.peer, PeerChange::Lost(fault));
        }
    }

    /// The endpoint's connection, between the addresses `ends`, is gone.
    pub(super) fn endpoint_lost(
        &mut self,
        id: EndpointId,
        fault: Fault,
        progress: Progress,
        ends: [Option<SocketAddr>; 2],
    ) {
        let Some(peer) = self.peers.get_mut(id.peer) else { return };
        peer.last_error = Some(fault);
        let is_idle_guest = peer.guest && !peer.is_busy();
        self.set_timer(id, None);
        if progress == Progress::Ready {
            if self.is_classic() || !fault.is_resumable() {
                return self.break_session(id, fault);
            }
            self.report_loss(id, fault);
            if let (Fault::TimedOut | Fault::NoRoute, [_, Some(remote)]) = (fault, ends) {
                self.path_changed(id.peer, remote, PathState::Down);
                let avoid = ends.map(|end| end.map(|end| end.ip().to_canonical()));
                self.endpoint(id)
                    .into_iter()
                    .for_each(|e| e.search.get_or_insert_default().avoid = avoid);
            }
        }
        if !self.is_needed(id) {
            return self.rest(id);
        }
        let now = self.now;
        let step = self.endpoint(id).and_then(|endpoint| endpoint.went_down(now, fault, progress));
        if is_idle_guest && progress == Progress::Ready {
            // It found us, perhaps by a way that we do not know, so it gets the first try.
            self.set_timer(id, Some(self.config.dial_timeout()));
        } else {
            self.follow(id, step);
        }
        self.review_parting(id.peer);
    }

    /// The endpoint has no connection and needs none.
    fn rest(&mut self, id: EndpointId) {
        self.endpoint(id).into_iter().for_each(|endpoint| endpoint.search = None);
        self.signal(id, Signal::Closed);
        self.review_peer(id.peer);
    }

    /// One of the peer's endpoints has stopped, which may have been the last that a guest had.
    fn review_peer(&mut self, id: PeerId) {
        let unconnected = |peer: &Peer| peer.endpoints.iter().all(|e| e.conn.is_none());
        if self.peers.get(id).is_some_and(|peer| peer.guest && unconnected(peer))
            && !self.is_needed(EndpointId::first(id))
        {
            self.conclude(id, Ending::Quiet(Cause::Removed));
        }
        self.review_parting(id);
    }

    fn give_up(&mut self, id: EndpointId) {
        let Some(peer) = self.peers.get(id.peer) else { return };
        let search = peer.endpoints[usize::from(id.rail)].search.as_deref();
        let mut faults = search.into_iter().flat_map(|search| &search.attempts).map(|a| a.fault);
        // An answer says more than a refusal or silence on some other route.
        let telling = faults.find(|fault| !fault.is_resumable());
        let fault = telling.or(peer.last_error).unwrap_or(Fault::NoRoute);
        self.fail(id, Cause::Unreachable(fault));
    }

    /// The connection ended in a way that its session cannot outlive.
    pub(super) fn break_session(&mut self, id: EndpointId, fault: Fault) {
        if self.is_classic() && fault == Fault::Ended && id.rail == 0 {
            self.conclude(id.peer, Ending::Closed);
        } else {
            self.fail(id, Cause::Broken(fault));
        }
    }

    fn fail(&mut self, id: EndpointId, cause: Cause) {
        if id.rail == 0 {
            self.conclude(id.peer, Ending::Failed(cause));
        } else {
            self.end_endpoint(id, cause, Signal::Failed);
            self.review_peer(id.peer);
        }
    }
}

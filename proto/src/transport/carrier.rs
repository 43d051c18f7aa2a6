//! The carrier's events: connections come up, restart and end.

use super::Transport;
use super::timers::Timer;
use crate::connection::lobby::Stage;
use crate::connection::{Connection, EndpointId, Gate, Phase, Role};
use crate::endpoint::{Progress, Signal};
use crate::io::{Action, AssocId, ConnId, Input, Link, LinkInfo, PathState};
use crate::wire::control::Control;
use crate::{Carrier, Event, Fault, PeerId, Stale, Time};
use core::net::SocketAddr;

/// How to take leave of a connection.
#[derive(Clone, Copy, Debug)]
pub(super) enum Parting {
    /// The carrier has ended it already.
    Gone,
    Abort,
    /// Write what is in the outbox, then shut down.
    Flush,
    /// The same, with this reason at the end.
    Refuse(Fault),
}

impl Transport {
    /// Takes a connection from a TCP or one-to-one listener.
    pub fn accept(&mut self, now: Time, info: LinkInfo) -> ConnId {
        self.now = self.now.max(now);
        let carrier = if info.carrier.is_sctp() { Carrier::SctpOneToOne } else { Carrier::Tcp };
        self.take_stranger(None, LinkInfo { carrier, ..info })
    }

    /// Takes a fact from the driver. `Stale` is harmless: events may follow a connection's end.
    pub fn handle(&mut self, now: Time, input: Input) -> Result<(), Stale> {
        self.now = self.now.max(now);
        match input {
            Input::Dialled { conn, association } => self.dialled(conn, association)?,
            Input::Up(link, info) => self.link_up(link, info, false)?,
            Input::Restarted(link, info) => self.link_up(link, info, true)?,
            Input::Down(link, fault) => {
                let id = self.conns.resolve(link).ok_or(Stale)?;
                self.lose(id, self.explain_end(id, fault), Parting::Gone);
            }
            Input::Path(link, address, state) => {
                let conn =
                    self.conns.resolve(link).and_then(|id| self.conns.get(id)).ok_or(Stale)?;
                if let Some(endpoint) = conn.endpoint() {
                    self.path_changed(endpoint.peer, address, state);
                }
            }
            Input::Writable(socket) => self.unblock(socket)?,
            Input::Written(conn, len) => self.held_written(conn, len)?,
            Input::Peeled(conn) => self.peeled(conn, true)?,
            Input::NotPeeled(conn) => self.peeled(conn, false)?,
            Input::OutOfDescriptors => self.evict(false),
            Input::Idle => self.send_acks_while(|_, _| true),
            Input::Timeout => self.fire_timers(),
        }
        Ok(())
    }

    /// The next call that the driver must make.
    #[inline]
    pub fn poll_action(&mut self, now: Time) -> Option<Action> {
        self.now = self.now.max(now);
        loop {
            if !self.conns.actions.is_empty()
                && let Some(action) = self.conns.next_action()
            {
                // Not when the probe was asked for, since a command does not know the time.
                if let Action::Dial { conn, .. } = action {
                    self.set_probe_timer(conn, self.config.dial_timeout());
                }
                return Some(action);
            }
            let id = self.needy.pop_front()?;
            self.dial_if_needed(id);
        }
    }

    fn take_stranger(&mut self, link: Option<Link>, info: LinkInfo) -> ConnId {
        let id = self.conns.insert(link, info.carrier, Role::Stranger);
        if self.is_closed() {
            self.part(id, Parting::Abort);
        } else {
            self.enter_lobby(id);
            self.come_up(id, info);
        }
        id
    }

    fn enter_lobby(&mut self, id: ConnId) {
        let Some(conn) = self.conns.get(id).filter(|conn| conn.ticket.is_none()) else { return };
        let shared = conn.is_shared();
        let stage = if conn.is_ready() { Stage::Served } else { Stage::Silent };
        if stage != Stage::Served && self.lobby.is_full(shared) {
            self.evict(shared);
        }
        if let Some(conn) = self.conns.get_mut(id) {
            conn.ticket = Some(self.lobby.enter(self.now, id, shared, stage));
        }
    }

    fn evict(&mut self, shared: bool) {
        if let Some(victim) = self.lobby.victim(shared) {
            self.lose(victim, Fault::Unproven, Parting::Abort);
        }
    }

    /// A peer that polls more rarely than the lobby waits would never finish a handshake that it
    /// dialled. So we dial back: a dialler waits without limit.
    pub(super) fn expire(&mut self, id: ConnId) {
        let name = self.conns.get(id).and_then(Connection::claimed_name);
        self.lose(id, Fault::Unproven, Parting::Abort);
        if let Some(peer) =
            name.and_then(|name| self.peers.find(name)).filter(|_| self.closing.is_none())
        {
            self.signal(EndpointId::first(peer), Signal::Needed);
        }
    }

    fn link_up(&mut self, link: Link, info: LinkInfo, restarted: bool) -> Result<(), Stale> {
        let Some(id) = self.conns.resolve(link) else {
            let Link::Shared(_) = link else { return Err(Stale) };
            self.take_stranger(Some(link), LinkInfo { carrier: Carrier::SctpOneToMany, ..info });
            return Ok(());
        };
        let conn = self.conns.get(id).filter(|conn| conn.link == link).ok_or(Stale)?;
        if !conn.is_dialling() {
            if restarted && conn.carrier.is_sctp() {
                self.restart(id, info);
            }
        } else if conn.carrier == Carrier::SctpOneToMany && !conn.is_shared() {
            return Err(Stale);
        } else if conn.carrier == Carrier::Tcp
            && conn
                .endpoint()
                .and_then(|id| self.endpoint(id))
                .is_some_and(|e| e.owes_sctp_a_recheck())
        {
            self.lose(id, Fault::Busy, Parting::Abort);
        } else {
            self.come_up(id, info);
        }
        Ok(())
    }

    fn come_up(&mut self, id: ConnId, info: LinkInfo) {
        let nonce = self.random_u128();
        if let Some(conn) = self.conns.get_mut(id) {
            conn.come_up(self.now, info, nonce);
            self.speak_first(id);
        }
    }

    /// Linux can leave a restarted association for ever with its first chunks neither acknowledged
    /// nor resent, while heartbeats go on. So it is aborted, and both sides dial again. Only a
    /// classic peer cannot.
    fn restart(&mut self, id: ConnId, info: LinkInfo) {
        let Some(conn) = self.conns.get(id) else { return };
        let mut lanes = self.session_of(conn).into_iter().flat_map(|session| &session.lanes);
        // Half a frame may have entered it, and with no stamps our next bytes would finish that.
        let is_tainted = lanes.any(|lane| lane.outbound.is_in_doubt());
        if self.is_classic() && !is_tainted && conn.role != Role::Leaving {
            self.restart_classic(id, info);
        } else {
            self.lose(id, Fault::Reset, Parting::Abort);
        }
    }

    /// The association is a new connection. It outlives the session, for the restarted peer to name
    /// itself on.
    fn restart_classic(&mut self, id: ConnId, info: LinkInfo) {
        let Some(conn) = self.conns.get_mut(id) else { return };
        let old = core::mem::replace(conn, Connection::new(conn.link, conn.carrier, conn.role));
        (conn.ticket, conn.peeled, conn.scheduled, conn.gate) =
            (old.ticket, old.peeled, old.scheduled, old.gate);
        if old.gate == Gate::Broken {
            conn.gate = Gate::Open;
        }
        if let Some(endpoint) = old.endpoint().filter(|_| old.is_ready()) {
            conn.role = Role::Stranger;
            self.endpoint(endpoint).into_iter().for_each(|endpoint| endpoint.conn = None);
            self.break_session(endpoint, Fault::Reset);
            self.enter_lobby(id);
        }
        self.come_up(id, info);
    }

    fn dialled(&mut self, id: ConnId, association: AssocId) -> Result<(), Stale> {
        let existing = self.conns.associations.get(association).copied();
        let awaits_id = |conn: &&mut Connection| {
            conn.carrier == Carrier::SctpOneToMany && conn.is_dialling() && !conn.is_shared()
        };
        let Some(conn) = self.conns.get_mut(id).filter(awaits_id) else {
            if existing.is_none() {
                self.conns.actions.push_back(Action::Abort(Link::Shared(association)));
            }
            return Err(Stale);
        };
        match existing {
            Some(existing) => self.merge_dial(id, existing),
            None => {
                conn.link = Link::Shared(association);
                self.conns.associations.insert(association, id);
            }
        }
        Ok(())
    }

    fn peeled(&mut self, id: ConnId, succeeded: bool) -> Result<(), Stale> {
        let Some(conn) = self.conns.get_mut(id) else {
            self.conns.actions.extend(succeeded.then_some(Action::Abort(Link::Own(id))));
            return Err(Stale);
        };
        let (Link::Shared(association), true) = (conn.link, conn.peeled) else { return Err(Stale) };
        if succeeded {
            conn.link = Link::Own(id);
            self.conns.associations.remove(association);
            // It may be among those that wait for the shared socket, and need not now.
            self.conns.ready.append(&mut self.conns.behind_shared);
        } else {
            conn.peeled = false;
            self.conns.peeled -= 1;
        }
        self.announce_window(id);
        Ok(())
    }

    pub(super) fn path_changed(&mut self, peer: PeerId, address: SocketAddr, state: PathState) {
        if self.peers.get_mut(peer).is_some_and(|known| known.set_path(address, state)) {
            self.inform(Event::Path { peer, address, state });
        }
    }

    /// An orderly end in the middle of a frame is a truncation.
    fn explain_end(&self, id: ConnId, fault: Fault) -> Fault {
        let Some(conn) = self.conns.get(id).filter(|_| fault == Fault::Ended) else { return fault };
        let mid_frame = if self.is_classic() {
            let mid_lane = self.session_of(conn).is_some_and(|session| session.is_mid_frame());
            mid_lane || (!conn.reader.named && !conn.reader.body.is_empty())
        } else {
            conn.reader.reassembler.finish().is_err()
        };
        if mid_frame { Fault::Truncated } else { fault }
    }

    /// Ends a connection, and tells whatever it served.
    pub(super) fn lose(&mut self, id: ConnId, fault: Fault, parting: Parting) {
        let Some(conn) = self.conns.get(id) else { return };
        let Connection { role, local, remote, carrier, .. } = *conn;
        let (name, heard_anything) = (conn.claimed_name(), conn.reader.heard_anything);
        let progress = match conn.phase {
            Phase::Dialling => Progress::Dialling,
            Phase::Greeting(_) if name.is_none() => Progress::Up,
            Phase::Greeting(_) => Progress::Greeted,
            Phase::Ready => Progress::Ready,
        };
        self.part(id, parting);
        match (role, remote) {
            (Role::Endpoint(endpoint), _) => {
                self.endpoint_lost(endpoint, fault, progress, [local, remote])
            }
            (Role::Probe { peer, .. }, Some(address)) => {
                self.cx.store.events.push_back(Event::Probed {
                    peer,
                    address,
                    carrier,
                    result: Err(fault),
                });
            }
            (Role::Stranger, _)
                if fault != Fault::Duplicate && (heard_anything || fault == Fault::Unproven) =>
            {
                self.inform(Event::Rejected { remote, name, fault });
            }
            _ => {}
        }
    }

    /// Ends a connection, and tells nobody here.
    pub(super) fn part(&mut self, id: ConnId, parting: Parting) {
        let (classic, closed) = (self.is_classic(), self.is_closed());
        let Some(conn) = self.conns.get_mut(id) else { return };
        let role = conn.role;
        self.leases.forget(id, core::mem::take(&mut conn.wants_waiting) > 0);
        // A farewell can follow only a whole frame, and the lanes are about to go.
        conn.plan.take_if(|plan| plan.uses_lanes() && !plan.started);
        let can_speak = !closed
            && !conn.is_dialling()
            && conn.gate != Gate::Broken
            && !conn.plan.as_ref().is_some_and(|plan| plan.uses_lanes());
        match parting {
            Parting::Gone => self.remove_connection(id, None),
            Parting::Refuse(fault) if can_speak && !classic && role != Role::Leaving => {
                Control::Refuse(fault).append_to(&mut conn.outbox);
                self.start_leaving(id);
            }
            Parting::Flush if can_speak && role != Role::Leaving => self.start_leaving(id),
            _ => self.remove_connection(id, Some(Action::Abort)),
        }
        match role {
            Role::Endpoint(endpoint) => {
                self.endpoint(endpoint).into_iter().for_each(|e| e.conn = None)
            }
            Role::Probe { due, .. } => drop(self.timers.set.remove(&(due, Timer::Probe(id)))),
            Role::Leaving => self.finish_close_if_done(),
            Role::Stranger => {}
        }
    }

    fn start_leaving(&mut self, id: ConnId) {
        self.conns.get_mut(id).into_iter().for_each(|conn| conn.role = Role::Leaving);
        self.conns.leaving += 1;
        self.conns.schedule(id);
        self.enter_lobby(id);
    }

    pub(super) fn remove_connection(&mut self, id: ConnId, close: Option<fn(Link) -> Action>) {
        if let Some(ticket) = self.conns.remove(id, close).and_then(|conn| conn.ticket) {
            self.lobby.leave(ticket);
        }
    }
}

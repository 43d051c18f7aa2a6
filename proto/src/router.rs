//! Takes each input to the owner of its connection or timer, and moves connections between owners.

use crate::audit::Tally;
use crate::connection::greeting::{Greeting, Proof};
use crate::connection::plan::Plan;
use crate::connection::watchdog::Watchdog;
use crate::driving::{Action, Input, Link, LinkInfo, Origin, PathState};
use crate::error::{Cause, Fault, Stale};
use crate::ids::{AssocId, ConnId, PeerId};
use crate::lobby::Lobby;
use crate::out::links::{Entry, Gate, Owner};
use crate::out::requests::{Loss, Out};
use crate::out::timers::Timer;
use crate::peer::life::{Ending, Fate};
use crate::peer::roster::Roster;
use crate::peer::state::{LinkInput, Peer, PeerInput};
use crate::probes::Probes;
use crate::session::lanes::Lanes;
use crate::session::receive::Source;
use crate::shared::{Closing, Shared};
use crate::time::{Time, sooner};
use crate::wire::card::Carrier;
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::fmt;

pub(crate) struct Router {
    pub(crate) peers: Roster,
    pub(crate) lobby: Lobby,
    pub(crate) probes: Probes,
    watchdog: Watchdog,
    pub(crate) shared: Shared,
    pub(crate) out: Out,
}

impl Router {
    pub(crate) fn new(shared: Shared) -> Router {
        Router {
            peers: Roster::default(),
            lobby: Lobby::new(shared.host.descriptor_limit, shared.config.peer_timeout()),
            probes: Probes::default(),
            watchdog: Watchdog::new(&shared.config),
            shared,
            out: Out::default(),
        }
    }

    #[inline]
    pub(crate) fn set_time(&mut self, now: Time) {
        self.shared.now = self.shared.now.max(now);
    }

    /// Lets a peer act, and carries out its fate.
    #[inline]
    fn visit(&mut self, id: PeerId, act: impl FnOnce(&mut Peer, &mut Shared, &mut Out) -> Fate) {
        let fate = act(self.peers.owner(id), &mut self.shared, &mut self.out);
        self.carry_out(id, fate);
    }

    #[inline]
    fn carry_out(&mut self, id: PeerId, fate: Fate) {
        if fate == Fate::Forget {
            self.peers.forget(id, &mut self.shared, &mut self.out);
        }
    }

    fn tell(&mut self, id: PeerId, input: PeerInput) {
        self.visit(id, |peer, shared, out| peer.handle(input, shared, out));
    }

    fn tell_link(&mut self, id: PeerId, conn: ConnId, input: LinkInput) {
        self.visit(id, |peer, shared, out| peer.handle_link(conn, input, shared, out));
    }

    /// Passes on what one owner has left for others. Every call and input ends with this.
    #[inline(always)]
    pub(crate) fn settle(&mut self) {
        if !self.shared.cx.budget.waiting.is_empty()
            || !self.out.farewells.is_empty()
            || self.shared.leases.is_wanted()
            || self.shared.closing.is_some()
        {
            self.hand_over();
        }
    }

    #[inline(never)]
    fn hand_over(&mut self) {
        self.peers.serve_budget(&mut self.shared, &mut self.out);
        let term = self.shared.config.path_timeout() / 3;
        while let Some((conn, size)) =
            self.shared.leases.grant(self.shared.now, term, &self.out.links)
        {
            if let Owner::Peer(id) = self.out.links[conn].owner {
                self.tell_link(id, conn, LinkInput::Grant(size));
            }
        }
        self.see_off();
        let is_finished =
            self.shared.closing.as_ref().is_some_and(|it| it.unfinished == 0 && !it.done);
        if is_finished && !self.lobby.has_farewells() {
            self.finish_close();
        }
    }

    fn see_off(&mut self) {
        while let Some(conn) = self.out.farewells.pop() {
            self.lobby.see_off(conn, &mut self.shared, &mut self.out);
        }
    }

    pub(crate) fn remove_peer(&mut self, id: PeerId) -> Result<(), Stale> {
        let removal = PeerInput::End(Ending::Quiet(Cause::Removed));
        _ = self.peers.get_mut(id)?.handle(removal, &mut self.shared, &mut self.out);
        self.carry_out(id, Fate::Forget);
        self.settle();
        Ok(())
    }

    fn tell_all(&mut self, input: PeerInput) {
        let ids: Vec<PeerId> = self.peers.iter().map(|(id, _)| id).collect();
        ids.into_iter().for_each(|id| self.tell(id, input));
    }

    pub(crate) fn close(&mut self, deadline: Time) {
        if let Some(closing) = &mut self.shared.closing {
            closing.deadline = closing.deadline.min(deadline);
            return;
        }
        self.shared.closing =
            Some(Closing { deadline, unfinished: self.peers.iter().len(), done: false });
        self.tell_all(PeerInput::Close);
        self.settle();
    }

    #[inline]
    fn close_deadline(&self) -> Option<Time> {
        self.shared.closing.as_ref().filter(|closing| !closing.done).map(|closing| closing.deadline)
    }

    fn finish_close(&mut self) {
        self.see_off();
        self.probes.start_waiting(&self.shared, &mut self.out);
        let left: Vec<ConnId> = self.lobby.connections().chain(self.probes.connections()).collect();
        left.into_iter().for_each(|id| self.lose(id, Loss::abort(Fault::Gone)));
        self.watchdog = Watchdog::new(&self.shared.config);
        self.shared.finish_close();
    }

    pub(crate) fn accept(
        &mut self,
        association: Option<AssocId>,
        carrier: Carrier,
        info: LinkInfo,
    ) -> ConnId {
        let id = self.out.links.open(Owner::Lobby, carrier);
        association.into_iter().for_each(|association| self.out.links.associate(id, association));
        self.lobby.welcome(id, info, &mut self.shared, &mut self.out);
        id
    }

    #[inline]
    pub(crate) fn handle(&mut self, input: Input) -> Result<(), Stale> {
        // It comes at every turn, and concerns no owner.
        if let Input::Idle = input {
            self.out.acks.hasten_all(&mut self.out.links);
            return Ok(());
        }
        let result = self.route(input);
        self.settle();
        result
    }

    fn route(&mut self, input: Input) -> Result<(), Stale> {
        let links = &mut self.out.links;
        match input {
            Input::Dialled { conn, association } => self.dialled(conn, association)?,
            Input::Up(link, info) => self.come_up(link, info, false)?,
            Input::Restarted(link, info) => self.come_up(link, info, true)?,
            Input::Down(link, fault) => {
                let id = links.resolve(link)?;
                self.lose(id, Loss::gone(fault));
            }
            Input::Notice(link, notice) => {
                let id = links.resolve(link)?;
                let loss = Loss::noticed(notice, links[id].is_failing);
                self.lose(id, loss);
            }
            Input::Path(link, address, state) => {
                let id = links.resolve(link)?;
                links[id].is_failing = state != PathState::Up;
                if let Owner::Peer(peer) = links[id].owner {
                    self.tell_link(peer, id, LinkInput::Address(address, state));
                }
            }
            Input::Inspected(link, vitals) => {
                let id = links.resolve(link)?;
                if let Owner::Peer(peer) = links[id].owner {
                    self.tell_link(peer, id, LinkInput::Inspected(vitals));
                }
            }
            Input::Writable(socket) => links.unblock(socket)?,
            Input::Written(id, len) => {
                links.get(id).filter(|entry| entry.gate == Gate::Held).ok_or(Stale)?;
                links[id].gate = Gate::Open;
                links.schedule(id);
                self.advance(id, len);
            }
            Input::Peeled(id) | Input::NotPeeled(id) => {
                links.peeled(id, input == Input::Peeled(id))?;
                if let Owner::Peer(peer) = links[id].owner {
                    self.tell_link(peer, id, LinkInput::Settled);
                }
            }
            Input::OutOfDescriptors => self.lobby.evict(false, &mut self.shared, &mut self.out),
            Input::Idle => {}
            Input::Timeout => self.fire_timers(),
        }
        Ok(())
    }

    fn dialled(&mut self, id: ConnId, association: AssocId) -> Result<(), Stale> {
        let Router { peers, lobby, shared, out, .. } = self;
        let existing = out.links.resolve(Link::Shared(association));
        let dial = out.links.get(id).filter(|entry| entry.awaits_association());
        match (dial.map(|entry| entry.owner), existing) {
            (Some(_), Err(Stale)) => out.links.associate(id, association),
            (Some(Owner::Peer(peer)), Ok(existing)) => {
                let (holder, stranger) = match out.links[existing].owner {
                    Owner::Peer(holder) => (peers.owner(holder).holds(existing), None),
                    _ => (
                        lobby.stranger(existing).and_then(Greeting::claim).map(|claim| claim.0),
                        lobby.stranger(existing),
                    ),
                };
                match peers.owner(peer).collide([id, existing], holder, stranger, shared, out) {
                    Some(fate) => self.carry_out(peer, fate),
                    None => {
                        let stranger = Box::new(lobby.release(existing));
                        self.tell_link(peer, id, LinkInput::Merged(stranger));
                    }
                }
            }
            (_, Ok(_)) => return Err(Stale),
            (None, Err(Stale)) => {
                out.links.ask(Action::Abort(Link::Shared(association)));
                return Err(Stale);
            }
        }
        Ok(())
    }

    fn come_up(&mut self, link: Link, info: LinkInfo, is_restart: bool) -> Result<(), Stale> {
        let Router { peers, lobby, probes, shared, out, .. } = self;
        let Ok(id) = out.links.resolve(link) else {
            let Link::Shared(association) = link else { return Err(Stale) };
            self.accept(Some(association), Carrier::SctpOneToMany, info);
            return Ok(());
        };
        let entry = out.links[id];
        match entry.owner {
            _ if entry.awaits_association() => return Err(Stale),
            _ if entry.is_up && !(is_restart && entry.carrier.is_sctp()) => {}
            Owner::Lobby => lobby.restarted(id, info, shared, out),
            Owner::Probes if entry.is_up => {
                probes.finish(id, Err(Loss::abort(Fault::Reset)), shared, out)
            }
            Owner::Probes => probes.come_up(id, info, shared, out),
            Owner::Peer(peer) if entry.is_up => {
                let (is_released, fate) = peers.owner(peer).restarted(id, shared, out);
                if is_released {
                    lobby.welcome(id, info, shared, out);
                }
                self.watchdog.heard(id, false, shared.now);
                self.carry_out(peer, fate);
            }
            Owner::Peer(peer) => self.tell_link(peer, id, LinkInput::Up(info)),
        }
        Ok(())
    }

    fn lose(&mut self, id: ConnId, loss: Loss) {
        match self.out.links[id].owner {
            Owner::Lobby => self.lobby.lose(id, loss, &mut self.shared, &mut self.out),
            Owner::Probes => self.probes.finish(id, Err(loss), &mut self.shared, &mut self.out),
            Owner::Peer(peer) => self.tell_link(peer, id, LinkInput::Lost(loss)),
        }
        self.see_off();
    }

    #[inline]
    pub(crate) fn deadline(&self) -> Option<Time> {
        let usual = sooner(self.out.acks.deadline(), self.out.timers.deadline());
        let of_connections = sooner(self.lobby.deadline(), self.watchdog.deadline());
        let of_all = sooner(self.shared.leases.deadline(), self.close_deadline());
        sooner(usual, sooner(of_connections, of_all))
    }

    fn fire_timers(&mut self) {
        let now = self.shared.now;
        self.out.acks.hasten_overdue(now, &mut self.out.links);
        while let Some(timer) = self.out.timers.overdue(now) {
            match timer {
                Timer::Peer(id) => self.tell(id, PeerInput::Timeout),
                Timer::Probe(id) => self.lose(id, Loss::abort(Fault::TimedOut)),
            }
        }
        self.see_off();
        for id in self.watchdog.wedged(now, &self.out.links) {
            if let Some(entry) = self.out.links.get(id) {
                self.lose(
                    id,
                    Loss::abort(if entry.misses_a_record {
                        Fault::Damaged
                    } else {
                        Fault::TimedOut
                    }),
                );
            }
        }
        // A peer that polls more rarely than the lobby waits would never finish a handshake that it
        // dialled. So we dial back: a dialler waits without limit.
        for name in self.lobby.expire(&mut self.shared, &mut self.out) {
            if let Some(id) = self.peers.find(name).filter(|_| self.shared.closing.is_none()) {
                self.tell(id, PeerInput::CallBack);
            }
        }
        if self.close_deadline().is_some_and(|deadline| deadline <= now) {
            self.tell_all(PeerInput::End(Ending::Quiet(Cause::Deadline)));
            self.finish_close();
        }
    }

    #[inline]
    pub(crate) fn has_output(&self) -> bool {
        self.out.links.has_output() || !self.out.needy.is_empty() || self.probes.has_waiting()
    }

    #[inline]
    pub(crate) fn next_action(&mut self) -> Option<Action> {
        let may_have =
            self.out.links.has_actions() || !self.out.needy.is_empty() || self.probes.has_waiting();
        if may_have { self.find_action() } else { None }
    }

    #[inline(never)]
    fn find_action(&mut self) -> Option<Action> {
        loop {
            if let Some(action) = self.out.links.next_action() {
                return Some(action);
            }
            if self.probes.has_waiting() {
                self.probes.start_waiting(&self.shared, &mut self.out);
                continue;
            }
            let id = self.out.needy.pop_front()?;
            if self.peers.get(id).is_ok() {
                self.tell(id, PeerInput::Needed);
                self.settle();
            }
        }
    }

    /// `input` lies within `source`.
    #[inline]
    pub(crate) fn read(
        &mut self,
        origin: Origin,
        mut input: &[u8],
        source: Source<'_>,
    ) -> Result<(), Stale> {
        let id = self.out.links.resolve(origin.link)?;
        if !self.out.links[id].is_up {
            return Err(Stale);
        }
        self.out.links[id].is_mid_record = origin.partial;
        while !input.is_empty() {
            let (stamp, input) = (origin.stamp, &mut input);
            match self.out.links[id].owner {
                Owner::Peer(peer) => self.visit(peer, |peer, shared, out| {
                    peer.read(id, stamp, input, source, shared, out)
                }),
                owner => self.read_unproven(id, owner, stamp, input),
            }
            self.settle();
            if self.out.links.get(id).is_none() {
                self.watchdog.heard(id, false, self.shared.now);
                return Ok(());
            }
        }
        let is_unfinished = origin.partial || self.out.links[id].misses_a_record;
        self.watchdog.heard(id, is_unfinished, self.shared.now);
        Ok(())
    }

    #[cold]
    fn read_unproven(&mut self, id: ConnId, owner: Owner, stamp: u32, input: &mut &[u8]) {
        let Router { lobby, probes, shared, out, .. } = self;
        if owner == Owner::Probes {
            return probes.read(id, stamp, input, shared, out);
        }
        match lobby.read(id, stamp, input, shared, out) {
            Ok(proof) => proof.into_iter().for_each(|proof| self.seat(id, proof)),
            Err(name) => self
                .peers
                .find(name)
                .into_iter()
                .for_each(|id| self.peers.owner(id).count_rejected_record()),
        }
    }

    /// Moves a proven stranger from the lobby to its peer.
    #[cold]
    fn seat(&mut self, id: ConnId, proof: Proof) {
        let Router { peers, lobby, shared, out, .. } = self;
        let stranger = lobby.stranger(id).expect("it was just proven");
        let place = peers.admit(&proof, shared).and_then(|peer| {
            Ok((peer, peers.owner(peer).rail_for(&stranger.conn, &proof, shared, out)?))
        });
        match place {
            Ok((peer, rail)) => {
                let conn = lobby.release(id).conn;
                self.visit(peer, |peer, shared, out| peer.adopt(rail, conn, proof, shared, out));
            }
            Err(fault) => lobby.lose(id, stranger.refusal(fault), shared, out),
        }
    }

    pub(crate) fn read_direct(&mut self, peer: PeerId, id: ConnId, origin: Origin, len: usize) {
        self.out.links[id].is_mid_record = origin.partial;
        self.watchdog.heard(id, origin.partial, self.shared.now);
        self.visit(peer, |peer, shared, out| peer.read_direct(id, origin.stamp, len, shared, out));
        self.settle();
    }

    /// The connection whose turn it is, and the size of the write that it has prepared.
    #[inline(always)]
    pub(crate) fn next_writer(&mut self) -> Option<(ConnId, usize)> {
        loop {
            let (id, &Entry { owner, gate, .. }) = self.out.links.next_writer()?;
            let Router { peers, lobby, probes, shared, out, .. } = self;
            let size = match owner {
                _ if gate != Gate::Open => None,
                Owner::Peer(peer) => peers.owner(peer).prepare(id, shared, out),
                Owner::Lobby => lobby.prepare(id, shared, out),
                Owner::Probes => probes.connection(id).prepare(&mut shared.plans),
            };
            match size {
                Some(size) => return Some((id, size)),
                None => self.pass_turn(id, owner, gate),
            }
        }
    }

    /// It had nothing to write, and if it was a farewell, has been closed.
    #[inline(never)]
    fn pass_turn(&mut self, id: ConnId, owner: Owner, gate: Gate) {
        self.out.links.end_turn(id);
        match owner {
            // Dropping the rest of a failed operation may have been all that a close waited for.
            Owner::Peer(peer) => self.visit(peer, Peer::review),
            Owner::Lobby if gate == Gate::Broken && self.lobby.stranger(id).is_none() => {
                self.lose(id, Loss::abort(Fault::Reset))
            }
            _ => {}
        }
        self.settle();
    }

    /// The prepared write of a connection, and the lanes that it may take bytes from.
    #[inline(always)]
    pub(crate) fn plan(&self, id: ConnId) -> (&Plan, Option<&Lanes>) {
        match self.out.links[id].owner {
            Owner::Peer(peer) => {
                let (plan, lanes) =
                    self.peers.get(peer).expect("a peer outlives what it owns").plan(id);
                (plan, Some(lanes))
            }
            Owner::Lobby => (self.lobby.plan(id), None),
            Owner::Probes => (self.probes.plan(id), None),
        }
    }

    #[inline]
    pub(crate) fn advance(&mut self, id: ConnId, len: usize) {
        let conn = match self.out.links[id].owner {
            Owner::Peer(peer) => {
                return self.visit(peer, |peer, shared, out| peer.advance(id, len, shared, out));
            }
            Owner::Lobby => self.lobby.connection(id),
            Owner::Probes => self.probes.connection(id),
        };
        conn.advance(len, None, &mut self.shared.plans);
        self.out.links.schedule(id);
    }

    pub(crate) fn detach(&mut self, id: ConnId, bytes: &[u8]) {
        match self.out.links[id].owner {
            Owner::Peer(peer) => self.peers.owner(peer).detach(id, bytes),
            Owner::Lobby => self.lobby.connection(id).detach(bytes, None),
            Owner::Probes => self.probes.connection(id).detach(bytes, None),
        }
    }

    pub(crate) fn audit(&self) {
        let mut tally = Tally::new(&self.shared);
        self.peers.audit(&mut tally, &self.shared);
        self.lobby.audit();
        tally.owners.extend(self.lobby.connections().map(|id| (id, Owner::Lobby)));
        tally.owners.extend(self.probes.connections().map(|id| (id, Owner::Probes)));
        tally.alarms.extend(self.probes.alarms());
        tally.check(|id| self.peers.get(id).is_ok(), &self.shared, &self.out);
    }
}

/// Leaves out what its parts hold: messages, and the keys of regions.
impl fmt::Debug for Router {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Router").finish_non_exhaustive()
    }
}

//! The connections that serve no peer: strangers until they are proven, and farewells until their
//! last bytes are written.

use crate::connection::greeting::{Greeting, Progress, Proof};
use crate::connection::plan::Plan;
use crate::connection::rooms::{Rooms, Stage, Ticket};
use crate::connection::socket::Connection;
use crate::driving::{Action, LinkInfo};
use crate::error::Fault;
use crate::event::Event;
use crate::ids::ConnId;
use crate::out::links::{Gate, Owner};
use crate::out::requests::{Exit, Loss, Out};
use crate::shared::Shared;
use crate::time::Time;
use crate::wire::hello::{JOIN, PROBE};
use crate::wire::name::Name;
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::time::Duration;
use slotmap::{DefaultKey, SecondaryMap};

#[derive(Debug)]
enum Visitor {
    Stranger(Greeting),
    Farewell(Connection),
}

#[derive(Debug)]
pub(crate) struct Lobby {
    visitors: SecondaryMap<DefaultKey, Box<(Ticket, Visitor)>>,
    rooms: Rooms,
    farewells: usize,
}

impl Lobby {
    pub(crate) fn new(descriptor_limit: usize, patience: Duration) -> Lobby {
        Lobby {
            visitors: SecondaryMap::new(),
            rooms: Rooms::new(descriptor_limit, patience),
            farewells: 0,
        }
    }

    pub(crate) fn strangers(&self) -> usize {
        self.visitors.len() - self.farewells
    }

    pub(crate) fn has_farewells(&self) -> bool {
        self.farewells > 0
    }

    /// Takes a connection that came in, or an association that has restarted.
    pub(crate) fn welcome(
        &mut self,
        id: ConnId,
        info: LinkInfo,
        shared: &mut Shared,
        out: &mut Out,
    ) {
        if shared.is_closed() {
            return out.links.close(id, Some(Action::Abort));
        }
        let entry = &mut out.links[id];
        entry.owner = Owner::Lobby;
        if entry.gate == Gate::Broken {
            entry.gate = Gate::Open;
        }
        let mut greeting = Greeting::new(Connection::new(id, entry.carrier, None));
        greeting.come_up(info, shared, out);
        self.enter(id, Visitor::Stranger(greeting), Stage::Silent, shared, out);
    }

    pub(crate) fn see_off(&mut self, conn: Connection, shared: &mut Shared, out: &mut Out) {
        if shared.is_closed() {
            return out.close(conn, Exit::Abort);
        }
        self.farewells += 1;
        let stage = if conn.adopted { Stage::Adopted } else { Stage::Silent };
        self.enter(conn.id, Visitor::Farewell(conn), stage, shared, out);
    }

    fn enter(
        &mut self,
        id: ConnId,
        visitor: Visitor,
        stage: Stage,
        shared: &mut Shared,
        out: &mut Out,
    ) {
        let is_shared = out.links[id].is_shared();
        if stage != Stage::Adopted && self.rooms.is_full(is_shared) {
            self.evict(is_shared, shared, out);
        }
        let ticket = self.rooms.enter(shared.now, id, is_shared, stage);
        self.visitors.insert(id.0, Box::new((ticket, visitor)));
    }

    fn leave(&mut self, id: ConnId) -> Visitor {
        let (ticket, visitor) = *self.visitors.remove(id.0).expect("it is in the lobby");
        self.rooms.leave(ticket);
        self.farewells -= usize::from(matches!(visitor, Visitor::Farewell(_)));
        visitor
    }

    pub(crate) fn stranger(&self, id: ConnId) -> Option<&Greeting> {
        if let Visitor::Stranger(greeting) = &self.visitors[id.0].1 { Some(greeting) } else { None }
    }

    /// Hands a stranger over to a peer.
    pub(crate) fn release(&mut self, id: ConnId) -> Greeting {
        let Visitor::Stranger(greeting) = self.leave(id) else { unreachable!("it is a stranger") };
        greeting
    }

    pub(crate) fn connection(&mut self, id: ConnId) -> &mut Connection {
        match &mut self.visitors[id.0].1 {
            Visitor::Stranger(Greeting { conn, .. }) | Visitor::Farewell(conn) => conn,
        }
    }

    pub(crate) fn plan(&self, id: ConnId) -> &Plan {
        match &self.visitors[id.0].1 {
            Visitor::Stranger(Greeting { conn, .. }) | Visitor::Farewell(conn) => conn.plan(),
        }
    }

    /// Returns the size of its next write. A farewell that has none left is shut down.
    pub(crate) fn prepare(
        &mut self,
        id: ConnId,
        shared: &mut Shared,
        out: &mut Out,
    ) -> Option<usize> {
        let size = self.connection(id).prepare(&mut shared.plans);
        if size.is_none() && self.stranger(id).is_none() {
            self.leave(id);
            out.links.close(id, Some(Action::Shutdown));
        }
        size
    }

    /// Returns the proof of a stranger that wants to serve a peer. It stays here until released.
    /// The error names a proven stranger whose first sealed record was damaged.
    pub(crate) fn read(
        &mut self,
        id: ConnId,
        stamp: u32,
        input: &mut &[u8],
        shared: &mut Shared,
        out: &mut Out,
    ) -> Result<Option<Proof>, Name> {
        let (ticket, Visitor::Stranger(greeting)) = &mut *self.visitors[id.0] else {
            *input = &[];
            return Ok(None);
        };
        let result = greeting.read(stamp, input, shared, out);
        if greeting.progress() >= Progress::Greeted {
            self.rooms.promote(ticket);
        }
        match result {
            Ok(Some(proof)) if proof.is_for(PROBE) => out.close(self.release(id).conn, Exit::Flush),
            Ok(proof) => return Ok(proof),
            Err(loss) => {
                let is_damaged = matches!(loss.exit, Exit::Refuse(Fault::Damaged));
                let sender = greeting.claim().filter(|_| is_damaged);
                self.lose(id, loss, shared, out);
                return sender.map_or(Ok(None), |(name, _)| Err(name));
            }
        }
        Ok(None)
    }

    pub(crate) fn restarted(
        &mut self,
        id: ConnId,
        info: LinkInfo,
        shared: &mut Shared,
        out: &mut Out,
    ) {
        if self.stranger(id).is_some_and(Greeting::outlives_restart) {
            self.leave(id);
            self.welcome(id, info, shared, out);
        } else {
            self.lose(id, Loss::abort(Fault::Reset), shared, out);
        }
    }

    pub(crate) fn lose(&mut self, id: ConnId, loss: Loss, shared: &mut Shared, out: &mut Out) {
        match self.leave(id) {
            Visitor::Farewell(conn) => out.close(conn, loss.exit),
            Visitor::Stranger(greeting) => {
                let (remote, name) = (greeting.conn.remote, greeting.claim().map(|claim| claim.0));
                // Its dialler gives a join up whenever it has no more use for it.
                let is_abandoned = loss.fault.is_resumable()
                    && greeting.claim().is_some_and(|claim| claim.1 == Some(JOIN));
                let is_telling =
                    (greeting.heard_anything() && !is_abandoned) || loss.fault == Fault::Unproven;
                let fault = greeting.lose(loss, out);
                if is_telling && fault != Fault::Duplicate {
                    shared.inform(Event::Rejected { remote, name, fault });
                }
            }
        }
    }

    pub(crate) fn evict(&mut self, is_shared: bool, shared: &mut Shared, out: &mut Out) {
        if let Some(victim) = self.rooms.victim(is_shared) {
            self.lose(victim, Loss::abort(Fault::Unproven), shared, out);
        }
    }

    #[inline]
    pub(crate) fn deadline(&self) -> Option<Time> {
        self.rooms.deadline()
    }

    /// Closes those whose time is up, and returns the names that they claimed.
    pub(crate) fn expire(&mut self, shared: &mut Shared, out: &mut Out) -> Vec<Name> {
        let mut names = Vec::new();
        for id in self.rooms.expired(shared.now) {
            names.extend(self.stranger(id).and_then(Greeting::claim).map(|claim| claim.0));
            self.lose(id, Loss::abort(Fault::Unproven), shared, out);
        }
        names
    }

    pub(crate) fn connections(&self) -> impl Iterator<Item = ConnId> {
        self.visitors.keys().map(ConnId)
    }

    pub(crate) fn audit(&self) {
        assert_eq!(self.rooms.len(), self.visitors.len(), "the lobby's tickets");
        let strangers = self.connections().filter(|&id| self.stranger(id).is_some());
        assert_eq!(strangers.count(), self.strangers(), "the count of strangers");
    }
}

//! The table of peers: who may enter it, and the lines in which they wait for what all share.

use crate::audit::Tally;
use crate::connection::greeting::Proof;
use crate::driving::Socket;
use crate::error::{Fault, PeerError, Stale};
use crate::event::Event;
use crate::ids::PeerId;
use crate::out::requests::Out;
use crate::peer::life::Parting;
use crate::peer::scope::Profile;
use crate::peer::state::Peer;
use crate::shared::Shared;
use crate::tables::ProcTable;
use crate::wire::card::Card;
use crate::wire::hello::JOIN;
use crate::wire::name::Name;
use alloc::boxed::Box;

/// How much of `memory_limit` is reckoned for each peer that the application did not add.
const GUEST_COST: u64 = 16 << 10;
const FEWEST_GUESTS: u64 = 64;

#[derive(Debug, Default)]
pub(crate) struct Roster {
    /// Boxed, so that the room which the table keeps for growth is small.
    table: ProcTable<Box<Peer>>,
    pub(crate) accepts_any: bool,
    guests: usize,
}

impl Roster {
    #[inline]
    pub(crate) fn get(&self, id: PeerId) -> Result<&Peer, Stale> {
        self.table.get(id).map(Box::as_ref).ok_or(Stale)
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, id: PeerId) -> Result<&mut Peer, Stale> {
        self.table.get_mut(id).map(Box::as_mut).ok_or(Stale)
    }

    /// The owner of a connection or a timer, which outlives it.
    #[inline]
    pub(crate) fn owner(&mut self, id: PeerId) -> &mut Peer {
        self.get_mut(id).expect("a peer outlives what it owns")
    }

    pub(crate) fn find(&self, name: Name) -> Option<PeerId> {
        self.table.find(name)
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (PeerId, &Peer)> {
        self.table.iter().map(|(id, peer)| (id, peer.as_ref()))
    }

    pub(crate) fn add(&mut self, card: &Card, shared: &Shared) -> Result<PeerId, PeerError> {
        if shared.closing.is_some() {
            return Err(PeerError::Closed);
        }
        shared.local().check(card)?;
        let id =
            self.table.find_or_insert(card.name, |id| Peer::new(id, card, false, shared).into());
        self.guests -= usize::from(self.owner(id).profile().is_guest);
        self.owner(id).update(card, shared);
        Ok(id)
    }

    /// The peer that a connection with this proof may serve.
    pub(crate) fn admit(&mut self, proof: &Proof, shared: &Shared) -> Result<PeerId, Fault> {
        let card = &proof.card();
        match self.find(card.name) {
            _ if shared.is_backed_up() => Err(Fault::Busy),
            Some(id) if self.owner(id).profile().parting == Parting::Finished => Err(Fault::Gone),
            Some(id) => Ok(id),
            None if proof.is_for(JOIN) => Err(Fault::Duplicate),
            None if shared.closing.is_some() => Err(Fault::Gone),
            None if !self.accepts_any => Err(Fault::UnknownName),
            None if self.guests as u64
                >= (shared.config.memory_limit() / GUEST_COST).max(FEWEST_GUESTS) =>
            {
                Err(Fault::Busy)
            }
            None => {
                self.guests += 1;
                Ok(self
                    .table
                    .find_or_insert(card.name, |id| Peer::new(id, card, true, shared).into()))
            }
        }
    }

    /// Drops a peer whose sessions have ended.
    #[cold]
    pub(crate) fn forget(&mut self, id: PeerId, shared: &mut Shared, out: &mut Out) {
        let peer = self.table.remove(id).expect("it was just concluded");
        self.guests -= usize::from(peer.profile().is_guest);
        peer.forget(shared, out);
    }

    /// The next event. Taking messages returns their credit.
    #[inline(always)]
    pub(crate) fn next_event(&mut self, shared: &mut Shared, out: &mut Out) -> Option<Event> {
        let is_ready = match shared.cx.store.events.front() {
            Some(Event::Messages(_)) => false,
            Some(_) => true,
            None => !shared.can_wake_pool_waiters(),
        };
        if !is_ready {
            self.ready_event(shared, out);
        }
        shared.cx.store.events.pop_front()
    }

    /// Leaves at the front of the queue an event that the application may take, if there is any.
    #[inline(never)]
    fn ready_event(&mut self, shared: &mut Shared, out: &mut Out) {
        loop {
            match shared.cx.store.events.front() {
                Some(Event::Messages(batch)) => {
                    let (id, cost) = (batch.peer(), batch.cost());
                    if self.deliver(id, cost, shared, out) {
                        self.serve_budget(shared, out);
                        return self.restart_reading(shared, out);
                    }
                }
                None if shared.can_wake_pool_waiters() => self.wake_pool_waiters(shared, out),
                _ => return,
            }
        }
    }

    /// Returns false if the first batch was parked instead.
    #[inline(always)]
    fn deliver(&mut self, id: PeerId, cost: u64, shared: &mut Shared, out: &mut Out) -> bool {
        if let Ok(peer) = self.get_mut(id) {
            return peer.delivery(shared, out).deliver(cost);
        }
        shared.cx.budget.consume_orphan(cost);
        shared.cx.untaken -= cost;
        true
    }

    #[cold]
    fn wake_pool_waiters(&mut self, shared: &mut Shared, out: &mut Out) {
        while let Some(id) = shared.pool_waiters.pop_front() {
            self.get_mut(id)
                .into_iter()
                .for_each(|peer| peer.delivery(shared, out).take_turn_at_pool());
        }
    }

    #[inline]
    pub(crate) fn serve_budget(&mut self, shared: &mut Shared, out: &mut Out) {
        while let Some(&id) = shared.cx.budget.waiting.front()
            && self
                .get_mut(id)
                .ok()
                .is_none_or(|peer| peer.delivery(shared, out).take_turn_at_budget())
        {
            shared.cx.budget.waiting.pop_front();
        }
    }

    #[inline]
    fn restart_reading(&mut self, shared: &mut Shared, out: &mut Out) {
        if !shared.cx.dialect.has_answers && !shared.is_behind(2) {
            out.links.set_reading(Socket::Shared, true);
            while let Some(id) = shared.unread.pop() {
                self.get_mut(id)
                    .into_iter()
                    .for_each(|peer| peer.delivery(shared, out).take_turn_at_reading());
            }
        }
    }

    pub(crate) fn audit(&self, tally: &mut Tally, shared: &Shared) {
        self.iter().for_each(|(_, peer)| peer.audit(tally));
        let count = |test: fn(&Profile) -> bool| {
            self.iter().filter(|(_, peer)| test(peer.profile())).count()
        };
        assert_eq!(count(|profile| profile.is_guest), self.guests, "the count of guests");
        if let Some(closing) = &shared.closing {
            assert_eq!(
                count(|profile| profile.parting != Parting::Finished),
                closing.unfinished,
                "unfinished peers"
            );
        }
    }
}

//! All that a node knows besides its transport. It makes no system call, so real sockets and the
//! simulator run the same code.

pub(crate) mod bond;
pub(crate) mod frame;
pub(crate) mod inbox;
pub(crate) mod life;
pub(crate) mod lives;
pub(crate) mod membership;
mod outlet;
pub(crate) mod own_regions;
mod pipe;
pub(crate) mod timers;
pub(crate) mod transfers;
mod window;

use crate::error::Error;
use crate::join::Rendezvous;
use crate::sys::receive_buffer;
use bond::{Bond, Stall};
use bytes::Bytes;
use frame::Frame;
use inbox::{Arrival, Fetch, Inbox, Item};
use life::{Answer, Intake};
use lives::Lives;
use membership::{Change, Membership};
use own_regions::OwnRegions;
use sctp_btl_proto::{
    Batch, Cause, Event, Fault, Name, OpError, PeerChange, PeerId, Remote, Rights, Span, Time,
    Transport,
};
use std::sync::Arc;
use timers::Timers;
use transfers::{Client, Finished, Outcome, Transfers, Work};
use window::{Budget, OVERHEAD};

/// A smaller body is copied, so that it does not pin the buffer that it was read into.
const SMALLEST_SHARED: usize = 4 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Open,
    /// Posted frames, such as a stream's end, leave first, until this time.
    Draining(Time),
    Closing,
    Closed,
}

#[derive(Debug)]
pub(crate) struct State {
    /// A number that no other process, and no other life of this one, has.
    pub(crate) token: u64,
    pub(crate) lives: Lives,
    pub(crate) intake: Intake,
    pub(crate) transfers: Transfers,
    pub(crate) own_regions: OwnRegions,
    pub(crate) membership: Membership,
    pub(crate) timers: Timers,
    pub(crate) rendezvous: Option<Rendezvous>,
    pub(crate) accepts_any: bool,
    pub(crate) phase: Phase,
    /// The rendezvous has an outcome, or the node has closed.
    pub(crate) news: event_listener::Event,
}

impl State {
    pub(crate) fn new(transport: &mut Transport, token: u64) -> State {
        transport.bind_to_incarnations(true);
        let config = transport.config();
        let (inbox, budget) = (Inbox::new(config), Budget::new(config));
        State {
            lives: Lives::default(),
            token,
            intake: Intake { inbox, pipes: slab::Slab::new(), budget },
            transfers: Transfers::default(),
            own_regions: OwnRegions::default(),
            membership: Membership::default(),
            timers: Timers::default(),
            rendezvous: None,
            accepts_any: false,
            phase: Phase::Open,
            news: event_listener::Event::new(),
        }
    }

    /// The peer's present life, which begins now if it has none.
    pub(crate) fn bond(&mut self, transport: &Transport, name: Name) -> Result<Bond, Error> {
        if self.phase != Phase::Open {
            return Err(Error::Closed);
        }
        let id = Lives::id_of(transport, name)?;
        Ok(self.lives.find_or_begin(transport, id, name).bond.clone())
    }

    /// The next arrival that its sender has not withdrawn.
    pub(crate) fn take_arrival(&mut self) -> Result<Arrival, Stall> {
        while let Some(arrival) = self.intake.inbox.pop() {
            self.return_credit(&arrival.bond, arrival.charged);
            let Item::Call { key, .. } = arrival.item else { return Ok(arrival) };
            if self.lives.bound(&arrival.bond).is_ok_and(|life| life.is_serving(key)) {
                return Ok(arrival);
            }
        }
        match self.phase {
            Phase::Closed => Err(Error::Closed.into()),
            _ => Err(Stall::Until(self.intake.inbox.arrived.listen())),
        }
    }

    fn return_credit(&mut self, bond: &Bond, charged: u64) {
        match self.lives.bound(bond) {
            Ok(life) => life.take(charged),
            Err(_) => self.intake.inbox.orphaned -= charged + OVERHEAD,
        }
    }

    pub(crate) fn transfer(
        &mut self,
        transport: &mut Transport,
        bond: Bond,
        at: (Remote, Span),
        work: Work,
    ) -> Answer<Outcome> {
        let (caller, answer) = futures_channel::oneshot::channel();
        if !bond.is_own() {
            self.transfers.start(bond, at, work, Client::Caller(caller));
            return answer;
        }
        let found = self.own_regions.apply(transport, at, &work).map_err(OpError::Refused);
        let result = found.map(|value| Outcome { value, memory: None }).map_err(Error::from);
        match work {
            Work::Get(into) => {
                self.transfers.release(transport, into, (Client::Caller(caller), result));
            }
            _ => _ = caller.send(result),
        }
        answer
    }

    /// When [`tick`](Self::tick) next has something to do.
    pub(crate) fn deadline(&self) -> Option<Time> {
        let rendezvous = self.rendezvous.as_ref().and_then(Rendezvous::deadline);
        let draining = if let Phase::Draining(until) = self.phase { Some(until) } else { None };
        [self.timers.deadline(), rendezvous, draining].into_iter().flatten().min()
    }

    pub(crate) fn needs_ticks(&self) -> bool {
        self.rendezvous.is_some() || self.deadline().is_some()
    }

    /// Call it once the events are taken, and then [`advance`](Self::advance).
    pub(crate) fn tick(&mut self, transport: &mut Transport, now: Time) {
        self.timers.fire(now);
        if let Phase::Draining(until) = self.phase
            && until <= now
        {
            self.phase = Phase::Closing;
            transport.close(until);
        }
        if let Some(rendezvous) = &mut self.rendezvous {
            rendezvous.advance(transport, now);
            if rendezvous.has_outcome() {
                self.news.notify(usize::MAX);
            }
        }
    }

    /// Sends what is due. Call it only when the transport has no event left, or frames of a life
    /// that has ended could enter the next. It may cause more events.
    #[inline]
    pub(crate) fn advance(&mut self, transport: &mut Transport) {
        loop {
            while let Some(life) = self.lives.next_listed() {
                life.outlet.send_posted(transport);
                while let Some(frame) = life.outlet.looped.pop_front() {
                    let received = life.receive(transport, &mut self.intake, frame);
                    received.expect("this process keeps to its own windows");
                    life.outlet.send_posted(transport);
                }
            }
            if let Some(fetch) = self.intake.inbox.admit() {
                self.fetch(transport, fetch);
            } else if let Some(finished) = self.transfers.advance(transport) {
                self.finish(finished);
            } else {
                break;
            }
        }
        if let Phase::Draining(until) = self.phase
            && !self.lives.iter().any(|life| life.outlet.has_posted())
        {
            self.phase = Phase::Closing;
            transport.close(until);
        }
    }

    pub(crate) fn close(&mut self, deadline: Time) {
        self.rendezvous = None;
        self.news.notify(usize::MAX);
        match self.phase {
            Phase::Draining(until) => self.phase = Phase::Draining(until.min(deadline)),
            Phase::Open | Phase::Closing => self.phase = Phase::Draining(deadline),
            Phase::Closed => {}
        }
    }

    fn fetch(&mut self, transport: &mut Transport, fetch: Fetch) {
        if let Err(error) = fetch.bond.check() {
            return self.finish((Client::Inbox(fetch), Err(error)));
        }
        let buffer = Box::new(receive_buffer(fetch.offer.len as usize));
        let work = Work::Get(transport.register(buffer, Rights::NONE).0);
        let at = (fetch.offer.remote, Span::new(0, fetch.offer.len));
        self.transfers.start(fetch.bond.clone(), at, work, Client::Inbox(fetch));
    }

    fn finish(&mut self, (client, result): Finished) {
        let fetch = match client {
            Client::Caller(caller) => return drop(caller.send(result)),
            Client::Inbox(fetch) => fetch,
        };
        let Fetch { lane, key, subject, offer, .. } = fetch;
        self.intake.inbox.end_fetch(&fetch, result.is_ok());
        if let Ok(life) = self.lives.bound(&fetch.bond) {
            if result.is_ok() {
                life.outlet.post(Frame::Fetched(key));
            } else {
                life.stop_serving(key);
                life.outlet.post(Frame::Cancel(key));
            }
        }
        match result {
            Ok(outcome) => {
                let item =
                    Item::new(lane, key, subject, transfers::recover::<Vec<u8>>(outcome).into());
                let arrival = Arrival { bond: fetch.bond, item, charged: 0, fetched: offer.len };
                self.intake.inbox.push(arrival);
            }
            Err(_) => self.return_credit(&fetch.bond, 0),
        }
    }

    /// A send that fails needs no answer of its own, as the end of its life follows.
    #[inline]
    pub(crate) fn handle(&mut self, transport: &mut Transport, event: Event) {
        if let Some(rendezvous) = &mut self.rendezvous {
            rendezvous.observe(&event);
        }
        match event {
            Event::Messages(batch) => {
                if let Err(fault) = self.receive(transport, &batch) {
                    log::warn!("peer {} is removed: {fault}", batch.name());
                    self.remove(transport, batch.name(), Cause::Broken(fault));
                }
            }
            Event::Sent { lane, range, result: Ok(()), .. } => {
                let life = self.lives.find(lane.peer);
                life.into_iter().for_each(|life| life.acknowledge(lane.index, range.end));
            }
            Event::Done { op, result, .. } => self.transfers.done(op, result),
            Event::Released { region, memory, .. } => {
                self.transfers.released(region, memory).into_iter().for_each(|it| self.finish(it));
            }
            Event::Writable { peer, .. } => {
                self.transfers.unblock(peer);
                self.lives.find(peer).map(|life| life.outlet.room.notify(usize::MAX));
            }
            Event::Peer { peer, name, change, .. } => self.changed(transport, peer, name, change),
            Event::Closed => self.closed(transport),
            _ => {}
        }
    }

    fn receive(&mut self, transport: &mut Transport, batch: &Batch) -> Result<(), Fault> {
        let Some(life) = self.lives.find(batch.peer()) else { return Ok(()) };
        for message in batch.iter() {
            let mut body = message.data;
            let frame = Frame::decode(message.tag, &mut body);
            let frame = frame.map_err(|_| Fault::Malformed("a message that no node would send"))?;
            let Some(frame) = frame else { continue };
            let is_small = body.len() < SMALLEST_SHARED;
            let body = if is_small { Bytes::copy_from_slice(body) } else { batch.keep(body) };
            let received =
                life.receive(transport, &mut self.intake, (batch.lane().index, frame, body));
            received.map_err(|_| Fault::Malformed("more than the node has room for"))?;
        }
        Ok(())
    }

    fn changed(&mut self, transport: &mut Transport, id: PeerId, name: Name, change: PeerChange) {
        match change {
            PeerChange::Restarted => {
                self.end_life(transport, id, Error::Ended(name, Cause::Restarted));
            }
            PeerChange::Connected { .. } => {
                let life = self.lives.find_or_begin(transport, id, name);
                let goes_on = std::mem::replace(&mut life.has_connected, true);
                life.news.notify(usize::MAX);
                self.membership.connected(name, goes_on);
            }
            PeerChange::Lost(fault) => self.membership.lost(name, fault),
            PeerChange::Closed => {
                self.end_life(transport, id, Error::Ended(name, Cause::PeerClosed));
                self.membership.departed(name, &Change::Left);
            }
            PeerChange::Failed(failure) => {
                let failure = Arc::from(failure);
                self.end_life(transport, id, Error::Failed(Arc::clone(&failure)));
                self.membership.departed(name, &Change::Gone(failure));
            }
            _ => {}
        }
    }

    pub(crate) fn remove(&mut self, transport: &mut Transport, name: Name, cause: Cause) {
        if let Some(id) = transport.peer(name) {
            let _ = transport.remove_peer(id);
            self.end_life(transport, id, Error::Ended(name, cause));
            self.membership.departed(name, &Change::Left);
        }
    }

    fn end_life(&mut self, transport: &mut Transport, id: PeerId, error: Error) {
        if let Some(life) = self.lives.remove(id) {
            life.end(transport, &mut self.intake, error);
            self.transfers.unblock(id);
        }
    }

    pub(crate) fn closed(&mut self, transport: &mut Transport) {
        (self.phase, self.rendezvous) = (Phase::Closed, None);
        let ids: Vec<PeerId> = self.lives.iter().map(|life| life.bond.id).collect();
        ids.into_iter().for_each(|id| self.end_life(transport, id, Error::Closed));
        self.membership.close();
        self.intake.inbox.arrived.notify(usize::MAX);
        self.news.notify(usize::MAX);
    }
}

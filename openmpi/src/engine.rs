//! Hands Open MPI's operations to the transport, and turns its events into upcalls.

use crate::memory::Loan;
use crate::shim::{self, Token};
use sctp_btl_epoll::{
    Batch, Bytes, Card, Cause, Driver, Event, Lane, Name, OpError, OpId, PeerChange, PeerError,
    PeerId, RegionId, Remote, Rights, SendError, Span, Transport,
};
use std::collections::{HashMap, VecDeque};
use std::ffi::c_int;
use std::mem;
use std::ops::Range;
use std::time::Duration;

/// ob1 delivers in the order of sending, so a second lane would only make it copy and sort.
const LANE: u8 = 0;

/// An operation that Open MPI asked for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Work {
    Send { tag: u8, head: Loan, body: Loan },
    Put { at: (Remote, u64), from: Loan },
    Get { at: (Remote, u64), into: Loan },
    FetchAdd { at: (Remote, u64), value: u64 },
    CompareSwap { at: (Remote, u64), expected: u64, new: u64 },
}

/// How an operation that the transport took will end.
enum Taken {
    /// Once written: the program may then compute for as long as it likes.
    Copied(u64),
    /// Once acknowledged: until then the transport may need the bytes again.
    InPlace(u64),
    /// Once done, with the region that was made for it.
    OneSided(OpId, Option<RegionId>),
}

/// What to tell Open MPI once the engine is unlocked.
#[derive(Debug)]
pub(crate) enum Upcall {
    Deliver(Batch),
    Complete(Token, u64),
    Say(c_int, String),
}

#[derive(Debug)]
struct Peer {
    name: Name,
    /// What the transport had no room for, in order.
    backlog: VecDeque<(Work, Token)>,
    copied: VecDeque<(u64, Token)>,
    in_place: VecDeque<(u64, Token)>,
}

#[derive(Debug)]
pub(crate) struct Engine {
    pub(crate) driver: Driver,
    pub(crate) card: Vec<u8>,
    /// By `PeerId::index`. A peer that only dialled us has no entry.
    peers: Vec<Option<Peer>>,
    /// The peers that have `copied` sends.
    unwritten: Vec<PeerId>,
    one_sided: HashMap<OpId, (Token, Option<RegionId>)>,
    upcalls: VecDeque<Upcall>,
    /// Why the job must end.
    pub(crate) failure: Option<String>,
    told_of_fallback: bool,
}

impl Engine {
    pub(crate) fn new(driver: Driver) -> Engine {
        Engine {
            card: driver.card().to_bytes(),
            driver,
            peers: Vec::new(),
            unwritten: Vec::new(),
            one_sided: HashMap::new(),
            upcalls: VecDeque::new(),
            failure: None,
            told_of_fallback: false,
        }
    }

    pub(crate) fn add_peer(&mut self, card: &Card) -> Result<PeerId, PeerError> {
        let id = self.driver.transport().add_peer(card)?;
        self.peers.resize_with(self.peers.len().max(id.index() + 1), || None);
        self.peers[id.index()].get_or_insert_with(|| Peer {
            name: card.name(),
            backlog: VecDeque::new(),
            copied: VecDeque::new(),
            in_place: VecDeque::new(),
        });
        Ok(id)
    }

    fn peer(&mut self, id: PeerId) -> &mut Peer {
        self.peers[id.index()].as_mut().expect("operations go only to peers that were added")
    }

    /// True if it was a send that is complete already; its token is then dropped unused.
    pub(crate) fn submit(&mut self, id: PeerId, work: Work, token: Token) -> bool {
        let taken = if self.peer(id).backlog.is_empty() { self.offer(id, work) } else { None };
        self.flush();
        match taken {
            Some(Taken::Copied(number)) if number < self.written(id) => return true,
            Some(taken) => self.track(id, taken, token),
            None => self.peer(id).backlog.push_back((work, token)),
        }
        false
    }

    /// A send that can neither be taken back nor be completed later.
    pub(crate) fn send_now(&mut self, id: PeerId, tag: u8, parts: &[&[u8]; 2]) -> bool {
        let first_in_line = self.peer(id).backlog.is_empty();
        let (transport, lane) = (self.driver.transport(), id.lane(LANE));
        let sent = first_in_line
            && transport.is_clear(lane, parts[0].len() + parts[1].len())
            && transport.send(lane, tag, parts).is_ok();
        self.flush();
        sent
    }

    fn offer(&mut self, id: PeerId, work: Work) -> Option<Taken> {
        match start(self.driver.transport(), id, work) {
            Ok(taken) => return Some(taken),
            Err(SendError::WouldBlock) => {}
            Err(error) => self.fail(id, error),
        }
        None
    }

    fn track(&mut self, id: PeerId, taken: Taken, token: Token) {
        match taken {
            Taken::Copied(number) => {
                if self.peer(id).copied.is_empty() {
                    self.unwritten.push(id);
                }
                self.peer(id).copied.push_back((number, token));
            }
            Taken::InPlace(number) => self.peer(id).in_place.push_back((number, token)),
            Taken::OneSided(op, region) => _ = self.one_sided.insert(op, (token, region)),
        }
    }

    fn written(&mut self, id: PeerId) -> u64 {
        self.driver.transport().written(id.lane(LANE)).expect("peers are never removed")
    }

    fn fail(&mut self, id: PeerId, why: impl std::fmt::Display) {
        let name = self.peer(id).name;
        self.failure.get_or_insert_with(|| format!("peer {name}: {why}"));
    }

    fn flush(&mut self) {
        if let Err(error) = self.driver.flush() {
            self.failure = Some(format!("cannot write to the sockets: {error}"));
        }
    }

    /// Reads and writes without waiting, and gathers the upcalls.
    pub(crate) fn poll(&mut self) {
        if let Err(error) = self.driver.turn(Some(Duration::ZERO)) {
            self.failure = Some(format!("cannot poll the sockets: {error}"));
        }
        while let Some(event) = self.driver.poll_event() {
            self.handle(event);
        }
        let mut unwritten = mem::take(&mut self.unwritten);
        unwritten.retain(|&id| {
            let written = self.written(id);
            self.complete_below(id, written, |peer| &mut peer.copied)
        });
        self.unwritten = unwritten;
    }

    /// After the last, acknowledgements and credit leave: the program may not call for an hour.
    pub(crate) fn next_upcall(&mut self) -> Option<Upcall> {
        let next = self.upcalls.pop_front();
        if next.is_none() {
            self.flush();
        }
        next
    }

    /// Completes a queue's sends that are numbered below `end`. True if others remain.
    fn complete_below(
        &mut self,
        id: PeerId,
        end: u64,
        queue: fn(&mut Peer) -> &mut VecDeque<(u64, Token)>,
    ) -> bool {
        let Some(peer) = &mut self.peers[id.index()] else { return false };
        let queue = queue(peer);
        let count = queue.partition_point(|&(number, _)| number < end);
        self.upcalls.extend(queue.drain(..count).map(|(_, token)| Upcall::Complete(token, 0)));
        !queue.is_empty()
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Messages(batch) => self.upcalls.push_back(Upcall::Deliver(batch)),
            Event::Sent { lane, range, result, .. } => self.sent(lane, range, result),
            Event::Done { peer, op, result, .. } => self.done(peer, op, result),
            Event::Writable { peer, .. } => self.retry(peer),
            Event::Peer { name, change, .. } => self.peer_changed(name, change),
            Event::Path { address, state, .. } => {
                self.note(format!("the path to {address} is {state:?}"));
            }
            Event::Rejected { remote: Some(remote), fault, .. } => {
                self.note(format!("ended a connection from {remote}: {fault}"));
            }
            _ => {}
        }
    }

    fn sent(&mut self, lane: Lane, range: Range<u64>, result: Result<(), OpError>) {
        match result {
            // A peer that has finalized has received all that it meant to.
            Ok(())
            | Err(OpError::NotSent(Cause::PeerClosed) | OpError::Unknown(Cause::PeerClosed)) => {
                self.complete_below(lane.peer, range.end, |peer| &mut peer.in_place);
            }
            Err(error) => self.fail(lane.peer, format_args!("a send failed: {error}")),
        }
    }

    /// A failure ends the job, as osc/rdma would ignore it and go on with wrong data.
    fn done(&mut self, id: PeerId, op: OpId, result: Result<u64, OpError>) {
        let (token, region) = self.one_sided.remove(&op).expect("each operation ends once");
        if let Some(region) = region {
            self.deregister(region);
        }
        match result {
            Ok(value) => self.upcalls.push_back(Upcall::Complete(token, value)),
            Err(error) => self.fail(id, format_args!("a put, get or atomic failed: {error}")),
        }
    }

    pub(crate) fn deregister(&mut self, region: RegionId) {
        self.driver.transport().deregister(region).expect("each region is deregistered once");
    }

    fn retry(&mut self, id: PeerId) {
        while let Some(&(work, _)) = self.peer(id).backlog.front()
            && let Some(taken) = self.offer(id, work)
            && let Some((_, token)) = self.peer(id).backlog.pop_front()
        {
            self.track(id, taken, token);
        }
    }

    fn peer_changed(&mut self, name: Name, change: PeerChange) {
        match change {
            PeerChange::Connected { carrier, resumed, fallback, .. } => {
                let again = if resumed { " again" } else { "" };
                self.note(format!("peer {name} is connected{again} over {carrier}"));
                if fallback && !mem::replace(&mut self.told_of_fallback, true) {
                    let text =
                        format!("SCTP does not reach peer {name}, so TCP carries its traffic");
                    self.upcalls.push_back(Upcall::Say(shim::ALWAYS, text));
                }
            }
            PeerChange::Lost(fault) => self.note(format!("peer {name}: {fault}; dialling again")),
            PeerChange::Restarted => self.failure = Some(format!("peer {name} gave up on us")),
            // A spawned job may end while we compute, which leaves its goodbye unsaid. Whatever we
            // still had in flight fails by itself.
            PeerChange::Failed(failure)
                if name.job != self.driver.card().name().job && self.failure.is_none() =>
            {
                self.note(failure.to_string());
            }
            // It replaces the errors of single operations, as it lists the addresses tried.
            PeerChange::Failed(failure) => self.failure = Some(failure.to_string()),
            _ => {}
        }
    }

    fn note(&mut self, text: String) {
        self.upcalls.push_back(Upcall::Say(shim::VERBOSE, text));
    }
}

fn start(transport: &mut Transport, id: PeerId, work: Work) -> Result<Taken, SendError> {
    let span = |offset, loan: Loan| [Span::new(offset, loan.as_static().len() as u64)];
    let op = match work {
        Work::Send { tag, head, body } => {
            return send(transport, id.lane(LANE), tag, head.as_static(), body.as_static());
        }
        Work::Put { at: (remote, offset), from } => {
            transport.put(id, remote, &span(offset, from), &[Bytes::from_static(from.as_static())])
        }
        Work::Get { at: (remote, offset), into } => {
            let (region, _) = transport.register(Box::new(into), Rights::NONE);
            return transport
                .get(id, remote, &span(offset, into), region, &span(0, into))
                .map(|op| Taken::OneSided(op, Some(region)))
                .inspect_err(|_| _ = transport.deregister(region));
        }
        Work::FetchAdd { at: (remote, offset), value } => {
            transport.fetch_add(id, remote, offset, value)
        }
        Work::CompareSwap { at: (remote, offset), expected, new } => {
            transport.compare_swap(id, remote, offset, expected, new)
        }
    };
    op.map(|op| Taken::OneSided(op, None))
}

fn send(
    transport: &mut Transport,
    lane: Lane,
    tag: u8,
    head: &'static [u8],
    body: &'static [u8],
) -> Result<Taken, SendError> {
    if head.len() + body.len() <= transport.config().eager_limit() {
        return transport.send(lane, tag, &[head, body]).map(Taken::Copied);
    }
    // A packed fragment is all head.
    let (head, body) = if body.is_empty() { (body, head) } else { (head, body) };
    transport.send_bytes(lane, tag, head, &Bytes::from_static(body)).map(Taken::InPlace)
}

//! One life of a peer: its windows, and the calls, offers and streams that end with it.

use super::bond::{Bond, End, Stall};
use super::frame::{Frame, Key, LONGEST_HEAD, Offer, Subject};
use super::inbox::{Arrival, Fetch, Inbox, Item};
use super::outlet::{Body, Outlet};
use super::pipe::Pipe;
use super::window::{Budget, FIRST_INBOX, FIRST_STREAM, Overrun, ReceiveWindow, SendWindow};
use crate::error::Error;
use bytes::Bytes;
use event_listener::Event;
use futures_channel::oneshot;
use sctp_btl_proto::{Config, RegionId, Rights, SendError, Transport};
use slab::Slab;
use std::collections::{BTreeMap, BTreeSet};

/// A larger body is offered and fetched, so that its receiver can make room for it, or stop it.
const LARGEST_WHOLE: u64 = 1 << 20;

/// What all lives put their arrivals in.
#[derive(Debug)]
pub(crate) struct Intake {
    pub(crate) inbox: Inbox,
    pub(crate) pipes: Slab<Pipe>,
    pub(crate) budget: Budget,
}

#[derive(Debug)]
pub(crate) enum Reply {
    Whole(Bytes),
    Offered(Offer),
}

pub(crate) type Answer<T> = oneshot::Receiver<Result<T, Error>>;

/// How a body went.
#[derive(Debug)]
pub(crate) enum Sent {
    /// With this number on its lane.
    Whole(u64),
    /// The answer comes once it has been fetched.
    Offered(Answer<()>),
}

#[derive(Debug)]
struct Offered {
    region: RegionId,
    len: u64,
    fetched: oneshot::Sender<Result<(), Error>>,
}

#[derive(Debug)]
pub(crate) struct Life {
    pub(crate) bond: Bond,
    pub(crate) outlet: Outlet,
    pub(crate) has_connected: bool,
    /// It is listed for [`State::advance`](super::State::advance).
    pub(crate) is_listed: bool,
    /// The peer connected, acknowledged or cancelled something, or the life has ended.
    pub(crate) news: Event,
    pub(crate) acknowledged: Vec<u64>,
    sending: SendWindow,
    receiving: ReceiveWindow,
    last_key: Key,
    calls: BTreeMap<Key, oneshot::Sender<Result<Reply, Error>>>,
    /// The peer's calls that still want a reply.
    serving: BTreeSet<Key>,
    offers: BTreeMap<Key, Offered>,
    pipes: BTreeMap<Key, usize>,
}

impl Life {
    pub(crate) fn new(bond: Bond, config: &Config) -> Life {
        Life {
            outlet: Outlet::new(bond.id, config),
            has_connected: bond.is_own(),
            bond,
            is_listed: false,
            news: Event::new(),
            acknowledged: Vec::new(),
            sending: SendWindow::new(FIRST_INBOX),
            receiving: ReceiveWindow::new(FIRST_INBOX),
            last_key: 0,
            calls: BTreeMap::new(),
            serving: BTreeSet::new(),
            offers: BTreeMap::new(),
            pipes: BTreeMap::new(),
        }
    }

    pub(crate) fn new_key(&mut self) -> Key {
        self.last_key += 2;
        self.last_key
    }

    /// Sends or offers `body`. Only messages have a `lane` of their own.
    pub(crate) fn send(
        &mut self,
        transport: &mut Transport,
        lane: Option<u8>,
        (key, subject): (Key, Subject),
        body: &Bytes,
    ) -> Result<Sent, Stall> {
        let (len, limit) = (body.len() as u64, transport.config().max_message_size());
        if len > limit {
            return Err(Error::TooLarge { size: len, limit }.into());
        }
        // A reply was asked for, so it needs no room in the inbox.
        let is_reply = subject == Subject::Reply;
        let room = if is_reply { u64::MAX } else { self.room()? };
        let is_whole =
            len <= room.min(LARGEST_WHOLE).min(limit - LONGEST_HEAD as u64) || self.bond.is_own();
        let frame = Frame::Whole(key, subject);
        let lane = lane.unwrap_or(self.outlet.lane_for(frame));
        let whole = is_whole.then(|| self.outlet.send(transport, lane, frame, Body::Shared(body)));
        let (sent, charged) = match whole {
            // The head has put it over the peer's limit.
            None | Some(Err(Stall::Failed(Error::NotTaken(SendError::TooLarge { .. })))) => {
                (self.offer(transport, lane, (key, subject), body)?, 0)
            }
            Some(number) => (Sent::Whole(number?), len),
        };
        if !is_reply {
            self.sending.spend(charged);
        }
        Ok(sent)
    }

    fn room(&self) -> Result<u64, Stall> {
        match self.sending.is_open() {
            true => Ok(self.sending.size),
            false => Err(Stall::Until(self.outlet.room.listen())),
        }
    }

    fn offer(
        &mut self,
        transport: &mut Transport,
        lane: u8,
        (key, subject): (Key, Subject),
        body: &Bytes,
    ) -> Result<Sent, Stall> {
        let (region, remote) = transport.register(Box::new(body.clone()), Rights::READ);
        let len = body.len() as u64;
        let frame = Frame::Offer(key, subject, Offer { len, remote });
        let sent = self.outlet.send(transport, lane, frame, Body::Borrowed(&[]));
        sent.inspect_err(|_| _ = transport.deregister(region))?;
        let (fetched, answer) = oneshot::channel();
        self.offers.insert(key, Offered { region, len, fetched });
        Ok(Sent::Offered(answer))
    }

    /// Voids the key of an offered body, so that the peer's next get fails.
    pub(crate) fn end_offer(
        &mut self,
        transport: &mut Transport,
        key: Key,
        result: Result<(), Error>,
    ) {
        if let Some(Offered { region, fetched, .. }) = self.offers.remove(&key) {
            let _ = transport.deregister(region);
            let _ = fetched.send(result);
        }
    }

    pub(crate) fn await_reply(&mut self, key: Key) -> Answer<Reply> {
        let (reply, answer) = oneshot::channel();
        self.calls.insert(key, reply);
        answer
    }

    /// Gives up whatever of ours has this key, and tells the peer.
    pub(crate) fn withdraw(&mut self, transport: &mut Transport, key: Key, last_word: Frame) {
        self.end_offer(transport, key, Err(Error::Cancelled));
        self.calls.remove(&key);
        self.outlet.post(last_word);
    }

    pub(crate) fn is_serving(&self, key: Key) -> bool {
        self.serving.contains(&key)
    }

    /// Whether the call still wanted a reply.
    pub(crate) fn stop_serving(&mut self, key: Key) -> bool {
        self.serving.remove(&key)
    }

    /// Returns the index of the new pipe.
    pub(crate) fn open(
        &mut self,
        transport: &mut Transport,
        intake: &mut Intake,
    ) -> Result<usize, Stall> {
        self.room()?;
        let key = self.new_key();
        let frame = Frame::Open(key);
        self.outlet.send(transport, self.outlet.lane_for(frame), frame, Body::Borrowed(&[]))?;
        self.sending.spend(FIRST_STREAM);
        Ok(self.add_pipe(key, intake))
    }

    fn add_pipe(&mut self, key: Key, intake: &mut Intake) -> usize {
        let index = intake.pipes.insert(Pipe::new(self.bond.clone(), key));
        self.pipes.insert(key, index);
        index
    }

    pub(crate) fn forget_pipe(&mut self, key: Key) {
        self.pipes.remove(&key);
    }

    /// The application took an arrival that was charged for `len`.
    pub(crate) fn take(&mut self, len: u64) {
        self.receiving.take(len).into_iter().for_each(|it| self.outlet.post(Frame::Credit(it)));
    }

    pub(crate) fn acknowledge(&mut self, lane: u8, end: u64) {
        let lane = usize::from(lane);
        self.acknowledged.resize(self.acknowledged.len().max(lane + 1), 0);
        self.acknowledged[lane] = end;
        self.news.notify(usize::MAX);
    }

    /// It sends nothing itself, since a later event may say that this life is already over.
    /// A frame with an unknown key crossed the end of its call or stream.
    pub(crate) fn receive(
        &mut self,
        transport: &mut Transport,
        intake: &mut Intake,
        (lane, frame, body): (u8, Frame, Bytes),
    ) -> Result<(), Overrun> {
        if self.outlet.is_swamped() && !self.bond.is_own() {
            return Err(Overrun);
        }
        match frame {
            Frame::Whole(key, Subject::Reply) => self.answer(key, Ok(Reply::Whole(body))),
            Frame::Offer(key, Subject::Reply, offer) => self.answer(key, Ok(Reply::Offered(offer))),
            Frame::Unanswered(key) => self.answer(key, Err(Error::Unanswered)),
            Frame::Whole(key, subject) => {
                let charged = self.charge(intake, body.len() as u64)?;
                self.serving.extend((subject == Subject::Call).then_some(key));
                self.arrive(intake, Item::new(lane, key, subject, body), charged);
            }
            Frame::Offer(key, subject, offer) => {
                self.charge(intake, 0)?;
                let limit = transport.config().max_message_size();
                if offer.len > limit {
                    self.take(0);
                    self.outlet.post(Frame::TooLarge(key, limit));
                } else {
                    self.serving.extend((subject == Subject::Call).then_some(key));
                    intake.inbox.offer(Fetch {
                        bond: self.bond.clone(),
                        lane,
                        key,
                        subject,
                        offer,
                    });
                }
            }
            Frame::Fetched(key) => self.end_offer(transport, key, Ok(())),
            Frame::TooLarge(key, limit) => {
                let size = self.offers.get(&key).map_or(0, |offered| offered.len);
                self.end_offer(transport, key, Err(Error::TooLarge { size, limit }));
            }
            Frame::Cancel(key) => {
                self.end_offer(transport, key, Err(Error::Cancelled));
                self.serving.remove(&key);
                self.news.notify(usize::MAX);
            }
            Frame::Credit(credit) => {
                self.sending.refill(credit);
                self.outlet.room.notify(usize::MAX);
            }
            Frame::Open(key) if key % 2 == 0 || self.pipes.contains_key(&key) => {
                return Err(Overrun);
            }
            Frame::Open(key) => {
                let charged = self.charge(intake, FIRST_STREAM)?;
                let index = self.add_pipe(key, intake);
                self.arrive(intake, Item::Stream { index }, charged);
            }
            Frame::Data(key) => {
                return self.pipe(intake, key).map_or(Ok(()), |it| it.receive(body));
            }
            Frame::End(key) => self.pipe(intake, key).into_iter().for_each(Pipe::receive_end),
            Frame::Stop(key) => self.pipe(intake, key).into_iter().for_each(Pipe::receive_stop),
            Frame::StreamCredit(key, credit) => {
                self.pipe(intake, key).into_iter().for_each(|pipe| pipe.refill(credit));
            }
        }
        Ok(())
    }

    fn answer(&mut self, key: Key, reply: Result<Reply, Error>) {
        if let Some(call) = self.calls.remove(&key) {
            let _ = call.send(reply);
        }
    }

    fn pipe<'a>(&self, intake: &'a mut Intake, key: Key) -> Option<&'a mut Pipe> {
        self.pipes.get(&key).map(|&index| &mut intake.pipes[index])
    }

    fn charge(&mut self, intake: &mut Intake, len: u64) -> Result<u64, Overrun> {
        match self.bond.is_own() {
            true => self.receiving.overdraw(len),
            false if intake.inbox.is_overgrown() => return Err(Overrun),
            false => self.receiving.charge(len)?,
        }
        if !intake.inbox.is_crowded()
            && let Some(credit) = self.receiving.widen(&mut intake.budget)
        {
            self.outlet.post(Frame::Credit(credit));
        }
        Ok(len)
    }

    fn arrive(&self, intake: &mut Intake, item: Item, charged: u64) {
        intake.inbox.push(Arrival { bond: self.bond.clone(), item, charged, fetched: 0 });
    }

    /// Whoever awaits an answer learns of `error` from the bond, once its sender is dropped.
    pub(crate) fn end(mut self, transport: &mut Transport, intake: &mut Intake, error: Error) {
        self.bond.sever(End { error, acknowledged: self.acknowledged });
        self.offers.values().for_each(|offered| _ = transport.deregister(offered.region));
        self.pipes.values().for_each(|&index| intake.pipes[index].wake());
        self.receiving.release(&mut intake.budget);
        intake.inbox.orphaned += self.receiving.held();
        self.outlet.room.notify(usize::MAX);
        self.news.notify(usize::MAX);
    }
}

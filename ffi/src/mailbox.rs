//! Turns the transport's events into the caller's, and owns what those point to.

use crate::abi::codes::*;
use crate::abi::types::Event;
use crate::completions::{Completions, Receipt};
use crate::error::{c_text, outcome_code};
use crate::pointers::Output;
use crate::tokens::Tokens;
use sctp_btl_epoll::{self as proto, Batch, Lane, Name, OpError, PeerChange, Transport};
use std::collections::VecDeque;
use std::ffi::CString;
use std::fmt::Display;
use std::ops::Range;

#[derive(Debug)]
pub(crate) struct Mailbox {
    pub(crate) tokens: Tokens,
    pub(crate) completions: Completions,
    /// The sends that have ended, whose callbacks are due.
    pub(crate) releases: Vec<Receipt>,
    /// What the caller's array had no room for, which is part of one event of the transport.
    overflow: VecDeque<Event>,
    batches: Vec<Batch>,
    texts: Vec<CString>,
}

impl Mailbox {
    pub(crate) fn new() -> Mailbox {
        let (completions, releases, overflow, batches, texts) = Default::default();
        Mailbox { tokens: Tokens::new(), completions, releases, overflow, batches, texts }
    }

    #[inline]
    pub(crate) fn has_overflow(&self) -> bool {
        !self.overflow.is_empty()
    }

    pub(crate) fn take_overflow(&mut self, out: &mut Output<Event>) {
        while !out.is_full()
            && let Some(event) = self.overflow.pop_front()
        {
            out.push(event);
        }
    }

    /// Drops what earlier events pointed to. There must be no overflow.
    #[inline]
    pub(crate) fn reclaim(&mut self) {
        while self.batches.pop().is_some() {}
        if !self.texts.is_empty() {
            self.texts.clear();
        }
    }

    #[inline(always)]
    pub(crate) fn deliver(&mut self, batch: Batch, out: &mut Output<Event>) {
        let lane = batch.lane().index;
        let from = named(SCTP_BTL_EVENT_MESSAGE, self.tokens.peer(batch.peer()), batch.name());
        for message in batch.iter() {
            let (data, size) = (message.data.as_ptr().cast(), message.data.len());
            post(&mut self.overflow, Event { data, size, lane, tag: message.tag, ..from }, out);
        }
        self.batches.push(batch);
    }

    /// Any event but messages. Of the sends that it ends, `notes` were not the caller's.
    #[inline(never)]
    pub(crate) fn report(
        &mut self,
        event: proto::Event,
        notes: u64,
        to: &mut Transport,
        out: &mut Output<Event>,
    ) {
        let event = match event {
            proto::Event::Sent { lane, range, result, .. } => {
                return self.sent(lane, range, notes, result, out);
            }
            proto::Event::Done { peer, op, result, .. } => {
                let (cookie, destination) =
                    self.completions.operations.remove(&op).expect("each operation ends once");
                if let Some(region) = destination {
                    to.deregister(region).expect("only its get knows the region");
                }
                Event { cookie: cookie.0, ..self.done(self.tokens.peer(peer), result) }
            }
            proto::Event::Released { region, .. } => {
                let Some(cookie) = self.completions.regions.remove(&region) else { return };
                Event { cookie: cookie.0, ..Event::new(SCTP_BTL_EVENT_RELEASED, 0) }
            }
            proto::Event::Writable { peer, .. } => {
                Event::new(SCTP_BTL_EVENT_WRITABLE, self.tokens.peer(peer))
            }
            proto::Event::Peer { peer, name, change, .. } => {
                let peer = self.tokens.peer(peer);
                let Some(event) = self.change(change, |kind| named(kind, peer, name)) else {
                    return;
                };
                event
            }
            proto::Event::Rejected { remote: Some(remote), fault, .. } => {
                return log::info!("ended a connection from {remote}: {fault}");
            }
            proto::Event::Closed => Event::new(SCTP_BTL_EVENT_CLOSED, 0),
            _ => return,
        };
        post(&mut self.overflow, event, out);
    }

    /// Every callback that has not been made. The transport must be gone.
    pub(crate) fn into_receipts(self) -> impl Iterator<Item = Receipt> {
        self.releases.into_iter().chain(self.completions.into_receipts())
    }

    fn sent(
        &mut self,
        lane: Lane,
        range: Range<u64>,
        notes: u64,
        result: Result<(), OpError>,
        out: &mut Output<Event>,
    ) {
        let done = self.done(self.tokens.peer(lane.peer), result.map(|()| 1));
        let done = Event { lane: lane.index, value: 1, ..done };
        let mut without_cookie = range.end - range.start - notes;
        self.completions.end_sends(lane, range, |receipt| {
            without_cookie -= 1;
            post(&mut self.overflow, Event { cookie: receipt.cookie.0, ..done }, out);
            self.releases.extend(Some(receipt).filter(Receipt::has_release));
        });
        if result.is_err() && without_cookie > 0 {
            post(&mut self.overflow, Event { value: without_cookie, ..done }, out);
        }
    }

    fn done(&mut self, peer: u64, result: Result<u64, OpError>) -> Event {
        let done = Event::new(SCTP_BTL_EVENT_DONE, peer);
        match result {
            Ok(value) => Event { value, ..done },
            Err(error) => self.explain(Event { status: outcome_code(error), ..done }, error),
        }
    }

    fn change(&mut self, change: PeerChange, event: impl Fn(u32) -> Event) -> Option<Event> {
        Some(match change {
            PeerChange::Connected { resumed, .. } => {
                Event { value: resumed.into(), ..event(SCTP_BTL_EVENT_PEER_CONNECTED) }
            }
            PeerChange::Lost(fault) => self.explain(event(SCTP_BTL_EVENT_PEER_LOST), fault),
            PeerChange::Restarted => event(SCTP_BTL_EVENT_PEER_RESTARTED),
            PeerChange::Closed => event(SCTP_BTL_EVENT_PEER_CLOSED),
            PeerChange::Failed(why) => self.explain(event(SCTP_BTL_EVENT_PEER_FAILED), why),
            _ => return None,
        })
    }

    fn explain(&mut self, event: Event, why: impl Display) -> Event {
        self.texts.push(c_text(why));
        let text = &self.texts[self.texts.len() - 1];
        Event { data: text.as_ptr().cast(), size: text.count_bytes(), ..event }
    }
}

#[inline]
fn named(kind: u32, peer: u64, name: Name) -> Event {
    Event { job: name.job, rank: name.rank, ..Event::new(kind, peer) }
}

#[inline(always)]
fn post(overflow: &mut VecDeque<Event>, event: Event, out: &mut Output<Event>) {
    if out.is_full() { overflow.push_back(event) } else { out.push(event) }
}

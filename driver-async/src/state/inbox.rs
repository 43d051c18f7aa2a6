//! What has arrived and waits for `recv`.

use super::bond::Bond;
use super::frame::{Key, Offer, Subject};
use bytes::Bytes;
use event_listener::{Event, IntoNotification};
use sctp_btl_proto::{Config, PeerId};
use std::collections::{BTreeMap, VecDeque};

/// With less, a few restarts of peers could use up a small `memory_limit`.
const LEAST_FOR_ORPHANS: u64 = 64 << 20;

#[derive(Debug)]
pub(crate) enum Item {
    Message { lane: u8, tag: u8, data: Bytes },
    Call { key: Key, data: Bytes },
    Stream { index: usize },
}

impl Item {
    pub(crate) fn new(lane: u8, key: Key, subject: Subject, data: Bytes) -> Item {
        match subject {
            Subject::Message { tag } => Item::Message { lane, tag, data },
            _ => Item::Call { key, data },
        }
    }
}

#[derive(Debug)]
pub(crate) struct Arrival {
    pub(crate) bond: Bond,
    pub(crate) item: Item,
    /// The length that it was charged to its sender's window for.
    pub(crate) charged: u64,
    /// Its share of the room for fetched bodies.
    pub(crate) fetched: u64,
}

/// An offered message or request, from its offer until it has been fetched.
#[derive(Debug)]
pub(crate) struct Fetch {
    pub(crate) bond: Bond,
    pub(crate) lane: u8,
    pub(crate) key: Key,
    pub(crate) subject: Subject,
    pub(crate) offer: Offer,
}

#[derive(Debug)]
pub(crate) struct Inbox {
    arrivals: VecDeque<Arrival>,
    pub(crate) arrived: Event,
    offered: VecDeque<Fetch>,
    /// Bytes of bodies that are being fetched, or have been and are not taken.
    fetched: u64,
    /// The first of those, by peer.
    under_way: BTreeMap<PeerId, u64>,
    /// What lives that have ended left unread, as their windows counted it.
    pub(crate) orphaned: u64,
    share: u64,
}

impl Inbox {
    pub(crate) fn new(config: &Config) -> Inbox {
        let (arrivals, arrived, offered, under_way) = Default::default();
        let share = config.memory_limit() / 4;
        Inbox { arrivals, arrived, offered, under_way, fetched: 0, orphaned: 0, share }
    }

    pub(crate) fn push(&mut self, arrival: Arrival) {
        self.arrivals.push_back(arrival);
        self.arrived.notify(1.additional());
    }

    pub(crate) fn pop(&mut self) -> Option<Arrival> {
        let arrival = self.arrivals.pop_front()?;
        self.fetched -= arrival.fetched;
        Some(arrival)
    }

    /// Ended lives have left so much that no window grows, and senders wait for what is larger.
    pub(crate) fn is_crowded(&self) -> bool {
        self.orphaned > self.share / 4
    }

    /// It takes thousands of lives, each of which leaves its first window unread.
    pub(crate) fn is_overgrown(&self) -> bool {
        self.orphaned > (2 * self.share).max(LEAST_FOR_ORPHANS)
    }

    pub(crate) fn offer(&mut self, fetch: Fetch) {
        self.offered.push_back(fetch);
    }

    /// The next offer that there is room for. One is always let in, however large. The peer with
    /// the most under way may be frozen, so its bytes do not count against the others.
    pub(crate) fn admit(&mut self) -> Option<Fetch> {
        let fits = |fetch: &Fetch, held: u64| {
            held == 0
                || held.saturating_add(fetch.offer.len) <= self.share
                || fetch.bond.end().is_some()
        };
        let mut place = 0;
        if !fits(self.offered.front()?, self.fetched) {
            let (&busiest, &its_bytes) = self.under_way.iter().max_by_key(|&(_, &bytes)| bytes)?;
            place = self.offered.iter().position(|fetch| fetch.bond.id != busiest)?;
            if !fits(&self.offered[place], self.fetched - its_bytes) {
                return None;
            }
        }
        let fetch = self.offered.remove(place)?;
        self.fetched += fetch.offer.len;
        *self.under_way.entry(fetch.bond.id).or_default() += fetch.offer.len;
        Some(fetch)
    }

    /// An admitted offer has arrived, or will not after all.
    pub(crate) fn end_fetch(&mut self, Fetch { bond, offer, .. }: &Fetch, has_arrived: bool) {
        let bytes = self.under_way.entry(bond.id).or_default();
        *bytes -= offer.len;
        if *bytes == 0 {
            self.under_way.remove(&bond.id);
        }
        self.fetched -= if has_arrived { 0 } else { offer.len };
    }
}

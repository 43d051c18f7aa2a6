//! One transport behind its lock: polling it, and closing it.

use crate::abi::codes::{SCTP_BTL_ERR_BUSY, SCTP_BTL_ERR_SYSTEM};
use crate::abi::types::{Event, Peer};
use crate::beacon::Beacon;
use crate::completions::Receipt;
use crate::error::{Error, Result, outcome_code};
use crate::mailbox::Mailbox;
use crate::pointers::Output;
use sctp_btl_async::join::{Joined, Rendezvous, TAG};
use sctp_btl_async::progress::{Driven, Guard, Progress};
use sctp_btl_epoll::{self as proto, Driver, Epoll, Lane, Time, Transport};
use std::collections::VecDeque;
use std::os::fd::{AsFd, RawFd};
use std::time::Duration;
use std::{io, mem};

/// What a transport that has joined does so that a rank which restarts can join again.
#[derive(Debug)]
struct Membership {
    rendezvous: Rendezvous,
    /// What came while it joined.
    early: VecDeque<proto::Event>,
    /// How many of the sends that the last event ended were those of joining.
    notes: u64,
}

#[derive(Debug)]
pub(crate) struct Endpoint {
    pub(crate) driver: Driver,
    pub(crate) mailbox: Mailbox,
    membership: Option<Box<Membership>>,
    beacon: Option<Beacon>,
    /// Why a turn failed, until a poll says so.
    failure: Option<io::Error>,
    /// A poll has let go of the lock, to sleep or to make callbacks.
    is_polled: bool,
    is_woken: bool,
    /// A close is waiting for other threads' calls to return.
    is_dismissed: bool,
}

/// Events stay in the transport until a poll, so its credit bounds them.
impl Driven for Endpoint {
    type Readiness = Epoll;

    #[inline]
    fn driver(&mut self) -> &mut Driver {
        &mut self.driver
    }

    #[inline]
    fn turned(&mut self, result: io::Result<()>) {
        if let Err(error) = result {
            self.failure = Some(error);
        }
        self.signal();
    }
}

impl Endpoint {
    pub(crate) fn new(driver: Driver, joined: Option<Joined>) -> Endpoint {
        let membership = joined.map(|it| {
            Box::new(Membership { rendezvous: it.rendezvous, early: it.events.into(), notes: 0 })
        });
        let (beacon, failure, is_polled, is_woken, is_dismissed) = Default::default();
        let mailbox = Mailbox::new();
        Endpoint { driver, mailbox, membership, beacon, failure, is_polled, is_woken, is_dismissed }
    }

    #[inline]
    pub(crate) fn transport(&mut self) -> &mut Transport {
        self.driver.transport()
    }

    /// Where a message of the caller's goes.
    #[inline]
    pub(crate) fn lane(&self, peer: Peer, lane: u8, tag: u8) -> Result<Lane> {
        if tag == TAG && lane == 0 && self.membership.is_some() {
            return Err(Error::invalid("tag 255 on lane 0 is taken by joining"));
        }
        Ok(self.mailbox.tokens.peer_id(peer).lane(lane))
    }

    pub(crate) fn descriptor(&mut self) -> Result<RawFd> {
        let beacon = self.beacon.take().map_or_else(|| Beacon::new(self.driver.as_fd()), Ok)?;
        Ok(self.beacon.insert(beacon).descriptor())
    }

    /// Tells whoever watches the descriptor of any work that a call or a turn has left.
    #[inline]
    pub(crate) fn signal(&mut self) {
        if self.beacon.is_some() {
            self.set_beacon(Beacon::hasten);
        }
    }

    #[inline(never)]
    fn set_beacon(&mut self, set: fn(&mut Beacon, Time, Option<Duration>)) {
        let has_news = self.is_woken || self.failure.is_some() || self.mailbox.has_overflow();
        let rest = match has_news {
            true => Some(Duration::ZERO),
            false => self.driver.timeout().into_iter().chain(self.membership_rest()).min(),
        };
        if let Some(beacon) = &mut self.beacon {
            set(beacon, self.driver.now(), rest);
        }
    }

    fn membership_rest(&self) -> Option<Duration> {
        let Membership { rendezvous, early, .. } = self.membership.as_deref()?;
        let due = if early.is_empty() { rendezvous.deadline()? } else { Time::ZERO };
        Some(due.since(self.driver.now()))
    }

    #[inline(always)]
    fn collect(&mut self, out: &mut Output<Event>) {
        while !out.is_full()
            && let Some(event) = self.next_event()
        {
            match event {
                proto::Event::Messages(batch) => self.mailbox.deliver(batch, out),
                proto::Event::Sent { result: Ok(()), .. }
                    if !self.mailbox.completions.has_sends() => {}
                event => self.mailbox.report(event, self.notes(), self.driver.transport(), out),
            }
        }
    }

    #[inline(always)]
    fn next_event(&mut self) -> Option<proto::Event> {
        match &mut self.membership {
            None => self.driver.poll_event(),
            Some(membership) => membership.next_event(&mut self.driver),
        }
    }

    fn notes(&self) -> u64 {
        self.membership.as_ref().map_or(0, |membership| membership.notes)
    }

    /// Says goodbye, and makes the last callbacks. It fails if any operation does meanwhile.
    pub(crate) fn close(mut self, limit: Duration) -> Result {
        let closed = self.driver.close(limit);
        let mut first_failure = None;
        while let Some(event) = self.next_event() {
            match event {
                proto::Event::Sent { range, .. } if range.end - range.start == self.notes() => {}
                proto::Event::Sent { result: Err(error), .. }
                | proto::Event::Done { result: Err(error), .. } => {
                    first_failure.get_or_insert(error);
                }
                _ => {}
            }
        }
        self.abandon();
        closed?;
        first_failure.map_or(Ok(()), |error| {
            Err(Error::new(outcome_code(error), format_args!("an operation failed: {error}")))
        })
    }

    /// Drops the sockets, and makes the last callbacks.
    pub(crate) fn abandon(self) {
        drop(self.driver);
        self.mailbox.into_receipts().for_each(Receipt::release);
    }
}

impl Membership {
    fn next_event(&mut self, driver: &mut Driver) -> Option<proto::Event> {
        if let Some(event) = self.early.pop_front() {
            return Some(event);
        }
        let mut event = driver.poll_event();
        if let Some(event) = &event {
            self.notes = self.rendezvous.own_sends(event);
            self.rendezvous.observe(event);
        }
        // A send that has ended may have made room for the next of its own.
        let is_sent =
            matches!(event, Some(proto::Event::Sent { .. } | proto::Event::Writable { .. }));
        if is_sent || self.rendezvous.deadline().is_some_and(|due| due <= driver.now()) {
            let now = driver.now();
            self.rendezvous.advance(driver.transport(), now);
        }
        if let Some(proto::Event::Messages(batch)) = &mut event
            && batch.lane().index == 0
        {
            batch.retain_tags(|tag| tag != TAG);
        }
        event
    }
}

/// Ends the poll that waits, or else keeps the next from waiting.
pub(crate) fn wake(endpoint: &mut Guard<'_, Endpoint>) {
    endpoint.is_woken = true;
    endpoint.notify();
}

/// Keeps any poll from waiting, from now on.
pub(crate) fn dismiss(endpoint: &mut Guard<'_, Endpoint>) {
    endpoint.is_dismissed = true;
    wake(endpoint);
}

/// Fills `out`, waiting up to `limit` for the first event.
#[inline(always)]
pub(crate) fn poll(
    progress: &Progress<Endpoint>,
    out: &mut Output<Event>,
    limit: Option<Duration>,
) -> Result {
    let mut guard = progress.lock();
    let endpoint = &mut *guard;
    if endpoint.is_polled {
        return Err(Error::new(SCTP_BTL_ERR_BUSY, "another poll of this transport is under way"));
    }
    if endpoint.mailbox.has_overflow() {
        // Nothing new is taken meanwhile, so that what these point to can go after the last.
        endpoint.mailbox.take_overflow(out);
        let flushed = endpoint.driver.flush();
        endpoint.turned(flushed);
    } else if limit == Some(Duration::ZERO) {
        endpoint.mailbox.reclaim();
        guard.turn();
        guard.collect(out);
    } else {
        endpoint.mailbox.reclaim();
        guard = wait(guard, out, limit);
    }
    let endpoint = &mut *guard;
    let mut result = Ok(());
    if out.len() == 0 {
        endpoint.is_woken = endpoint.is_dismissed;
        if let Some(error) = endpoint.failure.take() {
            let why = format!("cannot poll the sockets: {error}");
            result = Err(Error::new(SCTP_BTL_ERR_SYSTEM, why));
            // The system's errors pass. Any other, such as the end of the thread, lasts.
            endpoint.failure = error.raw_os_error().is_none().then_some(error);
        }
    }
    if endpoint.beacon.is_some() {
        endpoint.set_beacon(Beacon::renew);
    }
    if !endpoint.mailbox.releases.is_empty() {
        release(progress, guard);
    }
    result
}

#[inline(never)]
fn wait<'a>(
    mut guard: Guard<'a, Endpoint>,
    out: &mut Output<Event>,
    limit: Option<Duration>,
) -> Guard<'a, Endpoint> {
    let end = limit.map(|limit| guard.driver.now() + limit);
    guard.is_polled = true;
    loop {
        let left = end.map(|end| end.since(guard.driver.now()));
        if guard.is_woken || guard.failure.is_some() || guard.transport().has_events() {
            guard.turn();
        } else {
            let rest = left.into_iter().chain(guard.membership_rest()).min();
            guard = guard.wait(rest);
        }
        guard.collect(out);
        let is_late = end.is_some_and(|end| end <= guard.driver.now());
        if out.len() > 0 || is_late || guard.is_woken || guard.failure.is_some() {
            guard.is_polled = false;
            return guard;
        }
    }
}

#[inline(never)]
fn release(progress: &Progress<Endpoint>, mut guard: Guard<'_, Endpoint>) {
    let mut due = mem::take(&mut guard.mailbox.releases);
    guard.is_polled = true;
    drop(guard);
    due.drain(..).for_each(Receipt::release);
    let mut guard = progress.lock();
    guard.is_polled = false;
    guard.mailbox.releases = due;
}

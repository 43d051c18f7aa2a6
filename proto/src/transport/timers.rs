//! Deadlines.

use super::Transport;
use super::carrier::Parting;
use crate::connection::EndpointId;
use crate::io::ConnId;
use crate::wire::control::Control;
use crate::{Fault, Time};
use alloc::collections::{BTreeSet, VecDeque};
use core::time::Duration;

/// How long an acknowledgement waits for traffic to ride on.
const ACK_DELAY: Duration = Duration::from_micros(200);
/// Bounds the list when a driver fires no timers.
const MOST_DELAYED_ACKS: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    Endpoint(EndpointId),
    Probe(ConnId),
}

#[derive(Debug, Default)]
pub(super) struct Timers {
    pub(super) set: BTreeSet<(Time, Timer)>,
    /// Connections by when they began to owe an acknowledgement; an entry counts only while it
    /// matches the connection's `unacked_since`.
    acks: VecDeque<(Time, ConnId)>,
}

impl Transport {
    /// When to report [`Input::Timeout`](crate::io::Input::Timeout), if ever.
    #[inline]
    pub fn poll_timeout(&self) -> Option<Time> {
        let deadlines = [
            self.timers.acks.front().map(|&(since, _)| since + ACK_DELAY),
            self.timers.set.first().map(|&(due, _)| due),
            self.lobby.deadline(),
            self.leases.deadline(),
            self.close_deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }

    pub(super) fn fire_timers(&mut self) {
        let now = self.now;
        self.send_acks_while(|since, _| since + ACK_DELAY <= now);
        while let Some(&(due, timer)) = self.timers.set.first().filter(|&&(due, _)| due <= now) {
            self.timers.set.remove(&(due, timer));
            match timer {
                Timer::Endpoint(id) => self.endpoint_timer_fired(id),
                Timer::Probe(conn) => self.lose(conn, Fault::TimedOut, Parting::Abort),
            }
        }
        for conn in self.lobby.expired(now) {
            self.expire(conn);
        }
        self.grant_leases();
        if self.close_deadline().is_some_and(|deadline| deadline <= now) {
            self.force_close();
        }
    }

    pub(super) fn set_timer(&mut self, id: EndpointId, after: Option<Duration>) {
        // Never now, or a timer that sets itself again would fire for ever.
        let due = after.map(|after| self.now + after.max(Duration::from_micros(1)));
        let due = due.filter(|&due| due > self.now);
        let Some(endpoint) = self.endpoint(id) else { return };
        if let Some(old) = core::mem::replace(&mut endpoint.timer, due) {
            self.timers.set.remove(&(old, Timer::Endpoint(id)));
        }
        self.timers.set.extend(due.map(|due| (due, Timer::Endpoint(id))));
    }

    #[inline]
    pub(super) fn owe_ack(&mut self, id: ConnId) {
        if let Some(conn) = self.conns.get_mut(id).filter(|conn| conn.unacked_since.is_none()) {
            conn.unacked_since = Some(self.now);
            self.timers.acks.push_back((self.now, id));
            self.send_acks_while(|_, waiting| waiting > MOST_DELAYED_ACKS);
        }
    }

    /// Makes the oldest delayed acknowledgements due for as long as `is_due`, given since when
    /// one has waited and how many do. Entries that no longer count go too.
    #[inline]
    pub(super) fn send_acks_while(&mut self, is_due: impl Fn(Time, usize) -> bool) {
        while let Some(&(since, id)) = self.timers.acks.front() {
            if let Some(conn) =
                self.conns.get_mut(id).filter(|conn| conn.unacked_since == Some(since))
            {
                if !is_due(since, self.timers.acks.len()) {
                    return;
                }
                (conn.ack_due, conn.unacked_since) = (true, None);
                self.conns.schedule(id);
            }
            self.timers.acks.pop_front();
        }
    }

    pub(super) fn grant_leases(&mut self) {
        let term = self.config.path_timeout() / 3;
        while let Some((id, size)) = self.leases.grant(self.now, term) {
            if let Some(conn) = self.conns.get_mut(id) {
                conn.wants_waiting -= 1;
                Control::Grant(size).append_to(&mut conn.outbox);
                self.conns.schedule(id);
            }
        }
    }
}

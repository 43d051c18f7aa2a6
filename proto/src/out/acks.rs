//! Acknowledgements that wait for traffic to ride on.

use crate::ids::ConnId;
use crate::out::links::{Debt, Links};
use crate::time::Time;
use alloc::collections::VecDeque;
use core::time::Duration;

const ACK_DELAY: Duration = Duration::from_micros(200);
/// Bounds the line when a driver fires no timers.
const MOST_DELAYED: usize = 4096;

#[derive(Debug, Default)]
pub(crate) struct DelayedAcks {
    /// Oldest first. An entry counts only while it matches the connection's debt.
    line: VecDeque<(Time, ConnId)>,
}

impl DelayedAcks {
    #[inline(always)]
    pub(crate) fn owe(&mut self, id: ConnId, now: Time, links: &mut Links) {
        if let debt @ Debt::None = &mut links[id].debt {
            *debt = Debt::Since(now);
            self.line.push_back((now, id));
            if self.line.len() > MOST_DELAYED {
                self.hasten_while(links, |_, waiting| waiting > MOST_DELAYED);
            }
        }
    }

    #[inline(always)]
    pub(crate) fn clear(&mut self, id: ConnId, links: &mut Links) {
        match core::mem::replace(&mut links[id].debt, Debt::None) {
            Debt::None => {}
            Debt::Since(since) if self.line.len() == 1 && self.line[0] == (since, id) => {
                self.line.clear()
            }
            _ => self.hasten_while(links, |_, _| false),
        }
    }

    #[inline]
    pub(crate) fn deadline(&self) -> Option<Time> {
        self.line.front().map(|&(since, _)| since + ACK_DELAY)
    }

    pub(crate) fn hasten_overdue(&mut self, now: Time, links: &mut Links) {
        self.hasten_while(links, |since, _| since + ACK_DELAY <= now);
    }

    #[inline]
    pub(crate) fn hasten_all(&mut self, links: &mut Links) {
        if !self.line.is_empty() {
            self.hasten_while(links, |_, _| true);
        }
    }

    /// `is_due` is given since when the oldest has waited, and how many do.
    #[inline(never)]
    fn hasten_while(&mut self, links: &mut Links, is_due: impl Fn(Time, usize) -> bool) {
        while let Some(&(since, id)) = self.line.front() {
            if links.get(id).is_some_and(|entry| entry.debt == Debt::Since(since)) {
                if !is_due(since, self.line.len()) {
                    return;
                }
                links.hasten(id);
            }
            self.line.pop_front();
        }
    }

    pub(crate) fn audit(&self, links: &Links) {
        for (id, debt) in links.debts() {
            if let Debt::Since(since) = debt {
                assert!(self.line.contains(&(since, id)), "an acknowledgement has no timer");
            }
        }
    }
}

//! Acknowledgements that wait for traffic to ride on.

use crate::ids::ConnId;
use crate::out::links::Links;
use crate::time::Time;
use alloc::collections::VecDeque;
use core::time::Duration;
use slotmap::{DefaultKey, SecondaryMap};

const ACK_DELAY: Duration = Duration::from_micros(200);
/// Bounds the line when a driver fires no timers.
const MOST_DELAYED: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Debt {
    Since(Time),
    Due,
}

#[derive(Debug, Default)]
pub(crate) struct DelayedAcks {
    debts: SecondaryMap<DefaultKey, Debt>,
    /// Oldest first. An entry counts only while it matches the connection's debt.
    line: VecDeque<(Time, ConnId)>,
}

impl DelayedAcks {
    #[inline]
    pub(crate) fn owe(&mut self, id: ConnId, now: Time, links: &mut Links) {
        if !self.debts.contains_key(id.0) {
            self.debts.insert(id.0, Debt::Since(now));
            self.line.push_back((now, id));
            if self.line.len() > MOST_DELAYED {
                self.hasten_while(links, |_, waiting| waiting > MOST_DELAYED);
            }
        }
    }

    pub(crate) fn hasten(&mut self, id: ConnId, links: &mut Links) {
        self.debts.insert(id.0, Debt::Due);
        links.schedule(id);
    }

    #[inline]
    pub(crate) fn is_due(&self, id: ConnId) -> bool {
        self.debts.get(id.0) == Some(&Debt::Due)
    }

    #[inline]
    pub(crate) fn clear(&mut self, id: ConnId, links: &mut Links) {
        if self.debts.remove(id.0).is_some() {
            self.hasten_while(links, |_, _| false);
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
        self.hasten_while(links, |_, _| true);
    }

    /// `is_due` is given since when the oldest has waited, and how many do.
    #[inline]
    fn hasten_while(&mut self, links: &mut Links, is_due: impl Fn(Time, usize) -> bool) {
        while let Some(&(since, id)) = self.line.front() {
            if self.debts.get(id.0) == Some(&Debt::Since(since)) {
                if !is_due(since, self.line.len()) {
                    return;
                }
                self.hasten(id, links);
            }
            self.line.pop_front();
        }
    }

    pub(crate) fn audit(&self, links: &Links) {
        for (key, &debt) in &self.debts {
            let id = ConnId(key);
            assert!(links.get(id).is_some(), "a closed connection owes an acknowledgement");
            if let Debt::Since(since) = debt {
                assert!(self.line.contains(&(since, id)), "an acknowledgement has no timer");
            }
        }
    }
}

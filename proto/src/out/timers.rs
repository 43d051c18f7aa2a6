//! One timer for each peer and each probe.

use crate::ids::{ConnId, PeerId};
use crate::time::Time;
use alloc::collections::BTreeSet;
use core::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    Peer(PeerId),
    Probe(ConnId),
}

#[derive(Debug, Default)]
pub(crate) struct Timers(BTreeSet<(Time, Timer)>);

impl Timers {
    /// `alarm` is the owner's record of its timer.
    pub(crate) fn set(
        &mut self,
        timer: Timer,
        alarm: &mut Option<Time>,
        due: Option<Time>,
        now: Time,
    ) {
        // Never now, or a timer that sets itself again would fire for ever.
        let due = due.map(|due| due.max(now + Duration::from_nanos(1))).filter(|&due| due > now);
        if *alarm != due {
            if let Some(old) = core::mem::replace(alarm, due) {
                self.0.remove(&(old, timer));
            }
            self.0.extend(due.map(|due| (due, timer)));
        }
    }

    #[inline]
    pub(crate) fn deadline(&self) -> Option<Time> {
        self.0.first().map(|&(due, _)| due)
    }

    /// It stays until its owner sets it again.
    pub(crate) fn overdue(&self, now: Time) -> Option<Timer> {
        self.0.first().filter(|&&(due, _)| due <= now).map(|&(_, timer)| timer)
    }

    pub(crate) fn audit(&self, alarms: impl Iterator<Item = (Time, Timer)>) {
        assert_eq!(self.0, alarms.collect(), "the timers differ from what their owners set");
    }
}

//! The application's sleeps, on the transport's clock.

use sctp_btl_proto::Time;
use std::collections::BTreeMap;
use std::task::Waker;

/// When it is due, and a number that sets it apart.
pub(crate) type Timer = (Time, u64);

#[derive(Debug, Default)]
pub(crate) struct Timers {
    pending: BTreeMap<Timer, Waker>,
    count: u64,
}

impl Timers {
    pub(crate) fn add(&mut self, due: Time, waker: &Waker) -> Timer {
        self.count += 1;
        self.pending.insert((due, self.count), waker.clone());
        (due, self.count)
    }

    /// False if it has fired.
    pub(crate) fn renew(&mut self, timer: Timer, waker: &Waker) -> bool {
        self.pending.get_mut(&timer).map(|known| known.clone_from(waker)).is_some()
    }

    pub(crate) fn remove(&mut self, timer: Timer) {
        self.pending.remove(&timer);
    }

    pub(crate) fn deadline(&self) -> Option<Time> {
        self.pending.first_key_value().map(|((due, _), _)| *due)
    }

    pub(crate) fn fire(&mut self, now: Time) {
        while let Some(first) = self.pending.first_entry().filter(|first| first.key().0 <= now) {
            first.remove().wake();
        }
    }
}

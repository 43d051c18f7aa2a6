//! Progress, not a handshake, ends an outage: how long a session has gone without any.

use crate::session::lanes::Lanes;
use crate::time::Time;
use core::time::Duration;

#[derive(Debug, Default)]
pub(crate) struct Stall {
    /// What `Lanes::progress` was at the last loss, and when that was.
    progress: u64,
    last_loss: Time,
    /// The part of `peer_timeout` that has passed since bytes last got through.
    pub(crate) spent: Duration,
}

impl Stall {
    /// A path was lost, after failing to carry data for `wasted`. Returns whether the one before
    /// was lost with no progress since.
    pub(crate) fn note_loss(
        &mut self,
        wasted: Duration,
        lanes: &Lanes,
        is_awaiting: bool,
        now: Time,
    ) -> bool {
        let is_repeat = core::mem::replace(&mut self.progress, lanes.progress()) == self.progress
            && is_awaiting
            && !self.spent.is_zero();
        // Paths that fail side by side waste the same time.
        let apart = now.since(core::mem::replace(&mut self.last_loss, now));
        self.spent = if is_repeat {
            self.spent + wasted.min(apart)
        } else if wasted.is_zero() {
            wasted
        } else {
            wasted.min(apart).max(Duration::from_nanos(1))
        };
        is_repeat
    }
}

//! What the kernel does not tell of an SCTP association.

use sctp_btl_proto::io::Link;
use sctp_btl_proto::{Config, Time, Wire};
use std::collections::HashSet;
use std::time::Duration;

pub(super) struct Watchdog {
    /// Links that are in the middle of a record, and when to give each up. A peer that restarts
    /// there wedges its association: the kernel holds back all that follows, even the restart.
    unfinished: Vec<(Link, Time)>,
    patience: Duration,
    /// Links whose last news of a path was bad, which tells a time-out from a bare abort.
    silent: HashSet<Link>,
    /// Links that are up on the shared socket.
    shared: HashSet<Link>,
}

impl Watchdog {
    pub(super) fn new(config: &Config) -> Watchdog {
        let patience = match config.wire() {
            Wire::Classic => config.peer_timeout(),
            _ => config.path_timeout() * 3,
        };
        Watchdog {
            unfinished: Vec::new(),
            patience,
            silent: HashSet::new(),
            shared: HashSet::new(),
        }
    }

    pub(super) fn shared_count(&self) -> usize {
        self.shared.len()
    }

    #[inline]
    pub(super) fn deadline(&self) -> Option<Time> {
        self.unfinished.first().map(|&(_, deadline)| deadline)
    }

    /// Notes a piece of a record. Appending keeps the list in order of deadline.
    #[inline]
    pub(super) fn heard(&mut self, link: Link, ends_record: bool, now: Time) {
        self.unfinished.retain(|&(other, _)| other != link);
        if !ends_record {
            self.unfinished.push((link, now + self.patience));
        }
    }

    pub(super) fn came_up(&mut self, link: Link) {
        self.shared.insert(link);
    }

    pub(super) fn set_silent(&mut self, link: Link, is_silent: bool) {
        if is_silent {
            self.silent.insert(link);
        } else {
            self.silent.remove(&link);
        }
    }

    pub(super) fn rename(&mut self, old: Link, new: Link) {
        self.silent.remove(&old);
        self.shared.remove(&old);
        self.unfinished.iter_mut().filter(|(link, _)| *link == old).for_each(|it| it.0 = new);
    }

    /// Returns whether the link had fallen silent.
    pub(super) fn forget(&mut self, link: Link) -> bool {
        self.unfinished.retain(|&(other, _)| other != link);
        self.shared.remove(&link);
        self.silent.remove(&link)
    }

    pub(super) fn overdue(&self, now: Time) -> Option<Link> {
        self.unfinished.first().filter(|&&(_, deadline)| deadline <= now).map(|&(link, _)| link)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use sctp_btl_proto::io::{AssocId, ConnId};

    #[test]
    fn only_a_record_that_stops_halfway_becomes_overdue_even_after_a_peel_off() {
        let at = |seconds| Time::ZERO + Duration::from_secs(seconds);
        let [moving, finished, stuck] = [3, 4, 5].map(|id| Link::Shared(AssocId(id)));
        let peeled = Link::Own(ConnId::from_bits(1 << 32 | 1));
        let mut watchdog = Watchdog::new(&Config::default());
        [moving, finished, stuck].into_iter().for_each(|link| watchdog.heard(link, false, at(0)));
        watchdog.heard(moving, false, at(3));
        watchdog.heard(finished, true, at(3));
        watchdog.rename(stuck, peeled);
        assert_eq!((watchdog.overdue(at(4)), watchdog.overdue(at(5))), (None, Some(peeled)));
        watchdog.forget(peeled);
        assert_eq!((watchdog.overdue(at(5)), watchdog.overdue(at(8))), (None, Some(moving)));
    }
}

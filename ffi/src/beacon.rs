//! One descriptor that is readable whenever a poll has work: traffic, events, output or a timer.

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use sctp_btl_epoll::Time;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::time::Duration;

#[derive(Debug)]
pub(crate) struct Beacon {
    both: OwnedFd,
    timer: OwnedFd,
    /// When the timer makes it readable, or did.
    due: Option<Time>,
}

impl Beacon {
    pub(crate) fn new(sockets: BorrowedFd<'_>) -> io::Result<Beacon> {
        let both = epoll::create(CreateFlags::CLOEXEC)?;
        let timer = time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        for source in [sockets, timer.as_fd()] {
            epoll::add(&both, source, EventData::new_u64(0), EventFlags::IN)?;
        }
        Ok(Beacon { both, timer, due: None })
    }

    pub(crate) fn descriptor(&self) -> RawFd {
        self.both.as_raw_fd()
    }

    /// Makes it readable within `rest`.
    pub(crate) fn hasten(&mut self, now: Time, rest: Option<Duration>) {
        if rest.is_some_and(|rest| self.due.is_none_or(|due| now + rest < due)) {
            self.set(now, rest);
        }
    }

    /// After a poll. A timer that has fired is set afresh, which gives a watcher of edges its next.
    pub(crate) fn renew(&mut self, now: Time, rest: Option<Duration>) {
        match self.due {
            Some(due) if due <= now => self.set(now, rest),
            _ => self.hasten(now, rest),
        }
    }

    fn set(&mut self, now: Time, rest: Option<Duration>) {
        self.due = rest.map(|rest| now + rest);
        // Zero stops the timer.
        let wait = rest.map_or(Duration::ZERO, |rest| rest.max(Duration::from_nanos(1)));
        let it_value = wait.try_into().unwrap_or(Timespec { tv_sec: i64::MAX, tv_nsec: 0 });
        let setting = Itimerspec { it_interval: Timespec::default(), it_value };
        time::timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &setting)
            .expect("the timer is ours, and the time is in range");
    }
}

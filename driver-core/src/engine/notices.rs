//! The life of an SCTP association, as its notifications tell it.

use super::Engine;
use crate::notification::Notice;
use crate::readiness::Backend;
use crate::sockets::Role;
use crate::sys::sctp::{self, Heartbeat};
use crate::sys::transfer;
use crate::tuning::Timers;
use sctp_btl_proto::io::{AssocId, Input, Link, LinkInfo, PathState};
use sctp_btl_proto::{Carrier, Config, Fault, Time, Wire};
use socket2::Socket;
use std::collections::HashSet;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

/// What the kernel does not tell of an association.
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

    fn overdue(&self, now: Time) -> Option<Link> {
        self.unfinished.first().filter(|&&(_, deadline)| deadline <= now).map(|&(link, _)| link)
    }
}

impl<R: Backend> Engine<R> {
    pub(super) fn take_notice(&mut self, link: Link, notice: Notice) {
        let input = match notice {
            // The dial or the accept has reported it.
            Notice::Up { .. } if matches!(link, Link::Own(_)) => return,
            Notice::Up { streams } => {
                self.watchdog.shared.insert(link);
                Input::Up(link, self.describe(link, streams))
            }
            Notice::Restarted { streams } => {
                self.watchdog.heard(link, true, self.now);
                self.watchdog.silent.remove(&link);
                Input::Restarted(link, self.describe(link, streams))
            }
            Notice::Path(address, state) => {
                match state {
                    PathState::Up => self.watchdog.silent.remove(&link),
                    _ => self.watchdog.silent.insert(link),
                };
                Input::Path(link, address, state)
            }
            Notice::RecordCut => return self.give_up(link, Fault::Reset),
            Notice::Refused | Notice::Ended | Notice::Lost { .. } => {
                let fault = match (notice, self.watchdog.forget(link)) {
                    (Notice::Refused, _) => Fault::ConnectionRefused,
                    (Notice::Ended, _) => Fault::Ended,
                    (Notice::Lost { has_cause: false }, true) => Fault::TimedOut,
                    _ => Fault::Reset,
                };
                Input::Down(link, fault)
            }
        };
        self.report(input);
    }

    /// Gives up each association whose record has made no progress while we were reading.
    pub(super) fn end_wedged_links(&mut self) {
        while let Some(link) = self.watchdog.overdue(self.now) {
            let token = self.sockets.token(link.socket());
            let is_read = token.filter(|&token| self.sockets[token].interest().read);
            let is_drained = is_read.is_some_and(|token| self.read(token));
            if self.watchdog.overdue(self.now) != Some(link) {
                continue;
            }
            if is_drained {
                self.give_up(link, Fault::TimedOut);
            } else {
                self.watchdog.heard(link, token.is_none(), self.now);
            }
        }
    }

    pub(super) fn give_up(&mut self, link: Link, fault: Fault) {
        self.watchdog.forget(link);
        if let (Link::Shared(association), Some(socket)) =
            (link, self.sockets.socket(link.socket()))
        {
            let _ = transfer::abort(socket, association);
        }
        self.report(Input::Down(link, fault));
    }

    fn describe(&self, link: Link, streams: u16) -> LinkInfo {
        let association = if let Link::Shared(id) = link { id } else { sctp::ONLY };
        let mut info = LinkInfo::new(Carrier::SctpOneToMany);
        if let Some(token) = self.sockets.token(link.socket())
            && let Role::Open(_, carrier) = self.sockets[token].role
        {
            info = self.establish_association(&self.sockets[token].socket, association, carrier);
        }
        info.streams = streams;
        info
    }

    /// Starts an association's heartbeats and describes it. If it has ended meanwhile, the
    /// notification of that is on its way, so errors only leave facts unknown.
    pub(super) fn establish_association(
        &self,
        socket: &Socket,
        association: AssocId,
        carrier: Carrier,
    ) -> LinkInfo {
        let mut info = LinkInfo::new(carrier);
        info.send_buffer = socket.send_buffer_size().unwrap_or(info.send_buffer);
        info.receive_buffer = socket.recv_buffer_size().unwrap_or(info.receive_buffer);
        let started = sctp::status(socket, association).and_then(|(streams, primary)| {
            (info.streams, info.remote) = (streams, primary);
            self.start_heartbeats(socket, association, carrier, primary)
        });
        if let Err(error) = started {
            log::debug!("cannot start the heartbeats of {association:?}: {error}");
        }
        info
    }

    fn start_heartbeats(
        &self,
        socket: &Socket,
        association: AssocId,
        carrier: Carrier,
        primary: Option<SocketAddr>,
    ) -> io::Result<()> {
        let interval = Timers::new(self.transport.config(), carrier).heartbeat(self.connections());
        let addresses = sctp::peer_addresses(socket, association)?;
        let twins = self.transport.host().twins(&addresses);
        for &address in addresses.iter().filter(|address| !twins.contains(address)) {
            let path = Some((association, address));
            sctp::set_heartbeat(socket, path, Heartbeat::EveryMs(interval))?;
            // Nothing can fail over to a path before it has answered one.
            if Some(address) != primary {
                sctp::set_heartbeat(socket, path, Heartbeat::Now)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use sctp_btl_proto::io::ConnId;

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

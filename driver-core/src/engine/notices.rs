//! The life of an SCTP association, as its notifications tell it.

use super::{Engine, association};
use crate::notification::Notice;
use crate::readiness::Backend;
use crate::sockets::Role;
use crate::sys::sctp::{self, Heartbeat};
use crate::sys::transfer;
use crate::tuning::Timers;
use sctp_btl_proto::io::{AssocId, Input, Link, LinkInfo, PathState};
use sctp_btl_proto::{Carrier, Fault};
use socket2::Socket;
use std::io;
use std::net::SocketAddr;

impl<R: Backend> Engine<R> {
    pub(super) fn take_notice(&mut self, link: Link, notice: Notice) {
        let input = match notice {
            // The dial or the accept has reported it.
            Notice::Up { .. } if matches!(link, Link::Own(_)) => return,
            Notice::Up { streams } => {
                self.watchdog.came_up(link);
                Input::Up(link, self.describe(link, streams))
            }
            Notice::Restarted { streams } => {
                self.watchdog.heard(link, true, self.now);
                self.watchdog.set_silent(link, false);
                Input::Restarted(link, self.describe(link, streams))
            }
            Notice::Path(address, state) => {
                self.watchdog.set_silent(link, state != PathState::Up);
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
        let association = association(link);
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

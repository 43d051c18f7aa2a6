//! The life of an SCTP association, as its notifications tell it.

use super::{Engine, association};
use crate::notification::Notification;
use crate::readiness::Backend;
use crate::sockets::Role;
use crate::sys::sctp::{self, Heartbeat};
use crate::tuning;
use sctp_btl_proto::Carrier;
use sctp_btl_proto::io::{AssocId, Input, Link, LinkInfo};
use socket2::Socket;
use std::io;
use std::net::SocketAddr;

impl<R: Backend> Engine<R> {
    pub(super) fn take_notification(&mut self, link: Link, notification: Notification) {
        self.report(match notification {
            // The dial or the accept has reported it.
            Notification::Up { .. } if matches!(link, Link::Own(_)) => return,
            Notification::Up { streams } => Input::Up(link, self.describe(link, streams)),
            Notification::Restarted { streams } => {
                Input::Restarted(link, self.describe(link, streams))
            }
            Notification::Path(address, state) => Input::Path(link, address, state),
            Notification::End(notice) => Input::Notice(link, notice),
        });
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
        let heartbeat = tuning::heartbeat(self.transport.config(), carrier, self.connections());
        let addresses = sctp::peer_addresses(socket, association)?;
        let twins = self.transport.host().twins(&addresses);
        for &address in addresses.iter().filter(|address| !twins.contains(address)) {
            let path = Some((association, address));
            sctp::set_heartbeat(socket, path, heartbeat)?;
            // Nothing can fail over to a path before it has answered one.
            if Some(address) != primary {
                sctp::set_heartbeat(socket, path, Heartbeat::Now)?;
            }
        }
        Ok(())
    }
}

//! The classic wire's handshake, which is an 8-byte name, and its stand-in for credit.

use super::Transport;
use super::carrier::Parting;
use crate::connection::{EndpointId, Role};
use crate::io::{Action, ConnId, Socket};
use crate::session::Source;
use crate::wire::WireLane;
use crate::wire::classic::NAME_LEN;
use crate::wire::hello::MAX_RAILS;
use crate::{Card, Carrier, Event, Fault, Name, PeerId};

impl Transport {
    pub(super) fn classic_name(&self) -> [u8; NAME_LEN] {
        self.me.card.name.to_bits().to_be_bytes()
    }

    /// A one-to-many dialler goes straight on; a one-to-one dialler awaits the other name.
    pub(super) fn introduce_classic(&mut self, id: ConnId) {
        let name = self.classic_name();
        let Some(conn) = self.conns.get_mut(id) else { return };
        conn.outbox.extend_from_slice(&name);
        match (conn.carrier, conn.endpoint()) {
            (Carrier::SctpOneToMany, Some(endpoint)) => self.become_ready(id, endpoint, false),
            _ => self.conns.schedule(id),
        }
    }

    pub(super) fn take_classic(
        &mut self,
        id: ConnId,
        mut input: &[u8],
        source: Source<'_>,
    ) -> Result<(), Fault> {
        if let Some(reader) =
            self.conns.get_mut(id).map(|conn| &mut conn.reader).filter(|r| !r.named)
        {
            let more;
            (more, input) = input.split_at(input.len().min(NAME_LEN - reader.body.len()));
            reader.body.extend_from_slice(more);
            let Ok(name) = reader.body[..].try_into() else { return Ok(()) };
            reader.named = true;
            self.take_name(id, Name::from_bits(u64::from_be_bytes(name)))?;
        }
        let Some(served) = self.served(id) else { return Ok(()) };
        let slot = served.session.slot(WireLane::user(0));
        served.session.receive(slot, input, source, served.party, served.cx)?;
        let socket = served.conn.link.socket();
        if self.is_behind(socket, 1) && !self.stopped.contains(&socket) {
            self.stopped.push(socket);
            self.conns.actions.push_back(Action::StopReading(socket));
        }
        Ok(())
    }

    fn take_name(&mut self, id: ConnId, name: Name) -> Result<(), Fault> {
        let Some(conn) = self.conns.get(id) else { return Ok(()) };
        let (carrier, remote, was_ready) = (conn.carrier, conn.remote, conn.is_ready());
        if let Role::Endpoint(endpoint) = conn.role {
            if self.peers.find(name) != Some(endpoint.peer) {
                return Err(Fault::WrongName(name));
            }
            if !was_ready {
                self.become_ready(id, endpoint, false);
            }
            return Ok(());
        }
        let admitted = if name == self.me.card.name {
            Err(Fault::WrongName(name))
        } else {
            self.admit(&Card::new(name, []))
        };
        let peer = match admitted {
            Ok(peer) => peer,
            Err(fault) => {
                self.part(id, Parting::Abort);
                self.inform(Event::Rejected { remote, name: Some(name), fault });
                return Ok(());
            }
        };
        let endpoint =
            EndpointId { peer, rail: self.rail_for_call(id, peer).ok_or(Fault::Duplicate)? };
        self.peers.get_mut(peer).ok_or(Fault::Gone)?.open_rail(endpoint.rail, &self.config);
        self.seat(id, endpoint);
        let ours = self.classic_name();
        match self.conns.get_mut(id) {
            Some(conn) if carrier == Carrier::SctpOneToMany => conn.owes_name = true,
            Some(conn) => conn.outbox.extend_from_slice(&ours),
            None => {}
        }
        self.become_ready(id, endpoint, false);
        Ok(())
    }

    /// The original's tie-break: a call is taken if we have no connection, or ours is not ready
    /// and the caller's name is lower. Beside a ready one it is taken only as a further rail, from
    /// another address or from a one-to-many caller, whose frames are on their way already.
    fn rail_for_call(&self, id: ConnId, peer: PeerId) -> Option<u8> {
        let (call, peer) = (self.conns.get(id)?, self.peers.get(peer)?);
        let conn_of = |rail: u8| self.conns.get(peer.endpoints.get(usize::from(rail))?.conn?);
        let committed = call.carrier == Carrier::SctpOneToMany;
        let Some(ours) = conn_of(0) else { return Some(0) };
        if !ours.is_ready() {
            return (committed || peer.party.name < self.me.card.name).then_some(0);
        }
        let elsewhere =
            ours.remote.map(|remote| remote.ip()) != call.remote.map(|remote| remote.ip());
        (1..MAX_RAILS).find(|&rail| conn_of(rail).is_none()).filter(|_| committed || elsewhere)
    }

    /// Whether messages that the application has not taken exceed `1 / divisor` of their limit.
    fn is_behind(&self, socket: Socket, divisor: u64) -> bool {
        let held_for_peer = || {
            let Socket::Own(id) = socket else { return None };
            Some(self.peers.get(self.conns.get(id)?.endpoint()?.peer)?.party.account.held)
        };
        self.cx.held > self.config.memory_limit() / 2 / divisor
            || held_for_peer().is_some_and(|held| held > self.config.window() / divisor)
    }

    #[inline]
    pub(super) fn restart_reading(&mut self) {
        for index in (0..self.stopped.len()).rev() {
            let socket = self.stopped[index];
            if matches!(socket, Socket::Own(id) if self.conns.get(id).is_none()) {
                self.stopped.remove(index);
            } else if !self.is_behind(socket, 2) {
                self.stopped.remove(index);
                self.conns.actions.push_back(Action::StartReading(socket));
            }
        }
    }
}

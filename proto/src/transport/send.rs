//! Messages go in.

use super::Transport;
use crate::connection::{EndpointId, Gate};
use crate::peers::Peer;
use crate::session::{Context, Payload, Session};
use crate::wire::WireLane;
use crate::{Buffer, Bytes, Header, Lane, PeerId, SendError, Stale};

/// With no more than this unacknowledged, any kernel's send buffer has room.
const LITTLE_IN_FLIGHT: u64 = 8 << 10;

impl Transport {
    /// Queues a copy of `parts`, joined into one message. Returns its number on the lane, which
    /// an [`Event::Sent`](crate::Event::Sent) will name.
    ///
    /// Nothing is written until the driver's next turn or flush, so that many messages can share
    /// a system call. On the classic wire each part starts an SCTP message.
    #[inline(always)]
    pub fn send(&mut self, to: Lane, tag: u8, parts: &[&[u8]]) -> Result<u64, SendError> {
        let payload = Payload { parts, in_place: None };
        self.pack(to, tag, payload).map_or_else(|| self.send_payload(to, tag, payload), Ok)
    }

    /// Queues `head` and `body` as one message. Above `eager_limit` the body is not copied, and
    /// the transport drops its handle on it before the message's [`Event::Sent`](crate::Event::Sent).
    #[inline]
    pub fn send_bytes(
        &mut self,
        to: Lane,
        tag: u8,
        head: &[u8],
        body: &Bytes,
    ) -> Result<u64, SendError> {
        if body.is_empty() || head.len() + body.len() <= self.config.eager_limit() {
            return self.send(to, tag, &[head, body]);
        }
        self.send_payload(to, tag, Payload { parts: &[head], in_place: Some(body) })
    }

    /// Borrows a zeroed buffer of `len` bytes, in which to pack a message for `peer`.
    pub fn buffer(&mut self, peer: PeerId, len: usize) -> Result<Buffer, SendError> {
        self.check_size(peer, len)?;
        if self.cx.store.send_pool.is_exhausted() {
            return Err(self.await_pool(peer));
        }
        Ok(self.cx.store.send_pool.lend(len))
    }

    /// Queues a borrowed buffer as one message, without a copy. An error hands it back.
    pub fn send_buffer(
        &mut self,
        to: Lane,
        tag: u8,
        buffer: Buffer,
    ) -> Result<u64, (SendError, Buffer)> {
        match self.reserve(to, buffer.len(), 0) {
            Ok(slot) => {
                Ok(self
                    .enqueue(to.peer, |session, cx| session.enqueue_buffer(slot, tag, buffer, cx)))
            }
            Err(error) => Err((error, buffer)),
        }
    }

    /// Every message of the lane with a lower number has reached the kernel, or has ended.
    pub fn written(&self, lane: Lane) -> Result<u64, Stale> {
        let session = &self.peers.get(lane.peer).ok_or(Stale)?.endpoints[0].session;
        let outbound =
            session.find(WireLane::user(lane.index)).map(|slot| &session.lanes[slot].outbound);
        Ok(outbound.map_or(0, |outbound| outbound.number_at(outbound.furthest)))
    }

    /// Whether a message of `len` bytes, sent now, would go to the kernel at the next flush: the
    /// peer is connected and has given credit, and little or nothing is ahead of it.
    pub fn is_clear(&self, lane: Lane, len: usize) -> bool {
        let Some(endpoint) = self.peers.get(lane.peer).map(|peer| &peer.endpoints[0]) else {
            return false;
        };
        let Some(conn) = endpoint.conn.and_then(|id| self.conns.get(id)) else { return false };
        let (session, cost) = (&endpoint.session, len.saturating_add(Header::LEN) as u64);
        let writable = conn.gate == Gate::Open && !(conn.is_shared() && self.conns.shared_is_full);
        let caught_up = session.lanes.iter().all(|lane| lane.outbound.written == lane.outbound.end);
        let allowed =
            || cost <= session.credit.available() && conn.flight.is_clear(cost, LITTLE_IN_FLIGHT);
        conn.is_ready() && writable && caught_up && (self.is_classic() || allowed())
    }

    /// The short way, for a copy that joins others in a buffer on a connection that is up. It
    /// changes nothing when it declines; `send_payload` then takes the message or says why not.
    #[inline(always)]
    fn pack(&mut self, to: Lane, tag: u8, payload: Payload<'_>) -> Option<u64> {
        let peer = self.peers.get_mut(to.peer)?;
        let is_allowed = self.closing.is_none()
            && !peer.leaving
            && usize::from(to.index) < self.config.lanes()
            && payload.len() as u64 <= self.config.max_message_size().min(peer.largest_message);
        let endpoint = &mut peer.endpoints[0];
        let conn = endpoint.conn.filter(|_| is_allowed)?;
        let number = endpoint.session.pack(to.index, tag, payload, &self.cx)?;
        peer.party.counters.messages_sent += 1;
        self.conns.schedule(conn);
        Some(number)
    }

    fn send_payload(&mut self, to: Lane, tag: u8, payload: Payload<'_>) -> Result<u64, SendError> {
        let slot = self.reserve(to, payload.len(), payload.copied().saturating_add(Header::LEN))?;
        Ok(self.enqueue(to.peer, |session, cx| session.enqueue(slot, tag, payload, cx)))
    }

    /// The peer, if it may be given new work.
    #[inline]
    pub(super) fn open_peer(&mut self, id: PeerId) -> Result<&mut Peer, SendError> {
        if self.closing.is_some() {
            return Err(SendError::Closed);
        }
        let peer = self.peers.get_mut(id).ok_or(SendError::Stale)?;
        if peer.leaving { Err(SendError::PeerClosing) } else { Ok(peer) }
    }

    #[inline]
    fn check_size(&mut self, peer: PeerId, len: usize) -> Result<(), SendError> {
        let (theirs, size) = (self.open_peer(peer)?.largest_message, len as u64);
        let mut limits = (self.config.max_message_size(), "btl_sctp_max_message_size");
        if self.is_classic() {
            limits = limits.min((self.config.max_send_size() as u64, "btl_sctp_max_send_size"));
        } else if theirs < limits.0 {
            limits = (theirs, "the peer's btl_sctp_max_message_size");
        }
        let (limit, parameter) = limits;
        if size > limit { Err(SendError::TooLarge { size, limit, parameter }) } else { Ok(()) }
    }

    /// The lane's slot, if it can take a message of `len` bytes that needs `copied` in the pool.
    #[inline]
    fn reserve(&mut self, to: Lane, len: usize, copied: usize) -> Result<usize, SendError> {
        self.check_size(to.peer, len)?;
        let lanes = if self.is_classic() { 1 } else { self.config.lanes() };
        if usize::from(to.index) >= lanes {
            return Err(SendError::NoSuchLane(to.index));
        }
        let peer = self.peers.get_mut(to.peer).ok_or(SendError::Stale)?;
        let session = &mut peer.endpoints[0].session;
        let slot = session.slot(WireLane::user(to.index));
        if !session.accepts(slot, &self.cx) {
            peer.party.blocked = true;
            return Err(SendError::WouldBlock);
        }
        let needs_buffer = || copied > 0 && !session.lanes[slot].outbound.has_room(copied);
        if self.cx.store.send_pool.is_exhausted() && needs_buffer() {
            return Err(self.await_pool(to.peer));
        }
        Ok(slot)
    }

    #[cold]
    fn await_pool(&mut self, id: PeerId) -> SendError {
        if self
            .peers
            .get_mut(id)
            .is_some_and(|peer| !core::mem::replace(&mut peer.awaits_pool, true))
        {
            self.pool_waiters.push(id);
        }
        SendError::WouldBlock
    }

    #[inline]
    fn enqueue(
        &mut self,
        id: PeerId,
        enqueue: impl FnOnce(&mut Session, &mut Context) -> u64,
    ) -> u64 {
        let peer = self.peers.get_mut(id).expect("the lane was just reserved");
        peer.party.counters.messages_sent += 1;
        let endpoint = &mut peer.endpoints[0];
        let number = enqueue(&mut endpoint.session, &mut self.cx);
        match endpoint.conn {
            Some(conn) => self.conns.schedule(conn),
            None => self.stir(EndpointId::first(id)),
        }
        number
    }

    /// The endpoint has new work, so it must write or dial.
    pub(super) fn stir(&mut self, id: EndpointId) {
        let Some(endpoint) = self.endpoint(id) else { return };
        if let Some(conn) = endpoint.conn {
            self.conns.schedule(conn);
        } else if !core::mem::replace(&mut endpoint.listed, true) {
            self.needy.push_back(id);
        }
    }
}

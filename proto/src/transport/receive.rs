//! Bytes come in.

use super::carrier::Parting;
use super::{Served, Transport};
use crate::connection::flight::{Limits, MAX_RECORD, MAX_WANTS};
use crate::connection::{Connection, Role};
use crate::io::{ConnId, Link, Origin, Socket};
use crate::reassembly::Piece;
use crate::session::{Session, Source};
use crate::wire::control::{Control, GRANTED, MAX_BODY, PROMPT};
use crate::wire::{WireLane, kind};
use crate::{Bytes, Fault, Header, Stale, Time};

/// After bulk bytes, only the next headers are read ahead, so that the next bulk bytes also go
/// straight to their place.
const BULK_READ_AHEAD: usize = 256;
/// A control frame's buffer keeps this much room once the handshake is over.
const SMALL_BODY: usize = 64;

/// Where the next read of a socket should go. If it is dropped, nothing was read.
#[derive(Debug)]
#[must_use]
pub struct RecvBuf<'a> {
    transport: &'a mut Transport,
    direct: Option<Direct>,
    read_ahead: usize,
}

#[derive(Clone, Copy, Debug)]
struct Direct {
    conn: ConnId,
    slot: usize,
    len: usize,
}

impl RecvBuf<'_> {
    /// Fill them in order. The first is the final place of bulk bytes; it is often empty, and
    /// always for SCTP, whose next record may be of any stream. The second is never empty.
    #[inline]
    pub fn slices(&mut self) -> [&mut [u8]; 2] {
        let Transport { conns, peers, cx, read_buffer, .. } = &mut *self.transport;
        let direct = self.direct.and_then(|Direct { conn, slot, len }| {
            let id = conns.get(conn)?.endpoint()?;
            let session = &mut peers.get_mut(id.peer)?.endpoints[usize::from(id.rail)].session;
            Some(session.direct_space(slot, len, &mut cx.store))
        });
        let read_ahead = read_buffer.as_mut().map(|buffer| &mut buffer[..self.read_ahead]);
        [direct.unwrap_or_default(), read_ahead.unwrap_or_default()]
    }

    /// `len` bytes were read. The end of a connection is not a read of none, but
    /// [`Input::Down`](crate::io::Input::Down).
    #[inline]
    pub fn filled(self, now: Time, origin: Origin, len: usize) {
        let transport = self.transport;
        transport.now = transport.now.max(now);
        let direct_len = self.direct.map_or(0, |direct| direct.len.min(len));
        if let Some(direct) = self.direct.filter(|_| direct_len > 0) {
            if origin.link != Link::Own(direct.conn) {
                return;
            }
            let result = transport.take_direct(Direct { len: direct_len, ..direct });
            transport.after_read(direct.conn, result);
        }
        let len = (len - direct_len).min(self.read_ahead);
        let Some(buffer) = transport.read_buffer.take_if(|_| len > 0) else { return };
        let bytes = buffer.freeze();
        let crowded = transport.cx.store.receive_pool.is_crowded(bytes.len());
        let least_pinned = if crowded { bytes.len() / 2 } else { 0 };
        // Bytes for a connection that has ended are of no use to anyone.
        _ = transport.take_bytes(origin, &bytes[..len], Source { bytes: &bytes, least_pinned });
        match bytes.try_into_mut() {
            Ok(buffer) => transport.read_buffer = Some(buffer),
            Err(pinned) => transport.cx.store.receive_pool.give(pinned),
        }
    }
}

impl Transport {
    /// Buffers for one read of `socket`.
    #[inline]
    pub fn recv_buf(&mut self, socket: Socket) -> Result<RecvBuf<'_>, Stale> {
        let (mut direct, mut read_ahead) = (None, self.config.endpoint_cache());
        if let Socket::Own(id) = socket {
            let conn = self.conns.get(id).ok_or(Stale)?;
            if let (Some(slot), false) = (conn.reader.slot, conn.carrier.is_sctp())
                && let Some(session) = self.session_of(conn)
                && let Some((len, bulk)) =
                    session.direct_len(slot, conn.reader.reassembler.remaining())
            {
                direct = Some(Direct { conn: id, slot, len });
                if bulk {
                    read_ahead = read_ahead.min(BULK_READ_AHEAD);
                }
            }
        }
        if self.read_buffer.is_none() {
            self.read_buffer = Some(self.cx.store.receive_pool.take(self.config.endpoint_cache()));
        }
        Ok(RecvBuf { transport: self, direct, read_ahead })
    }

    /// Takes bytes that the driver read into a buffer of its own. Batches point into it.
    pub fn receive(&mut self, now: Time, origin: Origin, bytes: Bytes) -> Result<(), Stale> {
        self.now = self.now.max(now);
        self.take_bytes(origin, &bytes, Source { bytes: &bytes, least_pinned: 0 })
    }

    #[inline]
    pub(super) fn session_of(&self, conn: &Connection) -> Option<&Session> {
        let id = conn.endpoint()?;
        Some(&self.peers.get(id.peer)?.endpoints[usize::from(id.rail)].session)
    }

    #[inline]
    fn take_bytes(
        &mut self,
        origin: Origin,
        input: &[u8],
        source: Source<'_>,
    ) -> Result<(), Stale> {
        let classic = self.is_classic();
        let id = self.conns.resolve(origin.link).ok_or(Stale)?;
        let conn = self.conns.get_mut(id).filter(|conn| !conn.is_dialling()).ok_or(Stale)?;
        let left_over = !classic && conn.carrier.is_sctp() && !conn.accepts_stamp(origin.stamp);
        if left_over || conn.role == Role::Leaving || input.is_empty() {
            return Ok(());
        }
        conn.reader.heard_anything = true;
        if let Some(peer) = conn.endpoint().and_then(|endpoint| self.peers.get_mut(endpoint.peer)) {
            peer.party.counters.bytes_received += input.len() as u64;
        }
        let result = if classic {
            self.take_classic(id, input, source)
        } else {
            self.take_native(id, input, source)
        };
        self.after_read(id, result);
        Ok(())
    }

    #[inline]
    fn after_read(&mut self, id: ConnId, result: Result<(), Fault>) {
        if let Err(fault) = result {
            return self.reject(id, fault);
        }
        self.schedule_unless_quiet(id);
        if let Some(endpoint) = self.conns.get(id).and_then(Connection::endpoint) {
            self.review_parting(endpoint.peer);
        }
    }

    #[inline]
    fn take_native(
        &mut self,
        id: ConnId,
        mut input: &[u8],
        source: Source<'_>,
    ) -> Result<(), Fault> {
        while let Some(conn) = self.conns.get_mut(id).filter(|conn| conn.role != Role::Leaving)
            && let Some(piece) = conn.reader.reassembler.next(&mut input)
        {
            let reader = &mut conn.reader;
            let is_last = reader.reassembler.remaining() == 0;
            match (piece, reader.slot) {
                (Piece::Header(header), _) => {
                    reader.header = header;
                    if header.kind == kind::DATA {
                        self.begin_data(id, header)?;
                    } else {
                        Control::check(header)?;
                    }
                }
                (Piece::Body(body), None) => reader.body.extend_from_slice(body),
                (Piece::Body(body), Some(slot)) => {
                    if let Some(Served { session, party, cx, .. }) = self.served(id) {
                        session.receive(slot, body, source, party, cx)?;
                    }
                    self.owe_ack(id);
                }
            }
            if is_last {
                self.end_frame(id)?;
            }
        }
        Ok(())
    }

    fn take_direct(&mut self, Direct { conn: id, slot, len }: Direct) -> Result<(), Fault> {
        let Some(Served { conn, session, party, cx }) = self.served(id) else { return Ok(()) };
        party.counters.bytes_received += len as u64;
        conn.reader.reassembler.skip(len);
        let is_last = conn.reader.reassembler.remaining() == 0;
        session.direct_filled(slot, len, party, cx)?;
        self.owe_ack(id);
        if is_last { self.end_frame(id) } else { Ok(()) }
    }

    #[inline]
    fn begin_data(&mut self, id: ConnId, header: Header) -> Result<(), Fault> {
        let limit = self.config.window().max(MAX_RECORD);
        let served = self.served(id).filter(|served| served.conn.is_ready());
        let mut served = served.ok_or(Fault::Malformed("data before the handshake has ended"))?;
        if header.size > limit {
            return Err(Fault::Oversized { size: header.size, limit });
        }
        let lane = WireLane::checked(header.count)?;
        if lane.user_index().is_some() && !served.conn.carries_messages() {
            return Err(Fault::Malformed("a message on a rail for bulk"));
        }
        served.session.confirmed = true;
        served.conn.reader.slot = Some(served.session.slot(lane));
        served.take_ack(lane.answers(), header.spare)
    }

    #[inline]
    fn end_frame(&mut self, id: ConnId) -> Result<(), Fault> {
        let Some(conn) = self.conns.get_mut(id) else { return Ok(()) };
        let header = conn.reader.header;
        if conn.reader.slot.take().is_some() {
            conn.ack_due |= header.tag & PROMPT != 0;
            if header.tag & GRANTED != 0 {
                self.leases.release(id);
                self.grant_leases();
            }
            return Ok(());
        }
        let (mut body, is_ready) = (core::mem::take(&mut conn.reader.body), conn.is_ready());
        match Control::decode(header, &body)? {
            Control::Refuse(fault) => self.lose(id, fault, Parting::Abort),
            frame if is_ready => self.take_control(id, frame)?,
            frame => self.take_greeting(id, frame)?,
        }
        if let Some(conn) = self.conns.get_mut(id).filter(|_| body.capacity() <= SMALL_BODY) {
            body.clear();
            conn.reader.body = body;
        }
        Ok(())
    }

    fn take_control(&mut self, id: ConnId, frame: Control<'_>) -> Result<(), Fault> {
        let (window, largest_frame) = (self.config.window(), self.config.max_send_size() as u64);
        let Some(mut served) = self.served(id) else { return Ok(()) };
        let (peer, first_rail) = (served.party.id, served.conn.carries_messages());
        served.session.confirmed = true;
        match frame {
            Control::Ack { lane, received } => served.take_ack(lane, received)?,
            Control::Credit { limit } => {
                served.session.credit.limit = served.session.credit.limit.max(limit)
            }
            Control::Ask { spent, need } if first_rail => {
                let (size, limit) =
                    (need.saturating_sub(Header::LEN as u64), served.cx.largest_arrival);
                if size > limit {
                    return Err(Fault::Oversized { size, limit });
                }
                served.party.account.ask(spent, need, &mut served.cx.budget)?;
                self.review_credit(peer);
                self.serve_budget();
            }
            Control::Window { size, on_demand } => {
                let records = served.conn.carrier.is_sctp();
                let largest_record = (served.conn.send_buffer / 4).clamp(64, MAX_RECORD);
                let frame = if records { largest_frame.min(largest_record) } else { largest_frame };
                let limits = Limits { window, send_queue: served.cx.send_queue, frame, records };
                served.conn.flight.open(size, on_demand && records, limits)?;
            }
            Control::Want(size) if served.conn.is_shared() => {
                let unread_grants = served.conn.outbox.len() as u64 > 2 * MAX_BODY;
                if usize::from(served.conn.wants_waiting) == MAX_WANTS || unread_grants {
                    return Err(Fault::Malformed("too many wants at once"));
                }
                served.conn.wants_waiting += 1;
                self.leases.request(id, size);
                self.grant_leases();
            }
            Control::Grant(size) => served.conn.flight.grant(size)?,
            Control::Goodbye if first_rail => {
                served.conn.heard_goodbye = true;
                self.peers.get_mut(peer).into_iter().for_each(|peer| peer.leaving = true);
                self.review_parting(peer);
            }
            _ => return Err(Fault::Malformed("a control frame out of place")),
        }
        Ok(())
    }
}

impl Served<'_> {
    #[inline]
    fn take_ack(&mut self, lane: WireLane, count: u32) -> Result<(), Fault> {
        if let Some((slot, acked)) = self.session.take_ack(lane, count, self.party, self.cx)? {
            self.conn.flight.land(slot, acked);
        }
        Ok(())
    }
}

//! A proven connection on the native wire: the frames that it reads, and those that it writes.

use crate::connection::flight::{Limits, MAX_RECORD, MAX_WANTS};
use crate::connection::frames::{FrameReader, Item};
use crate::connection::intake::Intake;
use crate::connection::outlet::{Outlet, Rivals};
use crate::connection::plan::Plan;
use crate::connection::socket::Connection;
use crate::connection::terms::Terms;
use crate::error::Fault;
use crate::lane::credit::Credit;
use crate::out::links::Debt;
use crate::out::requests::{Loss, Out};
use crate::peer::life::Parting;
use crate::peer::scope::Scope;
use crate::session::context::Party;
use crate::session::lanes::Lanes;
use crate::session::receive::Source;
use crate::session::send;
use crate::session::state::Session;
use crate::shared::Shared;
use crate::time::Time;
use crate::wire::control::{Control, MAX_BODY, Resume, SLICE_HEAD, Steer, head_len};
use crate::wire::header::{Header, kind};
use crate::wire::lane::WireLane;

/// What an association on the shared socket may send without a grant: a few small records.
const SHARED_WINDOW: u64 = 4096;
const LEAST_WINDOW: u64 = 2048;
/// Keeps a record within the smallest socket buffer.
const MOST_ACKS: usize = 64;
/// With no more than this unacknowledged, any kernel's send buffer has room.
const LITTLE_IN_FLIGHT: u64 = 8 << 10;

#[derive(Debug)]
pub(crate) struct NativePath {
    frames: FrameReader,
    intake: Intake,
    pub(crate) outlet: Outlet,
    /// The credit limit that it has told, and the credit spent at which it last asked.
    credit_told: u64,
    asked_at: Option<u64>,
    /// Its wants that have no lease yet.
    wants_waiting: u8,
    /// Both sides have sent `RESUME`, or it has joined a session.
    pub(crate) is_ready: bool,
    carries_messages: bool,
    said_goodbye: bool,
    heard_goodbye: bool,
}

impl NativePath {
    pub(crate) fn new(terms: Terms, carries_messages: bool, now: Time) -> NativePath {
        NativePath {
            frames: FrameReader::new(),
            intake: Intake::default(),
            outlet: Outlet::new(terms, now),
            credit_told: 0,
            asked_at: None,
            wants_waiting: 0,
            is_ready: false,
            carries_messages,
            said_goodbye: false,
            heard_goodbye: false,
        }
    }

    /// Stops after a `RESUME`, which is for its owner to act on.
    #[inline]
    pub(crate) fn read(
        &mut self,
        conn: &mut Connection,
        session: &mut Session,
        input: &mut &[u8],
        source: Source<'_>,
        scope: &mut Scope<'_>,
    ) -> Result<Option<Resume>, Loss> {
        while let Some((header, body)) = self.frames.whole(self.slice_kind(), input) {
            self.take_slice(header, body, conn, session, source, scope).map_err(Loss::refuse)?;
        }
        if input.is_empty() {
            Ok(None)
        } else {
            self.read_pieces(conn, session, input, source, scope)
        }
    }

    #[inline(always)]
    fn slice_kind(&self) -> u8 {
        if self.outlet.terms.has_offsets { kind::SLICE } else { kind::DATA }
    }

    #[inline(always)]
    fn take_slice(
        &mut self,
        header: Header,
        body: &[u8],
        conn: &Connection,
        session: &mut Session,
        source: Source<'_>,
        scope: &mut Scope<'_>,
    ) -> Result<(), Fault> {
        let (head, data) = body.split_at(head_len(header)?);
        let head = head.try_into().ok();
        let (slot, offset) =
            self.begin_slice(header, head, data.len() as u64, conn, session, scope)?;
        if !data.is_empty() {
            session
                .receiver(slot, scope.party, &mut scope.shared.cx)
                .receive_at(offset, data, source)?;
        }
        self.intake.finish(slot as u16, data.len(), header.tag, conn, scope);
        Ok(())
    }

    #[inline(never)]
    fn read_pieces(
        &mut self,
        conn: &mut Connection,
        session: &mut Session,
        input: &mut &[u8],
        source: Source<'_>,
        scope: &mut Scope<'_>,
    ) -> Result<Option<Resume>, Loss> {
        let slice_kind = self.slice_kind();
        while let Some((item, is_last)) = self.frames.next(input).map_err(Loss::refuse)? {
            let mut len = 0;
            let result = match item {
                Item::Data(data) => {
                    let (slot, offset) = self.intake.place().expect("a slice has begun");
                    len = data.len();
                    session
                        .receiver(slot, scope.party, &mut scope.shared.cx)
                        .receive_at(offset, data, source)
                }
                Item::Head(header, head) if header.kind == slice_kind => {
                    let (head, size) = (head.try_into().ok(), self.frames.remaining());
                    self.begin_slice(header, head, size, conn, session, scope)
                        .map(|(slot, offset)| self.intake.begin(slot, offset, header.tag))
                }
                Item::Head(header, body) => {
                    match Control::decode(header, body).map_err(Loss::refuse)? {
                        Control::Refuse(fault) => return Err(Loss::abort(fault)),
                        Control::Resume { session, counts } if !self.is_ready => {
                            return Ok(Some(Resume { session, counts: counts.0.to_vec() }));
                        }
                        _ if !self.is_ready => {
                            Err(Fault::Malformed("a frame before the handshake has ended"))
                        }
                        Control::Goodbye if self.carries_messages => {
                            (session.confirmed, self.heard_goodbye) = (true, true);
                            scope.profile.parting = Parting::Leaving;
                            Ok(())
                        }
                        Control::Steer(Steer::Retire) if self.outlet.terms.has_offsets => {
                            return Err(Loss::abort(Fault::Duplicate));
                        }
                        Control::Steer(frame) => self.take_control(frame, conn, session, scope),
                        _ => Err(OUT_OF_PLACE),
                    }
                }
            };
            result.map_err(Loss::refuse)?;
            if len > 0 || is_last {
                self.intake.advance(len, is_last, conn, scope);
            }
        }
        Ok(None)
    }

    /// `head` is the offset and the acknowledgement, which version 1 leaves out and cuts short.
    /// Returns the slot and the offset of the `size` bytes that follow.
    #[inline(always)]
    fn begin_slice(
        &mut self,
        header: Header,
        head: Option<[u8; SLICE_HEAD]>,
        size: u64,
        conn: &Connection,
        session: &mut Session,
        scope: &mut Scope<'_>,
    ) -> Result<(usize, u64), Fault> {
        let limit = scope.shared.config.window().max(MAX_RECORD);
        if !self.is_ready {
            return Err(Fault::Malformed("data before the handshake has ended"));
        }
        if size > limit {
            return Err(Fault::Oversized { size, limit });
        }
        let lane = WireLane::checked(header.count)?;
        if lane.user_index().is_some() && !self.carries_messages {
            return Err(Fault::Malformed("a message on a rail for bulk"));
        }
        (session.confirmed, self.outlet.used_at) = (true, scope.shared.now);
        let lanes = &mut session.lanes;
        let slot = lanes.slot(lane);
        let answered = lanes.answered(slot);
        let Some(head) = head.map(u128::from_be_bytes) else {
            self.take_short_ack(answered, header.spare, conn, lanes, scope)?;
            return Ok((slot, lanes[slot].inbound.received));
        };
        let (offset, count) = ((head >> 64) as u64, head as u64);
        offset.checked_add(size).ok_or(Fault::Malformed("a slice past the end of its lane"))?;
        self.outlet.land(conn, scope, |flight| flight.land_count(header.spare))?;
        take_ack(answered, count, lanes, scope).map(|()| (slot, offset))
    }

    /// The lane whose very next bytes the socket has, and how many of them belong to this slice.
    #[inline]
    pub(crate) fn arriving(&self, lanes: &Lanes) -> Option<(usize, u64)> {
        let (slot, offset) = self.intake.place()?;
        (offset == lanes[slot].inbound.received).then(|| (slot, self.frames.remaining()))
    }

    /// `len` bytes of that lane were read straight to their place.
    pub(crate) fn read_direct(
        &mut self,
        conn: &Connection,
        len: usize,
        session: &mut Session,
        scope: &mut Scope<'_>,
    ) -> Result<(), Fault> {
        let (slot, _) = self.intake.place().expect("a slice has begun");
        self.frames.skip(len);
        session.receiver(slot, scope.party, &mut scope.shared.cx).direct_filled(len)?;
        self.intake.advance(len, self.frames.remaining() == 0, conn, scope);
        Ok(())
    }

    /// Version 1's acknowledgement has 32 bits, and stands for the path's too.
    #[inline(always)]
    fn take_short_ack(
        &mut self,
        slot: Option<usize>,
        count: u32,
        conn: &Connection,
        lanes: &mut Lanes,
        scope: &mut Scope<'_>,
    ) -> Result<(), Fault> {
        if let Some(slot) = slot
            && let Some(position) = lanes[slot].outbound.widen(count)?
        {
            self.outlet.land(conn, scope, |flight| {
                flight.land(slot, lanes[slot].outbound.acked..position);
                Ok(())
            })?;
            lanes.acknowledge(slot, position, scope.party, &mut scope.shared.cx);
        }
        Ok(())
    }

    #[inline]
    fn take_control(
        &mut self,
        frame: Steer,
        conn: &Connection,
        session: &mut Session,
        scope: &mut Scope<'_>,
    ) -> Result<(), Fault> {
        session.confirmed = true;
        let has_offsets = self.outlet.terms.has_offsets;
        let Shared { config, cx, leases, .. } = scope.shared;
        match frame {
            Steer::Ack { lane, received } if !has_offsets => {
                let slot = session.lanes.find(lane);
                self.take_short_ack(slot, received, conn, &mut session.lanes, scope)?
            }
            Steer::Received { lane, count } if has_offsets => {
                take_ack(session.lanes.find(lane), count, &mut session.lanes, scope)?
            }
            Steer::Taken(count) if has_offsets => {
                self.outlet.land(conn, scope, |flight| flight.land_count(count))?
            }
            Steer::Ping if has_offsets => {
                self.intake.take_ping();
                scope.out.links.hasten(conn.id);
            }
            Steer::Room(size) if has_offsets => session.room = size,
            Steer::Credit { limit } => session.credit.limit = session.credit.limit.max(limit),
            Steer::Ask { spent, need } if self.carries_messages => {
                let (size, limit) =
                    (need.saturating_sub(Header::LEN as u64), cx.dialect.largest_arrival);
                if size > limit {
                    return Err(Fault::Oversized { size, limit });
                }
                scope.party.account.ask(spent, need, &mut cx.budget)?;
                scope.party.account.review(scope.party.id, &mut cx.budget);
            }
            Steer::Window { size, on_demand } => {
                let (records, largest_frame) =
                    (conn.carrier.is_sctp(), config.max_send_size() as u64);
                let largest_record = (conn.send_buffer / 4).clamp(64, MAX_RECORD);
                let frame = if records { largest_frame.min(largest_record) } else { largest_frame };
                let limits =
                    Limits { window: config.window(), send_queue: cx.send_queue, frame, records };
                self.outlet.flight.open(size, on_demand && records, limits)?;
            }
            Steer::Want(size) if scope.out.links[conn.id].is_shared() => {
                let unread_grants = conn.outbox.len() as u64 > 2 * MAX_BODY;
                if usize::from(self.wants_waiting) == MAX_WANTS || unread_grants {
                    return Err(Fault::Malformed("too many wants at once"));
                }
                self.wants_waiting += 1;
                leases.request(conn.id, size);
            }
            Steer::Grant(size) => self.outlet.flight.grant(size)?,
            _ => return Err(OUT_OF_PLACE),
        }
        Ok(())
    }

    /// Tells the peer what our kernel can hold. Unread SCTP data is charged at about twice its
    /// size, and control records need room too: a third of the buffer was measured to be safe.
    pub(crate) fn open(&mut self, conn: &mut Connection, scope: &mut Scope<'_>) {
        let safe = (conn.receive_buffer / 3).max(LEAST_WINDOW);
        let on_demand = scope.out.links[conn.id].is_shared();
        let mut size = scope.shared.config.window();
        if on_demand {
            scope.shared.leases.capacity = safe - safe / 8;
            size = safe.min(SHARED_WINDOW);
        } else if conn.carrier.is_sctp() {
            size = size.min(safe);
        }
        Steer::Window { size: size as u32, on_demand }.append_to(&mut conn.outbox);
        self.outlet.ping(conn, scope);
        if self.outlet.terms.is_local && conn.carrier.is_sctp() {
            self.outlet.tune(conn, scope);
        }
    }

    pub(crate) fn grant(&mut self, size: u32, conn: &mut Connection) {
        self.wants_waiting -= 1;
        Steer::Grant(size).append_to(&mut conn.outbox);
    }

    /// All our operations have ended, so the goodbye needs no counts. Returns whether the peer has
    /// said its own.
    pub(crate) fn say_goodbye(&mut self, conn: &mut Connection, lanes: &Lanes) -> bool {
        if !core::mem::replace(&mut self.said_goodbye, true) {
            let has_offsets = self.outlet.terms.has_offsets;
            if has_offsets {
                // What another path has acknowledged may be lost with it.
                self.intake.owe_all(lanes);
            }
            self.intake.append_acks(lanes, has_offsets, usize::MAX, &mut conn.outbox);
            Control::Goodbye.append_to(&mut conn.outbox);
        }
        self.heard_goodbye
    }

    /// The short way, when all that is due is a few new bytes on one lane. It changes nothing when
    /// it declines.
    #[inline(always)]
    pub(crate) fn plan_lone(
        &mut self,
        conn: &Connection,
        plan: &mut Plan,
        session: &mut Session,
        scope: &mut Scope<'_>,
    ) -> Option<()> {
        if !conn.outbox.is_empty() || self.owes_credit(scope.party) {
            return None;
        }
        let slot = session.lone_sender().filter(|&slot| self.intake.owes_only(slot))?;
        let (lane, credit) = (&mut session.lanes[slot], &mut session.credit);
        self.outlet.plan_copy(
            conn,
            plan,
            &mut self.intake,
            (slot, lane),
            credit,
            scope.shared.now,
        )?;
        scope.out.acks.clear(conn.id, &mut scope.out.links);
        Some(())
    }

    /// Adds slices to `plan`, and the control frames that are due to the outbox.
    #[inline(never)]
    pub(crate) fn plan(
        &mut self,
        conn: &mut Connection,
        plan: &mut Plan,
        session: &mut Session,
        rivals: Rivals<'_>,
        scope: &mut Scope<'_>,
    ) {
        if self.outlet.flight.is_open() && !session.is_all_planned() {
            session.requests.issue(&mut session.lanes, scope.party, &mut scope.shared.cx);
            if let Some(need) = send::admit(&mut session.lanes, &mut session.credit)
                && self.asked_at.replace(session.credit.spent) != self.asked_at
            {
                Steer::Ask { spent: session.credit.spent, need }.append_to(&mut conn.outbox);
            }
            let by_window =
                self.outlet.plan(conn, plan, &mut self.intake, session, rivals, scope.shared);
            if self.outlet.flight.is_on_demand() && !by_window {
                let before = conn.outbox.len();
                let pending = session.lanes.iter().map(|lane| lane.outbound.sendable()).sum();
                self.outlet.flight.want(pending, &mut conn.outbox);
                // A grant may be long in coming, so its absence says nothing of the link.
                if conn.outbox.len() > before {
                    self.outlet.ping(conn, scope);
                }
            }
        }
        if self.owes_credit(scope.party) {
            self.credit_told = scope.party.account.limit();
            Steer::Credit { limit: self.credit_told }.append_to(&mut conn.outbox);
        }
        let Out { acks, links, .. } = scope.out;
        if plan.size > 0 || !conn.outbox.is_empty() || links[conn.id].debt == Debt::Due {
            let has_offsets = self.outlet.terms.has_offsets;
            if self.intake.append_acks(&session.lanes, has_offsets, MOST_ACKS, &mut conn.outbox) {
                acks.clear(conn.id, links)
            } else {
                links.hasten(conn.id)
            }
        }
    }

    #[inline]
    pub(crate) fn owes_credit(&self, party: &Party) -> bool {
        self.carries_messages && self.is_ready && party.account.limit() > self.credit_told
    }

    /// Whether a message of this cost could go at once, with little before it.
    pub(crate) fn is_clear(&self, cost: u64, credit: &Credit) -> bool {
        cost <= credit.available() && self.outlet.flight.is_clear(cost, LITTLE_IN_FLIGHT)
    }

    pub(crate) fn is_mid_frame(&self) -> bool {
        self.frames.is_mid_frame()
    }
}

#[inline]
fn take_ack(
    slot: Option<usize>,
    count: u64,
    lanes: &mut Lanes,
    scope: &mut Scope<'_>,
) -> Result<(), Fault> {
    if let Some(slot) = slot
        && let Some(position) = lanes[slot].outbound.place(count)?
    {
        lanes.acknowledge(slot, position, scope.party, &mut scope.shared.cx);
    }
    Ok(())
}

const OUT_OF_PLACE: Fault = Fault::Malformed("a control frame out of place");

//! A proven connection on the native wire: the frames that it reads, and those that it writes.

use crate::connection::flight::{Flight, Limits, MAX_RECORD, MAX_WANTS, Permit};
use crate::connection::frames::{FrameReader, Item};
use crate::connection::plan::{LONG_WRITE, Plan};
use crate::connection::socket::Connection;
use crate::error::Fault;
use crate::ids::ConnId;
use crate::lane::credit::Credit;
use crate::out::requests::{Loss, Out};
use crate::peer::scope::Scope;
use crate::session::context::Party;
use crate::session::lanes::Lanes;
use crate::session::receive::Source;
use crate::session::send;
use crate::session::state::Session;
use crate::shared::Shared;
use crate::wire::control::{Control, GRANTED, MAX_BODY, PROMPT, Resume, Steer};
use crate::wire::header::{ByteOrder, Header, kind};
use crate::wire::lane::WireLane;
use alloc::vec::Vec;
use smallvec::SmallVec;

/// What an association on the shared socket may send without a grant: a few small records.
const SHARED_WINDOW: u64 = 4096;
const LEAST_WINDOW: u64 = 2048;
/// Keeps a record within the smallest socket buffer.
const MOST_ACKS: usize = 64;
/// With no more than this unacknowledged, any kernel's send buffer has room.
const LITTLE_IN_FLIGHT: u64 = 8 << 10;

/// What a path read that is for its owner to act on.
#[derive(Debug)]
pub(crate) enum News {
    Resume(Resume),
    Goodbye,
}

/// The slice that is being read.
#[derive(Clone, Copy, Debug)]
struct Arriving {
    slot: u16,
    flags: u8,
}

#[derive(Debug)]
pub(crate) struct NativePath {
    frames: FrameReader,
    arriving: Option<Arriving>,
    flight: Flight,
    /// The lanes whose bytes came here and have not been acknowledged.
    owed: SmallVec<[u16; 8]>,
    /// The credit limit that it has told, and the credit spent at which it last asked.
    credit_told: u64,
    asked_at: Option<u64>,
    /// Its wants that have no lease yet.
    wants_waiting: u8,
    /// Both sides have sent `RESUME`.
    pub(crate) is_ready: bool,
    carries_messages: bool,
    said_goodbye: bool,
    heard_goodbye: bool,
}

impl NativePath {
    pub(crate) fn new(carries_messages: bool) -> NativePath {
        NativePath {
            frames: FrameReader::new(),
            arriving: None,
            flight: Flight::default(),
            owed: SmallVec::new(),
            credit_told: 0,
            asked_at: None,
            wants_waiting: 0,
            is_ready: false,
            carries_messages,
            said_goodbye: false,
            heard_goodbye: false,
        }
    }

    /// Stops after a frame that is news.
    #[inline]
    pub(crate) fn read(
        &mut self,
        conn: &mut Connection,
        session: &mut Session,
        input: &mut &[u8],
        source: Source<'_>,
        scope: &mut Scope<'_>,
    ) -> Result<Option<News>, Loss> {
        while let Some((item, is_last)) = self.frames.next(input).map_err(Loss::refuse)? {
            let result = match item {
                Item::Data(data) => {
                    let slot = self.arriving.expect("a slice has begun").slot.into();
                    session.receiver(slot, scope.party, &mut scope.shared.cx).receive(data, source)
                }
                Item::Head(header, _) if header.kind == kind::DATA => {
                    self.begin_slice(header, session, scope)
                }
                Item::Head(header, body) => {
                    match Control::decode(header, body).map_err(Loss::refuse)? {
                        Control::Refuse(fault) => return Err(Loss::abort(fault)),
                        Control::Resume { session, counts } if !self.is_ready => {
                            return Ok(Some(News::Resume(Resume {
                                session,
                                counts: counts.0.to_vec(),
                            })));
                        }
                        _ if !self.is_ready => {
                            Err(Fault::Malformed("a frame before the handshake has ended"))
                        }
                        Control::Goodbye if self.carries_messages => {
                            (session.confirmed, self.heard_goodbye) = (true, true);
                            return Ok(Some(News::Goodbye));
                        }
                        Control::Steer(frame) => self.take_control(frame, conn, session, scope),
                        _ => Err(OUT_OF_PLACE),
                    }
                }
            };
            result.map_err(Loss::refuse)?;
            self.note_arrival(conn.id, is_last, scope);
        }
        Ok(None)
    }

    #[inline]
    fn begin_slice(
        &mut self,
        header: Header,
        session: &mut Session,
        scope: &mut Scope<'_>,
    ) -> Result<(), Fault> {
        let limit = scope.shared.config.window().max(MAX_RECORD);
        if !self.is_ready {
            return Err(Fault::Malformed("data before the handshake has ended"));
        }
        if header.size > limit {
            return Err(Fault::Oversized { size: header.size, limit });
        }
        let lane = WireLane::checked(header.count)?;
        if lane.user_index().is_some() && !self.carries_messages {
            return Err(Fault::Malformed("a message on a rail for bulk"));
        }
        session.confirmed = true;
        self.arriving = Some(Arriving { slot: session.lanes.slot(lane) as u16, flags: header.tag });
        self.take_ack(lane.answers(), header.spare, &mut session.lanes, scope)
    }

    /// Some of a slice has come, if one has begun.
    #[inline]
    fn note_arrival(&mut self, id: ConnId, is_last: bool, scope: &mut Scope<'_>) {
        let Some(Arriving { slot, flags }) = self.arriving else { return };
        let Out { acks, links, .. } = scope.out;
        if !self.owed.contains(&slot) {
            self.owed.push(slot);
        }
        acks.owe(id, scope.shared.now, links);
        if is_last {
            self.arriving = None;
            if flags & PROMPT != 0 {
                acks.hasten(id, links);
            }
            if flags & GRANTED != 0 {
                scope.shared.leases.release(id);
            }
        }
    }

    /// The lane whose next bytes the socket has, and how many of them belong to this slice.
    #[inline]
    pub(crate) fn arriving(&self) -> Option<(usize, u64)> {
        self.arriving.map(|arriving| (arriving.slot.into(), self.frames.remaining()))
    }

    /// `len` bytes of that lane were read straight to their place.
    pub(crate) fn read_direct(
        &mut self,
        id: ConnId,
        len: usize,
        session: &mut Session,
        scope: &mut Scope<'_>,
    ) -> Result<(), Fault> {
        let (slot, remaining) = self.arriving().expect("a slice has begun");
        self.frames.skip(len);
        session.receiver(slot, scope.party, &mut scope.shared.cx).direct_filled(len)?;
        self.note_arrival(id, remaining == len as u64, scope);
        Ok(())
    }

    #[inline]
    fn take_ack(
        &mut self,
        lane: WireLane,
        count: u32,
        lanes: &mut Lanes,
        scope: &mut Scope<'_>,
    ) -> Result<(), Fault> {
        if let Some(slot) = lanes.find(lane)
            && let Some(position) = lanes[slot].outbound.widen(count)?
        {
            self.flight.land(slot, lanes[slot].outbound.acked..position);
            lanes.acknowledge(slot, position, scope.party, &mut scope.shared.cx);
        }
        Ok(())
    }

    fn take_control(
        &mut self,
        frame: Steer,
        conn: &Connection,
        session: &mut Session,
        scope: &mut Scope<'_>,
    ) -> Result<(), Fault> {
        session.confirmed = true;
        let Shared { config, cx, leases, .. } = scope.shared;
        match frame {
            Steer::Ack { lane, received } => {
                self.take_ack(lane, received, &mut session.lanes, scope)?
            }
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
                self.flight.open(size, on_demand && records, limits)?;
            }
            Steer::Want(size) if scope.out.links[conn.id].is_shared() => {
                let unread_grants = conn.outbox.len() as u64 > 2 * MAX_BODY;
                if usize::from(self.wants_waiting) == MAX_WANTS || unread_grants {
                    return Err(Fault::Malformed("too many wants at once"));
                }
                self.wants_waiting += 1;
                leases.request(conn.id, size);
            }
            Steer::Grant(size) => self.flight.grant(size)?,
            Steer::Ask { .. } | Steer::Want(_) => return Err(OUT_OF_PLACE),
        }
        Ok(())
    }

    /// Tells the peer what our kernel can hold. Unread SCTP data is charged at about twice its
    /// size, and control records need room too: a third of the buffer was measured to be safe.
    pub(crate) fn announce_window(conn: &mut Connection, scope: &mut Scope<'_>) {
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
    }

    pub(crate) fn grant(&mut self, size: u32, conn: &mut Connection) {
        self.wants_waiting -= 1;
        Steer::Grant(size).append_to(&mut conn.outbox);
    }

    /// All our operations have ended, so the goodbye needs no counts. Returns whether the peer has
    /// said its own.
    pub(crate) fn say_goodbye(&mut self, conn: &mut Connection, lanes: &Lanes) -> bool {
        if !core::mem::replace(&mut self.said_goodbye, true) {
            self.append_acks(lanes, usize::MAX, &mut conn.outbox);
            Control::Goodbye.append_to(&mut conn.outbox);
        }
        self.heard_goodbye
    }

    /// Adds slices to `plan`, and the control frames that are due to the outbox.
    #[inline]
    pub(crate) fn plan(
        &mut self,
        conn: &mut Connection,
        plan: &mut Plan,
        session: &mut Session,
        scope: &mut Scope<'_>,
    ) {
        if self.flight.is_open() {
            session.requests.issue(&mut session.lanes, scope.party, &mut scope.shared.cx);
            if let Some(need) = send::admit(&mut session.lanes, &mut session.credit)
                && self.asked_at.replace(session.credit.spent) != self.asked_at
            {
                Steer::Ask { spent: session.credit.spent, need }.append_to(&mut conn.outbox);
            }
            let by_window = self.plan_slices(conn, plan, session);
            if self.flight.is_on_demand() && !by_window {
                let pending = session.lanes.iter().map(|lane| lane.outbound.sendable()).sum();
                self.flight.want(pending, &mut conn.outbox);
            }
        }
        if self.owes_credit(scope.party) {
            self.credit_told = scope.party.account.limit();
            Steer::Credit { limit: self.credit_told }.append_to(&mut conn.outbox);
        }
        let Out { acks, links, .. } = scope.out;
        if plan.size > 0 || !conn.outbox.is_empty() || acks.is_due(conn.id) {
            self.append_acks(&session.lanes, MOST_ACKS, &mut conn.outbox);
            if self.owed.is_empty() {
                acks.clear(conn.id, links)
            } else {
                acks.hasten(conn.id, links)
            }
        }
    }

    #[inline]
    pub(crate) fn owes_credit(&self, party: &Party) -> bool {
        self.carries_messages && self.is_ready && party.account.limit() > self.credit_told
    }

    #[inline]
    fn append_acks(&mut self, lanes: &Lanes, most: usize, out: &mut Vec<u8>) {
        for slot in self.owed.drain(..self.owed.len().min(most)) {
            let lane = &lanes[usize::from(slot)];
            Steer::Ack { lane: lane.number, received: lane.inbound.received as u32 }.append_to(out);
        }
    }

    /// Lanes take turns by slice; an SCTP record has one. Returns whether that needed no grant.
    #[inline]
    fn plan_slices(&mut self, conn: &Connection, plan: &mut Plan, session: &mut Session) -> bool {
        let count = session.lanes.len();
        let mut passed = 0;
        while passed < count && plan.has_room(2) && plan.size < LONG_WRITE {
            let slot = if session.turn < count { session.turn } else { 0 };
            session.turn = slot + 1;
            passed += 1;
            let pending = session.lanes[slot].outbound.sendable();
            if pending > 0
                && let Some(permit) = self.flight.permit(pending)
            {
                self.plan_slice(plan, &mut session.lanes, slot, permit);
                if conn.carrier.is_sctp() {
                    // Stream 0 is for control frames, unless it is the only one.
                    let stream =
                        session.lanes[slot].number.0.checked_rem(conn.streams.saturating_sub(1));
                    plan.stream = stream.map_or(0, |stream| stream + 1);
                    return !permit.granted;
                }
                passed = 0;
            }
        }
        false
    }

    #[inline]
    fn plan_slice(&mut self, plan: &mut Plan, lanes: &mut Lanes, slot: usize, permit: Permit) {
        plan.reserve_header(Header::LEN);
        let (range, ends_in_place) = plan.take_from(lanes, slot, permit.size);
        let size = range.end - range.start;
        let number = lanes[slot].number;
        let answered = lanes.find(number.answers());
        let received = answered.map_or(0, |slot| lanes[slot].inbound.received);
        self.owed.retain(|&mut owed| Some(owed.into()) != answered);
        // The application waits for bytes in place, and only the acknowledgement frees them.
        let awaited = ends_in_place && number.user_index().is_some();
        let flags = self.flight.launch(permit, slot, range) | (u8::from(awaited) * PROMPT);
        let header = Header {
            count: number.0,
            spare: received as u32,
            ..Header::new(kind::DATA, flags, size)
        };
        plan.fill_header(&header.encode(ByteOrder::Big));
    }

    /// Whether a message of this cost could go at once, with little before it.
    pub(crate) fn is_clear(&self, cost: u64, credit: &Credit) -> bool {
        cost <= credit.available() && self.flight.is_clear(cost, LITTLE_IN_FLIGHT)
    }

    pub(crate) fn is_mid_frame(&self) -> bool {
        self.frames.is_mid_frame()
    }
}

const OUT_OF_PLACE: Fault = Fault::Malformed("a control frame out of place");

//! The slices that a native path writes: which it takes, and what their answers say of it.

use crate::carrier_timers::rto_bounds;
use crate::connection::flight::{Flight, Permit};
use crate::connection::gauge::{Forecast, Gauge, LEAST_BURST};
use crate::connection::intake::Intake;
use crate::connection::plan::{LONG_WRITE, Plan};
use crate::connection::share::Share;
use crate::connection::socket::Connection;
use crate::connection::terms::Terms;
use crate::connection::watch::{Silence, Watch};
use crate::driving::{Action, Vitals};
use crate::error::Fault;
use crate::lane::credit::Credit;
use crate::peer::scope::Scope;
use crate::session::lanes::{LaneState, Lanes};
use crate::session::state::Session;
use crate::shared::Shared;
use crate::time::Time;
use crate::wire::control::{PROMPT, SLICE_HEAD, Steer};
use crate::wire::header::{ByteOrder, Header, kind};
use alloc::boxed::Box;
use core::ops::Range;
use core::time::Duration;

/// A path beside others may have this much in flight, and twice what it has delivered.
const FIRST_FLIGHT: u64 = 32 << 10;
/// Up to this size, a copy behind its header costs less than a write in two parts.
const LONGEST_COPY: u64 = 2048;

/// Bytes of a lane, and the counts that ride on them: the answered lane's and the path's.
struct Slice {
    slot: usize,
    range: Range<u64>,
    is_awaited: bool,
    received: u64,
    taken: u32,
}

#[derive(Debug)]
pub(crate) struct Outlet {
    pub(crate) flight: Flight,
    pub(crate) gauge: Gauge,
    pub(crate) watch: Watch,
    /// While the session has other paths.
    pub(crate) share: Option<Box<Share>>,
    /// When a slice last passed, either way.
    pub(crate) used_at: Time,
    pub(crate) sent_again: u64,
    /// What the kernel was last told: TCP's limit of unsent bytes, or SCTP's least time-out in µs.
    tuned: u32,
    pub(crate) terms: Terms,
}

/// The paths that a slice could take instead.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Rivals<'a> {
    pub(crate) forecasts: &'a [Forecast],
    /// The path that plans is the session's oldest.
    pub(crate) is_first: bool,
    pub(crate) take_all_bulk: bool,
}

impl Outlet {
    pub(crate) fn new(terms: Terms, now: Time) -> Outlet {
        let (flight, gauge, watch) = Default::default();
        Outlet { flight, gauge, watch, share: None, used_at: now, sent_again: 0, tuned: 0, terms }
    }

    #[inline]
    pub(crate) fn is_sound(&self) -> bool {
        self.flight.is_open() && !self.watch.is_suspect()
    }

    pub(crate) fn forecast(&self, is_first: bool, now: Time) -> Forecast {
        let forecast = self.gauge.forecast(now, self.flight.used());
        if is_first { forecast } else { forecast.handicapped() }
    }

    /// Packets do not get lost within a host, so there only the kernel is asked, and rarely.
    #[inline]
    pub(crate) fn silence(&self) -> Option<Silence> {
        let is_awaited = self.flight.used() > 0 && !self.terms.is_local;
        is_awaited.then(|| Silence { since: self.gauge.moved_at, patience: self.gauge.patience() })
    }

    #[inline]
    pub(crate) fn wrote(&mut self, scope: &mut Scope<'_>) {
        let silence = self.watch.is_between_looks().then(|| self.silence()).flatten();
        if let Some(due) = self.watch.wrote(silence, scope.shared) {
            scope.wake_by(due);
        }
    }

    /// Asks for an answer, unless one is awaited anyway.
    pub(crate) fn ping(&mut self, conn: &mut Connection, scope: &mut Scope<'_>) {
        if self.flight.used() == 0 && self.terms.has_offsets && !self.terms.is_local {
            Steer::Ping.append_to(&mut conn.outbox);
            self.flight.launch_ping();
            self.gauge.launched(scope.shared.now, true, self.flight.counts());
            scope.out.links.schedule(conn.id);
        }
    }

    /// Lets `land` take an acknowledgement off the flight.
    #[inline]
    pub(crate) fn land(
        &mut self,
        conn: &Connection,
        scope: &mut Scope<'_>,
        land: impl FnOnce(&mut Flight) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let before = self.flight.used();
        land(&mut self.flight)?;
        if self.flight.used() < before && !self.terms.is_local {
            self.watch.answered();
            if self.gauge.landed(scope.shared.now, self.flight.counts()[1]) {
                self.watch
                    .reschedule(self.silence())
                    .into_iter()
                    .for_each(|due| scope.wake_by(due));
                self.tune(conn, scope);
            }
        }
        Ok(())
    }

    /// The error is how long its packets have gone unanswered, once that is too long.
    pub(crate) fn inspected(
        &mut self,
        vitals: Vitals,
        conn: &Connection,
        scope: &mut Scope<'_>,
    ) -> Result<(), Duration> {
        if self.gauge.correct(vitals.round_trip) {
            self.tune(conn, scope);
        }
        self.watch.inspected(vitals, scope.shared)
    }

    /// Fits the kernel's queue or timers to the measurements, when they have moved by half.
    pub(crate) fn tune(&mut self, conn: &Connection, scope: &mut Scope<'_>) {
        let link = scope.out.links[conn.id].link;
        let (value, action) = if conn.carrier.is_sctp() {
            let [least, longest] = rto_bounds(&scope.shared.config, self.gauge.least_round_trip());
            (least.as_micros() as u32, Action::SetRto(link, least, longest))
        } else {
            let unsent = self.gauge.burst().clamp(2 * LEAST_BURST, 16 << 20) as u32;
            (unsent, Action::LimitUnsent(link, unsent as usize))
        };
        if scope.shared.host.inspects && value.abs_diff(self.tuned) > value.min(self.tuned) / 2 {
            self.tuned = value;
            scope.out.links.ask(action);
        }
    }

    /// Lanes take turns by slice; an SCTP record has one. Returns whether that needed no grant.
    #[inline]
    pub(crate) fn plan(
        &mut self,
        conn: &Connection,
        plan: &mut Plan,
        intake: &mut Intake,
        session: &mut Session,
        rivals: Rivals<'_>,
        shared: &Shared,
    ) -> bool {
        let now = shared.now;
        let longest = if conn.is_sealed() {
            shared.plans.longest_sealed(shared.config.memory_limit())
        } else {
            LONG_WRITE as u64
        };
        let burst = if self.terms.is_local { u64::MAX } else { self.gauge.burst() };
        let count = session.lanes.len();
        let mut passed = 0;
        while passed < count && plan.has_room(2) && (plan.size as u64) < burst.min(longest) {
            let slot = if session.turn < count { session.turn } else { 0 };
            session.turn = slot + 1;
            passed += 1;
            let pending = session.lanes[slot].outbound.sendable();
            let most = if conn.is_sealed() { burst.min(longest) } else { burst };
            if pending > 0
                && let Some(permit) = self.flight.permit(pending, most)
                && (self.share.is_none()
                    || self.should_carry(session, slot, permit.size, rivals, now))
            {
                self.plan_slice(plan, intake, &mut session.lanes, slot, permit, now);
                if conn.carrier.is_sctp() {
                    plan.stream = conn.stream_of(session.lanes[slot].number);
                    return !permit.granted;
                }
                // A lane that has more goes on once the others have had their turn.
                passed = usize::from(session.lanes[slot].outbound.sendable() == 0);
            }
        }
        false
    }

    /// A slice goes where it will arrive first. A slower path takes one only while the fastest has
    /// more than twice that path's delay in other bytes to carry, so it never holds a lane up.
    #[inline(never)]
    fn should_carry(
        &self,
        session: &Session,
        slot: usize,
        size: u64,
        rivals: Rivals<'_>,
        now: Time,
    ) -> bool {
        let outbound = &session.lanes[slot].outbound;
        let next = outbound.next();
        let may_carry = |share: &Share| {
            share.may_carry(&session.lanes, slot, next.start..next.start + size, session.room)
        };
        if !self.share.as_deref().is_none_or(may_carry) {
            return false;
        }
        // With no room, the path that has begun a lane is the only one that can go on.
        if rivals.forecasts.is_empty()
            || (session.room == 0 && next.start > outbound.acked && self.is_sound())
        {
            return true;
        }
        let len = (next.end - next.start).min(LEAST_BURST);
        // Bytes that are sent again hold up all behind them.
        let others =
            if next.start < outbound.planned { len } else { len.max((next.end - next.start) / 2) };
        let ours = self.forecast(rivals.is_first, now).arrival(len);
        self.is_sound()
            && !(rivals.take_all_bulk && others > len)
            && self.flight.used() < FIRST_FLIGHT + 2 * self.flight.counts()[1]
            && rivals.forecasts.iter().all(|rival| ours <= rival.arrival(others))
    }

    #[inline]
    fn plan_slice(
        &mut self,
        plan: &mut Plan,
        intake: &mut Intake,
        lanes: &mut Lanes,
        slot: usize,
        permit: Permit,
        now: Time,
    ) {
        plan.reserve_header(Header::LEN + if self.terms.has_offsets { SLICE_HEAD } else { 0 });
        let known = lanes[slot].outbound.planned.max(lanes[slot].outbound.furthest);
        let (range, ends_in_place) = plan.take_from(lanes, slot, permit.size);
        self.sent_again += known.min(range.end).saturating_sub(range.start);
        let answered = lanes.answered(slot);
        let slice = Slice {
            slot,
            range: range.clone(),
            // The application waits for bytes in place, and only the acknowledgement frees them.
            is_awaited: ends_in_place && lanes[slot].number.user_index().is_some(),
            received: answered.map_or(0, |slot| lanes[slot].inbound.received),
            taken: intake.ride(answered),
        };
        self.launch(plan, &lanes[slot], slice, permit, now);
        if let Some(share) = &mut self.share {
            share.carry(lanes, slot, range);
        }
    }

    /// Makes `plan` one slice with a copy of all that the lane has to send, if that is little, and
    /// may go now. Otherwise it changes nothing.
    #[inline(always)]
    pub(crate) fn plan_copy(
        &mut self,
        conn: &Connection,
        plan: &mut Plan,
        intake: &mut Intake,
        (slot, lane): (usize, &mut LaneState),
        credit: &mut Credit,
        now: Time,
    ) -> Option<()> {
        let bytes = lane.outbound.fresh_copies()?;
        let (size, range) = (bytes.len() as u64, lane.outbound.planned..lane.outbound.end);
        if size > LONGEST_COPY.min(credit.available())
            || self.share.is_some()
            || !self.flight.is_open()
        {
            return None;
        }
        let permit = self.flight.permit(size, size).filter(|it| it.size == size && !it.granted)?;
        let (received, taken) = (lane.inbound.received, intake.ride(Some(slot)));
        let slice = Slice { slot, range: range.clone(), is_awaited: false, received, taken };
        self.launch(plan, lane, slice, permit, now);
        plan.end_with_copy(bytes, slot, range);
        if conn.carrier.is_sctp() {
            plan.stream = conn.stream_of(lane.number);
        }
        credit.spent += size;
        lane.outbound.plan_all();
        Some(())
    }

    /// Counts a slice as in flight, and gives `plan` its header.
    #[inline(always)]
    fn launch(
        &mut self,
        plan: &mut Plan,
        lane: &LaneState,
        slice: Slice,
        permit: Permit,
        now: Time,
    ) {
        let (size, was_empty) = (slice.range.end - slice.range.start, self.flight.used() == 0);
        let flags = self.flight.launch(permit, size) | (u8::from(slice.is_awaited) * PROMPT);
        if !self.terms.is_local {
            self.gauge.launched(now, was_empty, self.flight.counts());
            self.used_at = now;
        }
        let header = |kind, spare, size| {
            Header { count: lane.number.0, spare, ..Header::new(kind, flags, size) }
                .encode(ByteOrder::Big)
        };
        if self.terms.has_offsets {
            plan.fill_header(&header(kind::SLICE, slice.taken, SLICE_HEAD as u64 + size));
            let offset = lane.outbound.offset_of(slice.range.start);
            plan.fill_header(
                &(u128::from(offset) << 64 | u128::from(slice.received)).to_be_bytes(),
            );
        } else {
            plan.fill_header(&header(kind::DATA, slice.received as u32, size));
            self.flight.track(slice.slot, slice.range.end);
        }
    }
}

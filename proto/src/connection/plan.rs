//! Chooses the bytes of a connection's next write.

use super::Connection;
use super::flight::Allowance;
use crate::io::Offer;
use crate::regions::Regions;
use crate::session::{Context, Party, Session};
use crate::wire::control::{Control, PROMPT};
use crate::wire::{WireLane, kind};
use crate::{ByteOrder, Header};
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::ops::Range;

/// A write to a stream takes no further frame once it is this long.
const LONG_WRITE: usize = 2 << 20;
/// Keeps a record within the smallest socket buffer.
const MOST_ACKS: usize = 64;

#[derive(Debug)]
enum Part {
    /// Headers and control frames, in the plan's own bytes.
    Inline(Range<usize>),
    Lane(usize, Range<u64>),
}

/// One write. It stays with its connection until the carrier has taken all of it.
#[derive(Debug, Default)]
pub(crate) struct Plan {
    inline: Vec<u8>,
    parts: VecDeque<Part>,
    pub(crate) size: usize,
    pub(crate) stream: u16,
    pub(crate) stamp: u32,
    /// Some of it was written, so nothing else may be until the rest has.
    pub(crate) started: bool,
}

impl Plan {
    pub(crate) fn clear(&mut self) {
        self.inline.clear();
        self.parts.clear();
        (self.size, self.stream, self.started) = (0, 0, false);
    }

    pub(crate) fn uses_lanes(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Lane(..)))
    }

    /// `session` may be absent only if the plan uses no lane.
    #[inline]
    pub(crate) fn slices<'a>(
        &'a self,
        session: Option<&'a Session>,
        regions: &'a Regions,
    ) -> impl Iterator<Item = &'a [u8]> {
        self.parts.iter().filter_map(move |part| match part {
            Part::Inline(range) => Some(&self.inline[range.clone()]),
            Part::Lane(slot, range) => {
                Some(session?.lanes[*slot].outbound.bytes(range.clone(), regions))
            }
        })
    }

    /// The carrier took `len` bytes, at most `size`.
    #[inline]
    pub(crate) fn advance(&mut self, mut len: usize, mut session: Option<&mut Session>) {
        self.size -= len;
        self.started |= len > 0;
        while len > 0
            && let Some(part) = self.parts.front_mut()
        {
            let (taken, finished) = match part {
                Part::Inline(range) => {
                    let taken = len.min(range.len());
                    range.start += taken;
                    (taken, range.start == range.end)
                }
                Part::Lane(slot, range) => {
                    let taken = len.min((range.end - range.start) as usize);
                    range.start += taken as u64;
                    if let Some(session) = &mut session {
                        session.lanes[*slot].outbound.mark_written(range.start);
                    }
                    (taken, range.start == range.end)
                }
            };
            len -= taken;
            if finished {
                self.parts.pop_front();
            }
        }
    }

    /// Makes the plan a copy of itself, `bytes`, and counts its lanes' bytes as written.
    pub(crate) fn detach(&mut self, bytes: &[u8], session: Option<&mut Session>) {
        self.advance(self.size, session);
        self.inline.clear();
        self.prepend(bytes);
    }

    #[inline]
    pub(crate) fn prepend(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.parts.push_front(Part::Inline(self.inline.len()..self.inline.len() + bytes.len()));
            self.inline.extend_from_slice(bytes);
            self.size += bytes.len();
        }
    }

    /// Keeps one part free for the control frames.
    #[inline]
    fn has_room(&self, parts: usize) -> bool {
        self.parts.len() + parts < Offer::MAX_SLICES
    }

    /// Adds up to `most` bytes of a lane. Also says whether they end bytes sent in place.
    #[inline]
    fn take_from(&mut self, session: &mut Session, slot: usize, most: u64) -> (Range<u64>, bool) {
        let outbound = &mut session.lanes[slot].outbound;
        let (start, mut ends_in_place) = (outbound.planned, false);
        while outbound.planned < start + most && self.has_room(1) {
            let (range, in_place) = outbound.plan(start + most - outbound.planned);
            self.size += (range.end - range.start) as usize;
            self.parts.push_back(Part::Lane(slot, range));
            ends_in_place |= in_place;
        }
        (start..outbound.planned, ends_in_place)
    }
}

impl Connection {
    /// Adds lane data to `plan`, and the control frames that are due to the outbox.
    #[inline]
    pub(crate) fn plan_native(
        &mut self,
        plan: &mut Plan,
        session: &mut Session,
        party: &mut Party,
        cx: &mut Context,
    ) {
        if self.flight.is_open() {
            session.issue_requests(party, cx);
            session.admit(&mut self.outbox);
            let by_window = self.plan_frames(plan, session);
            if self.flight.is_on_demand() && !by_window {
                let pending = session.lanes.iter().map(|lane| lane.outbound.sendable()).sum();
                self.flight.want(pending, &mut self.outbox);
            }
        }
        if self.carries_messages()
            && let Some(limit) = party.account.take_news()
        {
            Control::Credit { limit }.append_to(&mut self.outbox);
        }
        if self.ack_due || plan.size > 0 || !self.outbox.is_empty() {
            self.ack_due = !session.append_acks(&mut self.outbox, MOST_ACKS);
            self.unacked_since = None;
        }
    }

    /// Lanes take turns by frame; an SCTP record has one. Returns whether that needed no grant.
    #[inline]
    fn plan_frames(&mut self, plan: &mut Plan, session: &mut Session) -> bool {
        let lanes = session.lanes.len();
        let mut passed = 0;
        while passed < lanes && plan.has_room(2) && plan.size < LONG_WRITE {
            let slot = if session.turn < lanes { session.turn } else { 0 };
            session.turn = slot + 1;
            passed += 1;
            let pending = session.lanes[slot].outbound.sendable();
            if pending > 0
                && let Some(allowance) = self.flight.allow(pending)
            {
                self.plan_frame(plan, session, slot, allowance);
                if self.carrier.is_sctp() {
                    plan.stream = self.stream_of(session.lanes[slot].number);
                    return !allowance.granted;
                }
                passed = 0;
            }
        }
        false
    }

    #[inline]
    fn plan_frame(
        &mut self,
        plan: &mut Plan,
        session: &mut Session,
        slot: usize,
        allowance: Allowance,
    ) {
        let at = plan.inline.len();
        plan.parts.push_back(Part::Inline(at..at + Header::LEN));
        plan.size += Header::LEN;
        let (range, ends_in_place) = plan.take_from(session, slot, allowance.size);
        let size = range.end - range.start;
        let number = session.lanes[slot].number;
        let answered = session.find(number.answers());
        let received = answered.map_or(0, |slot| session.lanes[slot].inbound.tell());
        // The application waits for bytes in place, and only the acknowledgement frees them.
        let awaited = ends_in_place && number.user_index().is_some();
        let flags = self.flight.launch(allowance, slot, range) | (u8::from(awaited) * PROMPT);
        let header = Header {
            count: number.0,
            spare: received as u32,
            ..Header::new(kind::DATA, flags, size)
        };
        plan.inline.extend_from_slice(&header.encode(ByteOrder::Big));
    }

    /// Stream 0 is for control frames, unless it is the only one.
    #[inline]
    fn stream_of(&self, lane: WireLane) -> u16 {
        lane.0.checked_rem(self.streams.saturating_sub(1)).map_or(0, |stream| stream + 1)
    }

    /// The classic wire's name goes alone, just before the first frame at the latest.
    pub(crate) fn plan_classic(&mut self, plan: &mut Plan, session: &mut Session, name: &[u8]) {
        let Some(slot) = session.find(WireLane::user(0)) else { return };
        let outbound = &session.lanes[slot].outbound;
        if outbound.sendable() > 0 && core::mem::take(&mut self.owes_name) {
            self.outbox.extend_from_slice(name);
        }
        if self.outbox.is_empty() {
            let most = if self.carrier.is_sctp() {
                outbound.until_cut().min(self.send_buffer.max(1))
            } else {
                outbound.sendable().min(LONG_WRITE as u64)
            };
            plan.take_from(session, slot, most);
        }
    }
}

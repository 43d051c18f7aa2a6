//! What two endpoints share across connections: their lanes, counts and requests.

mod classic;
mod context;
mod origin;
mod receive;
mod send;
mod target;

pub(crate) use context::{Context, Party};
pub(crate) use receive::Source;
pub(crate) use send::Payload;

use crate::lane::credit::Credit;
use crate::lane::inbound::Inbound;
use crate::lane::outbound::Outbound;
use crate::reassembly::Framing;
use crate::wire::WireLane;
use crate::wire::control::{Control, Counts};
use crate::{Cause, Event, Fault, OpError};
use alloc::vec::Vec;
use core::ops::Range;
use origin::Requests;

#[derive(Debug)]
pub(crate) struct LaneState {
    pub(crate) number: WireLane,
    pub(crate) outbound: Outbound,
    pub(crate) inbound: Inbound,
}

#[derive(Debug)]
pub(crate) struct Session {
    /// Chosen by the higher name; 0 before the first handshake.
    pub(crate) id: u64,
    /// The peer is known to have `id` too.
    pub(crate) confirmed: bool,
    framing: Framing,
    /// Those that were ever used; a lane's place here is its slot.
    pub(crate) lanes: Vec<LaneState>,
    /// The slot to look at first for the next fragment.
    pub(crate) turn: usize,
    pub(crate) credit: Credit,
    /// Unacknowledged bytes on the application's lanes.
    pub(crate) queued: u64,
    requests: Requests,
}

impl Session {
    pub(crate) fn new(framing: Framing) -> Session {
        let (lanes, credit, requests) = Default::default();
        Session { id: 0, confirmed: false, framing, lanes, turn: 0, credit, queued: 0, requests }
    }

    /// Takes effect only while no frame is queued or half received.
    pub(crate) fn reframe(&mut self, framing: Framing) {
        if self.framing != framing && self.is_idle() && !self.is_mid_frame() {
            self.framing = framing;
            self.lanes.iter_mut().for_each(|lane| lane.inbound = Inbound::new(framing));
        }
    }

    #[inline]
    pub(crate) fn find(&self, number: WireLane) -> Option<usize> {
        self.lanes.iter().position(|lane| lane.number == number)
    }

    #[inline]
    pub(crate) fn slot(&mut self, number: WireLane) -> usize {
        self.find(number).unwrap_or_else(|| self.add_lane(number))
    }

    #[cold]
    fn add_lane(&mut self, number: WireLane) -> usize {
        let (outbound, inbound) = (Outbound::default(), Inbound::new(self.framing));
        self.lanes.reserve_exact(1);
        self.lanes.push(LaneState { number, outbound, inbound });
        self.lanes.len() - 1
    }

    pub(crate) fn is_mid_frame(&self) -> bool {
        self.lanes.iter().any(|lane| lane.inbound.reassembler.finish().is_err())
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.requests.is_empty() && self.lanes.iter().all(|lane| lane.outbound.queued() == 0)
    }

    /// Takes the low 32 bits of the peer's count. Returns the lane's slot and how far that moved
    /// it, unless it is old news.
    #[inline]
    pub(crate) fn take_ack(
        &mut self,
        number: WireLane,
        count: u32,
        party: &mut Party,
        cx: &mut Context,
    ) -> Result<Option<(usize, Range<u64>)>, Fault> {
        let Some(slot) = self.find(number) else { return Ok(None) };
        let outbound = &self.lanes[slot].outbound;
        let Some(position) = outbound.widen(count)? else { return Ok(None) };
        let moved = outbound.acked..position;
        self.acknowledge(slot, position, party, cx);
        Ok(Some((slot, moved)))
    }

    #[inline]
    fn acknowledge(&mut self, slot: usize, position: u64, party: &mut Party, cx: &mut Context) {
        let lane = &mut self.lanes[slot];
        let freed = position - lane.outbound.acked;
        let range = lane.outbound.acknowledge(position, &mut cx.store);
        if let Some(index) = lane.number.user_index() {
            self.queued -= freed;
            report(party, index, range, Ok(()), cx);
            if lane.outbound.queued() == 0 || self.queued <= cx.send_queue - cx.send_queue / 4 {
                party.wake(cx);
            }
        }
    }

    /// Appends up to `most` acknowledgements. Returns whether none is left to send.
    #[inline]
    pub(crate) fn append_acks(&mut self, out: &mut Vec<u8>, most: usize) -> bool {
        let mut owed = self.lanes.iter_mut().filter(|l| l.inbound.told != l.inbound.received);
        for lane in owed.by_ref().take(most) {
            Control::Ack { lane: lane.number, received: lane.inbound.tell() as u32 }.append_to(out);
        }
        owed.next().is_none()
    }

    pub(crate) fn append_resume(&mut self, out: &mut Vec<u8>) {
        let mut counts = Vec::new();
        for lane in self.lanes.iter_mut().filter(|lane| lane.inbound.received > 0) {
            Counts::append(&mut counts, lane.number, lane.inbound.tell());
        }
        Control::Resume { session: self.id, counts: Counts(&counts) }.append_to(out);
    }

    /// Goes on from what the peer says it has.
    pub(crate) fn resume(
        &mut self,
        counts: Counts<'_>,
        party: &mut Party,
        cx: &mut Context,
    ) -> Result<(), Fault> {
        for slot in 0..self.lanes.len() {
            let lane = &self.lanes[slot];
            let count = counts.iter().find(|&(number, _)| number == lane.number);
            let position = lane.outbound.locate(count.map_or(0, |(_, count)| count))?;
            self.acknowledge(slot, position, party, cx);
            self.lanes[slot].outbound.rewind();
        }
        if let Some((_, asked)) = &mut self.credit.short {
            *asked = false;
        }
        Ok(())
    }

    /// Starts session `id`. A lane with nothing in doubt keeps its queue; any other fails whole,
    /// since going on would leave a gap in it.
    pub(crate) fn renew(&mut self, id: u64, party: &mut Party, cx: &mut Context) {
        self.reset(Cause::Restarted, true, party, cx);
        self.id = id;
    }

    /// Fails all that is queued.
    pub(crate) fn end(&mut self, cause: Cause, party: &mut Party, cx: &mut Context) {
        self.reset(cause, false, party, cx);
    }

    fn reset(&mut self, cause: Cause, carry_over: bool, party: &mut Party, cx: &mut Context) {
        let requests_kept = self.reset_requests(cause, carry_over, party, cx);
        for lane in &mut self.lanes {
            let kept = match lane.number {
                WireLane::REQUESTS => requests_kept,
                WireLane::REPLIES => false,
                _ => carry_over && !lane.outbound.is_in_doubt(),
            };
            if !kept {
                let dropped = lane.outbound.queued();
                let [unknown, unsent] = lane.outbound.abandon(&mut cx.store);
                if let Some(index) = lane.number.user_index() {
                    self.queued -= dropped;
                    report(party, index, unknown, Err(OpError::Unknown(cause)), cx);
                    report(party, index, unsent, Err(OpError::NotSent(cause)), cx);
                }
            }
            lane.outbound.start_session();
            let inbound = core::mem::replace(&mut lane.inbound, Inbound::new(self.framing));
            receive::discard(inbound, party, cx);
        }
        (self.id, self.confirmed, self.credit) = (0, false, Credit::default());
        party.wake(cx);
    }
}

#[inline]
fn report(
    party: &Party,
    index: u8,
    range: Range<u64>,
    result: Result<(), OpError>,
    cx: &mut Context,
) {
    if !range.is_empty() {
        cx.store.events.push_back(Event::Sent { lane: party.id.lane(index), range, result });
    }
}

//! A session from its start to its end.

use crate::error::{Cause, Fault};
use crate::lane::credit::Credit;
use crate::lane::inbound::Inbound;
use crate::reassembly::Framing;
use crate::session::context::{Context, Party};
use crate::session::lanes::Lanes;
use crate::session::origin::Requests;
use crate::session::receive::Receiver;
use crate::wire::control::{Control, Counts};
use crate::wire::lane::WireLane;
use alloc::vec::Vec;

#[derive(Debug)]
pub(crate) struct Session {
    /// Chosen by the higher name; 0 before the first handshake.
    pub(crate) id: u64,
    /// The peer is known to have `id` too.
    pub(crate) confirmed: bool,
    pub(crate) lanes: Lanes,
    /// The slot to look at first for the next slice.
    pub(crate) turn: usize,
    pub(crate) credit: Credit,
    pub(crate) requests: Requests,
    /// How much the peer can keep of bytes that come ahead of their turn.
    pub(crate) room: u64,
    /// It was founded sealed, and takes no path in the clear.
    pub(crate) is_sealed: bool,
    /// It is the peer's own, not that of a further rail.
    pub(crate) is_first: bool,
}

impl Session {
    pub(crate) fn new(framing: Framing, is_first: bool) -> Session {
        let (credit, requests) = Default::default();
        Session {
            id: 0,
            confirmed: false,
            lanes: Lanes::new(framing),
            turn: 0,
            credit,
            requests,
            room: 0,
            is_sealed: false,
            is_first,
        }
    }

    /// Takes effect only while no frame is queued or half received.
    pub(crate) fn reframe(&mut self, framing: Framing) {
        if self.lanes.framing != framing && self.is_idle() {
            self.lanes.framing = framing;
            self.lanes.iter_mut().for_each(|lane| lane.inbound = Inbound::new(framing));
        }
    }

    /// Whether nothing is queued, awaited or half received.
    pub(crate) fn is_idle(&self) -> bool {
        self.requests.is_empty()
            && self.lanes.iter().all(|lane| lane.outbound.queued() == 0)
            && !self.lanes.is_mid_frame()
    }

    /// Whether every byte and request has been put into a write.
    #[inline]
    pub(crate) fn is_all_planned(&self) -> bool {
        !self.requests.has_unissued()
            && self.lanes.iter().all(|lane| lane.outbound.is_all_planned())
    }

    /// The slot of an application's lane, if nothing else has yet to be put into a write.
    #[inline(always)]
    pub(crate) fn lone_sender(&self) -> Option<usize> {
        if self.requests.has_unissued() || self.credit.short.is_some() {
            return None;
        }
        let mut senders =
            self.lanes.iter().enumerate().filter(|(_, lane)| !lane.outbound.is_all_planned());
        let (slot, lane) = senders.next()?;
        (lane.number.user_index().is_some() && senders.next().is_none()).then_some(slot)
    }

    #[inline]
    pub(crate) fn receiver<'a>(
        &'a mut self,
        slot: usize,
        party: &'a mut Party,
        cx: &'a mut Context,
    ) -> Receiver<'a> {
        Receiver { lanes: &mut self.lanes, requests: &mut self.requests, slot, party, cx }
    }

    pub(crate) fn append_resume(&self, out: &mut Vec<u8>) {
        let mut counts = Vec::new();
        for lane in self.lanes.iter().filter(|lane| lane.inbound.received > 0) {
            Counts::append(&mut counts, lane.number, lane.inbound.received);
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
        self.lanes.drop_early(&mut cx.store);
        for slot in 0..self.lanes.len() {
            let lane = &self.lanes[slot];
            let count = counts.iter().find(|&(number, _)| number == lane.number);
            let position = lane.outbound.locate(count.map_or(0, |(_, count)| count))?;
            self.lanes.acknowledge(slot, position, party, cx);
            self.lanes[slot].outbound.rewind();
        }
        Ok(())
    }

    /// Starts session `id`. A lane with nothing in doubt keeps its queue, unless that was meant
    /// for the old session alone; any other fails whole, since going on would leave a gap in it.
    pub(crate) fn renew(&mut self, id: u64, party: &mut Party, cx: &mut Context) {
        self.reset(Cause::Restarted, !(cx.binds_operations && self.confirmed), party, cx);
        self.id = id;
    }

    /// Fails all that is queued.
    pub(crate) fn end(&mut self, cause: Cause, party: &mut Party, cx: &mut Context) {
        self.reset(cause, false, party, cx);
    }

    fn reset(&mut self, cause: Cause, carry_over: bool, party: &mut Party, cx: &mut Context) {
        self.lanes.drop_early(&mut cx.store);
        (self.room, self.is_sealed) = (0, false);
        let requests_kept = self.requests.reset(&self.lanes, cause, carry_over, party, cx);
        for slot in 0..self.lanes.len() {
            let kept = match self.lanes[slot].number {
                WireLane::REQUESTS => requests_kept,
                WireLane::REPLIES => false,
                _ => carry_over && !self.lanes[slot].outbound.is_in_doubt(),
            };
            if !kept {
                self.lanes.abandon(slot, cause, party, cx);
            }
            self.lanes[slot].outbound.start_session();
            self.receiver(slot, party, cx).discard();
        }
        (self.id, self.confirmed, self.credit) = (0, false, Credit::default());
        party.wake(cx);
    }
}

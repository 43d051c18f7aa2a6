//! Queues messages, and admits them as credit allows.

use super::{Context, Session};
use crate::lane::outbound::Data;
use crate::reassembly::Framing;
use crate::wire::control::Control;
use crate::wire::{WireLane, kind};
use crate::{Buffer, ByteOrder, Header};
use alloc::vec::Vec;
use bytes::Bytes;

/// A message: parts to copy, then perhaps bytes that stay in place.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Payload<'a> {
    pub(crate) parts: &'a [&'a [u8]],
    pub(crate) in_place: Option<&'a Bytes>,
}

impl Payload<'_> {
    #[inline]
    pub(crate) fn copied(self) -> usize {
        self.parts.iter().fold(0, |sum, part| part.len().saturating_add(sum))
    }

    #[inline]
    pub(crate) fn len(self) -> usize {
        self.copied().saturating_add(self.in_place.map_or(0, Bytes::len))
    }
}

impl Session {
    /// Whether the queue takes one more message on this lane. A lane with nothing queued is not
    /// held up by the others, nor a peer with nothing queued by other peers.
    #[inline]
    pub(crate) fn accepts(&self, slot: usize, cx: &Context) -> bool {
        let has_room = self.queued < cx.send_queue || self.lanes[slot].outbound.queued() == 0;
        has_room && (self.queued == 0 || (cx.store.send_pool.queued_bytes as u64) < cx.copy_limit)
    }

    /// Queues a copy on the native wire, if the lane accepts it and its last buffer has room.
    #[inline(always)]
    pub(crate) fn pack(
        &mut self,
        index: u8,
        tag: u8,
        payload: Payload<'_>,
        cx: &Context,
    ) -> Option<u64> {
        let slot = self.find(WireLane::user(index))?;
        if self.framing != Framing::Native || !self.accepts(slot, cx) {
            return None;
        }
        let len = payload.copied();
        let frame_len = len.checked_add(Header::LEN)?;
        let (buffer, number) = self.lanes[slot].outbound.append_message(frame_len)?;
        buffer.extend_from_slice(&Header::new(kind::SEND, tag, len as u64).encode(ByteOrder::Big));
        payload.parts.iter().for_each(|part| buffer.extend_from_slice(part));
        self.queued += frame_len as u64;
        Some(number)
    }

    #[inline]
    pub(crate) fn enqueue(
        &mut self,
        slot: usize,
        tag: u8,
        payload: Payload<'_>,
        cx: &mut Context,
    ) -> u64 {
        let header = Header::new(kind::SEND, tag, payload.len() as u64);
        let outbound = &mut self.lanes[slot].outbound;
        let buffer = outbound.append(Header::LEN + payload.copied(), &mut cx.store);
        buffer.extend_from_slice(&header.encode(self.framing.order()));
        payload.parts.iter().for_each(|part| buffer.extend_from_slice(part));
        if let Some(body) = payload.in_place {
            outbound.push(Data::Shared(body.clone()), &mut cx.store);
        }
        let parts = payload.parts.iter().map(|part| part.len());
        self.end_message(slot, header, parts.chain(payload.in_place.map(Bytes::len)), cx)
    }

    pub(crate) fn enqueue_buffer(
        &mut self,
        slot: usize,
        tag: u8,
        buffer: Buffer,
        cx: &mut Context,
    ) -> u64 {
        let len = buffer.len();
        let header = Header::new(kind::SEND, tag, len as u64);
        let mut frame = cx.store.send_pool.redeem(buffer);
        frame[..Header::LEN].copy_from_slice(&header.encode(self.framing.order()));
        self.lanes[slot].outbound.push(Data::Packed(frame), &mut cx.store);
        self.end_message(slot, header, [len].into_iter(), cx)
    }

    #[inline]
    fn end_message(
        &mut self,
        slot: usize,
        header: Header,
        pieces: impl Iterator<Item = usize>,
        cx: &mut Context,
    ) -> u64 {
        let frame_len = Header::LEN as u64 + header.size;
        self.queued += frame_len;
        if self.framing != Framing::Native {
            self.cut_pieces(slot, frame_len, pieces, cx);
        }
        self.lanes[slot].outbound.end_message(&mut cx.store)
    }

    /// Whether every byte and request has been put into a transmit.
    #[inline]
    pub(crate) fn is_all_planned(&self) -> bool {
        !self.requests.has_unissued()
            && self.credit.short.is_none()
            && self.lanes.iter().all(|lane| lane.outbound.planned == lane.outbound.end)
    }

    /// Spends credit on queued messages, and asks for more if one is left waiting. That one goes
    /// first next time, or small messages could starve a large one.
    #[inline]
    pub(crate) fn admit(&mut self, out: &mut Vec<u8>) {
        let mut first = 0;
        if let Some((slot, _)) = self.credit.short {
            let outbound = &mut self.lanes[slot].outbound;
            let need = outbound.next_cost().unwrap_or(0);
            if need > self.credit.available() {
                return self.ask(slot, need, out);
            }
            self.credit.spent += outbound.admit(need);
            self.credit.short = None;
            first = slot + 1;
        }
        for slot in (first..self.lanes.len()).chain(0..first) {
            let lane = &mut self.lanes[slot];
            if lane.outbound.admitted == lane.outbound.end {
                continue;
            }
            if lane.number.user_index().is_none() {
                lane.outbound.admitted = lane.outbound.end;
                continue;
            }
            self.credit.spent += lane.outbound.admit(self.credit.available());
            if lane.outbound.admitted < lane.outbound.end {
                let need = lane.outbound.next_cost().unwrap_or(0);
                return self.ask(slot, need, out);
            }
        }
    }

    fn ask(&mut self, slot: usize, need: u64, out: &mut Vec<u8>) {
        if self.credit.short.replace((slot, true)) != Some((slot, true)) {
            Control::Ask { spent: self.credit.spent, need }.append_to(out);
        }
        // Requests and replies need no credit, so they never wait behind a message.
        for lane in self.lanes.iter_mut().filter(|lane| lane.number.user_index().is_none()) {
            lane.outbound.admitted = lane.outbound.end;
        }
    }
}

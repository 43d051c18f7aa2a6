//! Queues messages, and admits them as credit allows.

use crate::lane::backlog::Data;
use crate::lane::credit::Credit;
use crate::pool::send::Buffer;
use crate::reassembly::Framing;
use crate::session::classic;
use crate::session::context::Context;
use crate::session::lanes::Lanes;
use crate::wire::header::{ByteOrder, Header, kind};
use crate::wire::lane::WireLane;
use alloc::vec::Vec;
use bytes::Bytes;

/// A message: parts to copy, then perhaps bytes that stay in place.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Payload<'a> {
    parts: &'a [&'a [u8]],
    in_place: Option<&'a Bytes>,
    copied: usize,
}

impl<'a> Payload<'a> {
    #[inline(always)]
    pub(crate) fn new(parts: &'a [&'a [u8]], in_place: Option<&'a Bytes>) -> Payload<'a> {
        let copied = parts.iter().fold(0, |sum, part| part.len().saturating_add(sum));
        Payload { parts, in_place, copied }
    }

    #[inline]
    pub(crate) fn copied(self) -> usize {
        self.copied
    }

    #[inline]
    pub(crate) fn len(self) -> usize {
        self.copied.saturating_add(self.in_place.map_or(0, Bytes::len))
    }

    #[inline(always)]
    fn append_to(self, buffer: &mut Vec<u8>, header: [u8; Header::LEN]) {
        buffer.extend_from_slice(&header);
        for part in self.parts.iter().filter(|part| !part.is_empty()) {
            buffer.extend_from_slice(part);
        }
    }
}

/// Queues a copy on the native wire, if the lane accepts it and its last buffer has room.
#[inline(always)]
pub(crate) fn pack(
    lanes: &mut Lanes,
    index: u8,
    tag: u8,
    payload: Payload<'_>,
    cx: &Context,
) -> Option<u64> {
    let slot = lanes.find(WireLane::user(index))?;
    if lanes.framing != Framing::Native || !lanes.accepts(slot, cx) {
        return None;
    }
    let len = payload.copied();
    let frame_len = len.checked_add(Header::LEN)?;
    let (buffer, number) = lanes[slot].outbound.append_message(frame_len)?;
    payload.append_to(buffer, Header::new(kind::SEND, tag, len as u64).encode(ByteOrder::Big));
    lanes.queued += frame_len as u64;
    Some(number)
}

#[inline(always)]
pub(crate) fn enqueue(
    lanes: &mut Lanes,
    slot: usize,
    tag: u8,
    payload: Payload<'_>,
    cx: &mut Context,
) -> u64 {
    let header = Header::new(kind::SEND, tag, payload.len() as u64);
    if lanes.queued > 0 || lanes.framing != Framing::Native || payload.in_place.is_some() {
        return enqueue_behind(lanes, slot, header, payload, cx);
    }
    let frame_len = Header::LEN + payload.copied();
    lanes.queued = frame_len as u64;
    lanes[slot].outbound.first_message(frame_len, &mut cx.store, |buffer| {
        payload.append_to(buffer, header.encode(ByteOrder::Big));
    })
}

#[inline(never)]
fn enqueue_behind(
    lanes: &mut Lanes,
    slot: usize,
    header: Header,
    payload: Payload<'_>,
    cx: &mut Context,
) -> u64 {
    let order = lanes.framing.order();
    let outbound = &mut lanes[slot].outbound;
    let buffer = outbound.append(Header::LEN + payload.copied(), &mut cx.store);
    payload.append_to(buffer, header.encode(order));
    if let Some(body) = payload.in_place {
        outbound.push(Data::Shared(body.clone()), &mut cx.store);
    }
    let parts = payload.parts.iter().map(|part| part.len());
    end_message(lanes, slot, header, parts.chain(payload.in_place.map(Bytes::len)), cx)
}

pub(crate) fn enqueue_buffer(
    lanes: &mut Lanes,
    slot: usize,
    tag: u8,
    buffer: Buffer,
    cx: &mut Context,
) -> u64 {
    let len = buffer.len();
    let header = Header::new(kind::SEND, tag, len as u64);
    let mut frame = cx.store.send_pool.redeem(buffer);
    frame[..Header::LEN].copy_from_slice(&header.encode(lanes.framing.order()));
    lanes[slot].outbound.push(Data::Packed(frame), &mut cx.store);
    end_message(lanes, slot, header, [len].into_iter(), cx)
}

#[inline]
fn end_message(
    lanes: &mut Lanes,
    slot: usize,
    header: Header,
    pieces: impl Iterator<Item = usize>,
    cx: &mut Context,
) -> u64 {
    let frame_len = Header::LEN as u64 + header.size;
    lanes.queued += frame_len;
    if lanes.framing != Framing::Native {
        classic::cut_pieces(&mut lanes[slot].outbound, frame_len, pieces, cx);
    }
    lanes[slot].outbound.end_message(&mut cx.store)
}

/// Spends credit on queued messages. Returns the cost of one that is left waiting. That one goes
/// first next time, or small messages could starve a large one.
#[inline]
pub(crate) fn admit(lanes: &mut Lanes, credit: &mut Credit) -> Option<u64> {
    let mut first = 0;
    if let Some(slot) = credit.short {
        let outbound = &mut lanes[slot].outbound;
        let need = outbound.next_cost();
        if need <= credit.available() {
            credit.spent += outbound.admit(need);
            (credit.short, first) = (None, slot + 1);
        }
    }
    for slot in (first..lanes.len()).chain(0..first) {
        let lane = &mut lanes[slot];
        let outbound = &mut lane.outbound;
        if lane.number.user_index().is_none() {
            // Requests and replies need no credit, so they never wait behind a message.
            outbound.admitted = outbound.end;
        } else if outbound.admitted < outbound.end && credit.short.is_none() {
            credit.spent += outbound.admit(credit.available());
            credit.short = (outbound.admitted < outbound.end).then_some(slot);
        }
    }
    credit.short.map(|slot| lanes[slot].outbound.next_cost())
}

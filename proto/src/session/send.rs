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
    buffer.extend_from_slice(&Header::new(kind::SEND, tag, len as u64).encode(ByteOrder::Big));
    payload.parts.iter().for_each(|part| buffer.extend_from_slice(part));
    lanes.queued += frame_len as u64;
    Some(number)
}

#[inline]
pub(crate) fn enqueue(
    lanes: &mut Lanes,
    slot: usize,
    tag: u8,
    payload: Payload<'_>,
    cx: &mut Context,
) -> u64 {
    let header = Header::new(kind::SEND, tag, payload.len() as u64);
    let order = lanes.framing.order();
    let outbound = &mut lanes[slot].outbound;
    let buffer = outbound.append(Header::LEN + payload.copied(), &mut cx.store);
    buffer.extend_from_slice(&header.encode(order));
    payload.parts.iter().for_each(|part| buffer.extend_from_slice(part));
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

//! Where the classic wire's one lane differs: message boundaries, puts by address, and no
//! acknowledgements.

use crate::error::Fault;
use crate::ids::{OpId, RegionId};
use crate::lane::inbound::{Purpose, Sink};
use crate::lane::outbound::Outbound;
use crate::operations::Outcome;
use crate::session::context::{Context, Party};
use crate::session::lanes::Lanes;
use crate::session::origin::{Awaited, Requests, append_request};
use crate::wire::classic::{Descriptor, MAX_DESCRIPTORS, MAX_RECORD, PUT_TAG};
use crate::wire::header::{ByteOrder, Header, kind};
use crate::wire::lane::WireLane;
use alloc::vec::Vec;

/// A descriptor's length has 32 bits.
const LARGEST_SEGMENT: u64 = 1 << 30;

/// Cuts the frame just queued as the original does, whose receiver depends on it: the header
/// and each piece start a message, and no message is over `MAX_RECORD`.
pub(super) fn cut_pieces(
    lane: &mut Outbound,
    frame_len: u64,
    pieces: impl Iterator<Item = usize>,
    cx: &mut Context,
) {
    let mut position = lane.end - frame_len;
    for mut piece in [Header::LEN].into_iter().chain(pieces) {
        while piece > 0 {
            let record = piece.min(MAX_RECORD);
            piece -= record;
            position += record as u64;
            lane.cut(position, &mut cx.store);
        }
    }
    lane.admitted = lane.end;
}

/// Queues a frame for each segment, in line with the messages.
pub(crate) fn enqueue_put(
    lanes: &mut Lanes,
    requests: &mut Requests,
    op: OpId,
    target: ByteOrder,
    cx: &mut Context,
) {
    let slot = lanes.slot(WireLane::user(0));
    let mut share = 0..cx.operations.get(op).len();
    while !share.is_empty() {
        let operation = cx.operations.get(op);
        operation.open += 1;
        let piece = operation.piece(&share, LARGEST_SEGMENT);
        share.start += piece.len;
        let address = (operation.key as u64).wrapping_add(piece.remote);
        let descriptor = Descriptor { address, len: piece.len as u32 }.encode(target);
        let header = Header { count: 1, ..Header::new(kind::PUT, PUT_TAG, piece.len) };
        let header = header.encode(lanes.framing.order());
        let frame = append_request(&mut lanes[slot].outbound, header, &descriptor, &piece, cx);
        let frame_len = frame.end - frame.start;
        lanes.queued += frame_len;
        cut_pieces(
            &mut lanes[slot].outbound,
            frame_len,
            [Descriptor::LEN, piece.data.len()].into_iter(),
            cx,
        );
        requests.awaited.push_back(Awaited { op, frame, local: 0, len: piece.len });
    }
}

/// Completes all that has been written.
pub(crate) fn settle_written(
    lanes: &mut Lanes,
    requests: &mut Requests,
    party: &mut Party,
    cx: &mut Context,
) {
    let Some(slot) = lanes.find(WireLane::user(0)) else { return };
    let written = lanes[slot].outbound.written;
    lanes.acknowledge(slot, written, party, cx);
    while let Some(&Awaited { op, .. }) =
        requests.awaited.front().filter(|put| put.frame.end <= written)
    {
        requests.awaited.pop_front();
        party.end_piece(op, Outcome::Applied(None), cx);
    }
}

pub(super) fn begin_put(header: Header, cx: &mut Context) -> Result<Sink, Fault> {
    match header.kind {
        kind::PUT if header.count > MAX_DESCRIPTORS => {
            Err(Fault::Malformed("too many descriptors"))
        }
        kind::PUT => {
            let len = usize::from(header.count) * Descriptor::LEN;
            Ok(Sink::buffer(Purpose::Descriptors(header), len, &mut cx.store))
        }
        kind::GET => Err(Fault::Malformed("the classic wire has no get")),
        unknown => Err(Fault::UnknownFrame(unknown)),
    }
}

/// Checks every descriptor before any byte is written.
pub(super) fn open_segments(
    header: Header,
    descriptors: &[u8],
    cx: &mut Context,
) -> Result<Option<Sink>, Fault> {
    let regions = &mut cx.store.regions;
    let mut segments = Vec::new();
    for descriptor in descriptors.as_chunks().0.iter().rev() {
        let Descriptor { address, len } = Descriptor::decode(descriptor, cx.byte_order);
        let (region, offset) = regions.open_address(address, len.into()).ok_or(Fault::StrayPut)?;
        segments.push((region, offset, u64::from(len)));
    }
    if segments.iter().map(|&(_, _, len)| len).sum::<u64>() != header.size {
        return Err(Fault::Malformed("a put's descriptors do not add up to its size"));
    }
    segments.iter().for_each(|&(region, ..)| regions.pin(region));
    Ok(next_segment(segments))
}

pub(super) fn next_segment(mut rest: Vec<(RegionId, u64, u64)>) -> Option<Sink> {
    let (region, offset, len) = rest.pop()?;
    Some(Sink::region(Purpose::Segments(rest), region, offset, len))
}

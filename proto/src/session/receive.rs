//! Turns a lane's bytes into messages, and routes the other frames.

use super::{Context, Party, Session};
use crate::lane::inbound::{Inbound, Purpose, Sink, Target};
use crate::lane::{Layout, Store};
use crate::reassembly::{Framing, Piece};
use crate::wire::{WireLane, kind};
use crate::{Batch, Fault, Header};
use bytes::Bytes;

/// Less than this is not worth a read of its own.
const LEAST_DIRECT: u64 = 4 << 10;

/// The buffer that a read filled.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Source<'a> {
    pub(crate) bytes: &'a Bytes,
    /// A shorter batch is copied out, so as not to pin all of the buffer.
    pub(crate) least_pinned: usize,
}

impl Session {
    /// `input` lies within `source`.
    #[inline]
    pub(crate) fn receive(
        &mut self,
        slot: usize,
        mut input: &[u8],
        source: Source<'_>,
        party: &mut Party,
        cx: &mut Context,
    ) -> Result<(), Fault> {
        self.lanes[slot].inbound.received += input.len() as u64;
        while !input.is_empty() {
            self.take_whole_messages(slot, &mut input, source, party, cx)?;
            match self.lanes[slot].inbound.reassembler.next(&mut input) {
                None => break,
                Some(Piece::Header(header)) => {
                    self.lanes[slot].inbound.sink = Some(self.begin(slot, header, party, cx)?);
                    self.empty_full_sinks(slot, party, cx)?;
                }
                Some(Piece::Body(body)) => self.pour(slot, body, party, cx)?,
            }
        }
        Ok(())
    }

    /// Delivers, as one batch, the whole messages at the front of `input`.
    #[inline]
    fn take_whole_messages(
        &mut self,
        slot: usize,
        input: &mut &[u8],
        source: Source<'_>,
        party: &mut Party,
        cx: &mut Context,
    ) -> Result<(), Fault> {
        let lane = &self.lanes[slot];
        let (Some(index), Ok(())) = (lane.number.user_index(), lane.inbound.reassembler.finish())
        else {
            return Ok(());
        };
        let order = self.framing.order();
        let (mut rest, mut count) = (*input, 0);
        while let Some((header, after)) = rest.split_first_chunk() {
            let Header { kind, size, .. } = Header::decode(header, order);
            if kind != kind::SEND || size > cx.largest_arrival.min(after.len() as u64) {
                break;
            }
            (rest, count) = (&after[size as usize..], count + 1);
        }
        if count == 0 {
            return Ok(());
        }
        let frames = &input[..input.len() - rest.len()];
        *input = rest;
        self.charge(frames.len() as u64, party)?;
        let bytes = if frames.len() >= source.least_pinned {
            source.bytes.slice_ref(frames)
        } else {
            cx.store.receive_pool.copy(frames)
        };
        let (lane, layout) = (party.id.lane(index), Layout::Frames(order));
        party.deliver(Batch { lane, name: party.name, layout, count, bytes }, cx);
        Ok(())
    }

    #[inline]
    fn charge(&self, cost: u64, party: &mut Party) -> Result<(), Fault> {
        if self.framing == Framing::Native { party.account.charge(cost) } else { Ok(()) }
    }

    fn begin(
        &mut self,
        slot: usize,
        header: Header,
        party: &mut Party,
        cx: &mut Context,
    ) -> Result<Sink, Fault> {
        match (self.lanes[slot].number, header.kind) {
            (WireLane::REQUESTS, _) => super::target::begin_request(header, cx),
            (WireLane::REPLIES, _) => self.begin_reply(header, cx),
            (_, kind::SEND) => {
                if header.size > cx.largest_arrival {
                    return Err(Fault::Oversized { size: header.size, limit: cx.largest_arrival });
                }
                let cost = Header::LEN as u64 + header.size;
                self.charge(cost, party)?;
                party.account.assembling += cost;
                let purpose = Purpose::Message { tag: header.tag };
                Ok(Sink::buffer(purpose, header.size as usize, &mut cx.store))
            }
            _ if self.framing != Framing::Native => super::classic::begin_put(header, cx),
            (_, unknown) => Err(Fault::UnknownFrame(unknown)),
        }
    }

    fn pour(
        &mut self,
        slot: usize,
        mut body: &[u8],
        party: &mut Party,
        cx: &mut Context,
    ) -> Result<(), Fault> {
        while !body.is_empty() {
            let sink = self.lanes[slot].inbound.sink.as_mut();
            let sink = sink.expect("a frame's sinks take as many bytes as its body has");
            let now;
            (now, body) = body.split_at(sink.remaining.min(body.len() as u64) as usize);
            if let Some(space) = sink.space(now.len(), &mut cx.store) {
                space.copy_from_slice(now);
            }
            sink.advance(now.len());
            self.empty_full_sinks(slot, party, cx)?;
        }
        Ok(())
    }

    fn empty_full_sinks(
        &mut self,
        slot: usize,
        party: &mut Party,
        cx: &mut Context,
    ) -> Result<(), Fault> {
        while let Some(mut sink) = self.lanes[slot].inbound.sink.take_if(|s| s.remaining == 0) {
            let next = match &mut sink.purpose {
                &mut Purpose::Message { tag } => {
                    self.deliver_body(slot, tag, sink, party, cx);
                    continue;
                }
                &mut Purpose::Request(header) => self.execute(header, sink.gathered(), cx),
                &mut Purpose::Put { status } => self.reply(status, &[], cx).map(|()| None),
                &mut Purpose::Reply { status } => {
                    self.finish_reply(status, sink.gathered(), party, cx).map(|()| None)
                }
                &mut Purpose::Descriptors(header) => {
                    super::classic::open_segments(header, sink.gathered(), cx)
                }
                Purpose::Segments(rest) => Ok(super::classic::next_segment(core::mem::take(rest))),
            };
            sink.release(&mut cx.store);
            self.lanes[slot].inbound.sink = next?;
        }
        Ok(())
    }

    fn deliver_body(&self, slot: usize, tag: u8, sink: Sink, party: &mut Party, cx: &mut Context) {
        if let (Target::Buffer(buffer), Some(index)) =
            (sink.target, self.lanes[slot].number.user_index())
        {
            let bytes = cx.store.receive_pool.lend(buffer, sink.at);
            let lane = party.id.lane(index);
            let batch =
                Batch { lane, name: party.name, layout: Layout::Body(tag), count: 1, bytes };
            party.account.assembling -= batch.cost();
            party.deliver(batch, cx);
        }
    }

    /// How many of the lane's next `available` bytes are worth reading straight to their place,
    /// and whether they belong to a body so large that another is likely to follow.
    #[inline]
    pub(crate) fn direct_len(&self, slot: usize, available: u64) -> Option<(usize, bool)> {
        let sink = self.lanes[slot].inbound.sink.as_ref()?;
        let len = sink.remaining.min(available);
        let worthwhile = len >= LEAST_DIRECT && !matches!(sink.target, Target::Nowhere);
        worthwhile.then_some((len as usize, sink.at as u64 + sink.remaining > 16 * LEAST_DIRECT))
    }

    /// `len` is from `direct_len`.
    pub(crate) fn direct_space<'a>(
        &'a mut self,
        slot: usize,
        len: usize,
        store: &'a mut Store,
    ) -> &'a mut [u8] {
        let sink = self.lanes[slot].inbound.sink.as_mut();
        sink.and_then(|sink| sink.space(len, store)).unwrap_or_default()
    }

    pub(crate) fn direct_filled(
        &mut self,
        slot: usize,
        len: usize,
        party: &mut Party,
        cx: &mut Context,
    ) -> Result<(), Fault> {
        let inbound = &mut self.lanes[slot].inbound;
        inbound.received += len as u64;
        inbound.reassembler.skip(len);
        inbound.sink.iter_mut().for_each(|sink| sink.advance(len));
        self.empty_full_sinks(slot, party, cx)
    }
}

/// Drops a half-received frame.
pub(super) fn discard(inbound: Inbound, party: &mut Party, cx: &mut Context) {
    let Some(sink) = inbound.sink else { return };
    if let Purpose::Message { .. } = sink.purpose {
        party.account.assembling -= (Header::LEN + sink.at) as u64 + sink.remaining;
    }
    sink.release(&mut cx.store);
}

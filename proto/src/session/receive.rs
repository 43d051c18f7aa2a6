//! Turns a lane's bytes into messages, and routes the other frames.

use crate::error::Fault;
use crate::lane::batch::{Batch, Layout};
use crate::lane::early::{Early, room_for};
use crate::lane::inbound::{Inbound, Purpose, Sink, Target};
use crate::reassembly::Piece;
use crate::session::classic;
use crate::session::context::{Context, Party};
use crate::session::lanes::Lanes;
use crate::session::origin::Requests;
use crate::session::target;
use crate::wire::header::{Header, kind};
use crate::wire::lane::WireLane;
use alloc::boxed::Box;
use bytes::Bytes;

/// The buffer that a read filled.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Source<'a> {
    pub(crate) bytes: &'a Bytes,
    /// A shorter batch is copied out, so as not to pin all of the buffer.
    pub(crate) least_pinned: usize,
}

impl Source<'static> {
    /// For bytes that every batch must copy.
    pub(crate) fn unpinned() -> Self {
        static NONE: Bytes = Bytes::new();
        Source { bytes: &NONE, least_pinned: usize::MAX }
    }
}

/// One lane, with all that its frames can affect.
#[derive(Debug)]
pub(crate) struct Receiver<'a> {
    pub(super) lanes: &'a mut Lanes,
    pub(super) requests: &'a mut Requests,
    pub(super) slot: usize,
    pub(super) party: &'a mut Party,
    pub(super) cx: &'a mut Context,
}

impl Receiver<'_> {
    /// Takes the lane's bytes at `offset`: drops those that it has, and keeps those that are early.
    #[inline(always)]
    pub(crate) fn receive_at(
        &mut self,
        offset: u64,
        input: &[u8],
        source: Source<'_>,
    ) -> Result<(), Fault> {
        let Some(known) = self.lanes[self.slot].inbound.received.checked_sub(offset) else {
            return self.keep_early(offset, input);
        };
        self.receive(&input[known.min(input.len() as u64) as usize..], source)?;
        self.catch_up()
    }

    /// The sender keeps within the room that it was told, but that may just have been given back.
    /// Then only the path ends, and its bytes come again.
    #[inline(never)]
    fn keep_early(&mut self, offset: u64, input: &[u8]) -> Result<(), Fault> {
        let needed = self.lanes.iter().enumerate().map(|(slot, lane)| {
            let newest = if slot == self.slot { offset + input.len() as u64 } else { 0 };
            let end = lane.early.as_ref().map_or(0, |early| early.end()).max(newest);
            room_for(end.saturating_sub(lane.inbound.received))
        });
        if needed.fold(0, u64::saturating_add) > self.party.account.take_room(&mut self.cx.budget) {
            return Err(Fault::Busy);
        }
        let lane = &mut self.lanes[self.slot];
        lane.early.get_or_insert_default().keep(
            lane.inbound.received,
            offset,
            input,
            &mut self.cx.store,
        )
    }

    /// Takes the early bytes whose turn has come.
    #[inline]
    fn catch_up(&mut self) -> Result<(), Fault> {
        self.lanes[self.slot].early.take().map_or(Ok(()), |early| self.take_early(early))
    }

    #[inline(never)]
    fn take_early(&mut self, mut early: Box<Early>) -> Result<(), Fault> {
        let mut result = Ok(());
        while result.is_ok()
            && let Some(bytes) =
                early.next(self.lanes[self.slot].inbound.received, &mut self.cx.store)
        {
            result = self.receive(bytes, Source::unpinned());
        }
        self.lanes[self.slot].early = Some(early);
        result
    }

    /// `input` lies within `source`.
    #[inline(always)]
    pub(crate) fn receive(&mut self, mut input: &[u8], source: Source<'_>) -> Result<(), Fault> {
        self.lanes[self.slot].inbound.received += input.len() as u64;
        self.take_whole_messages(&mut input, source)?;
        if input.is_empty() { Ok(()) } else { self.take_pieces(input, source) }
    }

    #[inline(never)]
    fn take_pieces(&mut self, mut input: &[u8], source: Source<'_>) -> Result<(), Fault> {
        while !input.is_empty() {
            match self.lanes[self.slot].inbound.reassembler.next(&mut input) {
                None => break,
                Some(Piece::Header(header)) => {
                    self.lanes[self.slot].inbound.sink = Some(self.begin(header)?);
                    self.empty_full_sinks()?;
                }
                Some(Piece::Body(body)) => self.pour(body)?,
            }
            self.take_whole_messages(&mut input, source)?;
        }
        Ok(())
    }

    /// Delivers, as one batch, the whole messages at the front of `input`.
    #[inline(always)]
    fn take_whole_messages(&mut self, input: &mut &[u8], source: Source<'_>) -> Result<(), Fault> {
        let lane = &self.lanes[self.slot];
        let (Some(index), Ok(())) = (lane.number.user_index(), lane.inbound.reassembler.finish())
        else {
            return Ok(());
        };
        let order = self.lanes.framing.order();
        let (mut rest, mut count) = (*input, 0);
        while let Some((header, after)) = rest.split_first_chunk() {
            let Header { kind, size, .. } = Header::decode(header, order);
            if kind != kind::SEND
                || size > self.cx.dialect.largest_arrival.min(after.len() as u64)
                || lane.inbound.is_awaited(size, self.cx.eager_limit)
            {
                break;
            }
            (rest, count) = (&after[size as usize..], count + 1);
        }
        if count == 0 {
            return Ok(());
        }
        let frames = &input[..input.len() - rest.len()];
        *input = rest;
        self.charge(frames.len() as u64)?;
        let bytes = if frames.len() >= source.least_pinned {
            source.bytes.slice_ref(frames)
        } else {
            self.cx.store.receive_pool.copy(frames)
        };
        let (lane, layout) = (self.party.id.lane(index), Layout::Frames(order));
        self.party.deliver(Batch { lane, name: self.party.name, layout, count, bytes }, self.cx);
        Ok(())
    }

    #[inline]
    fn charge(&mut self, cost: u64) -> Result<(), Fault> {
        if self.cx.dialect.has_answers { self.party.account.charge(cost) } else { Ok(()) }
    }

    fn begin(&mut self, header: Header) -> Result<Sink, Fault> {
        match (self.lanes[self.slot].number, header.kind) {
            (WireLane::REQUESTS, _) => target::begin_request(header, self.cx),
            (WireLane::REPLIES, _) => self.requests.begin_reply(self.lanes, header, self.cx),
            (_, kind::SEND) => {
                if header.size > self.cx.dialect.largest_arrival {
                    return Err(Fault::Oversized {
                        size: header.size,
                        limit: self.cx.dialect.largest_arrival,
                    });
                }
                let cost = Header::LEN as u64 + header.size;
                self.charge(cost)?;
                self.party.account.assembling += cost;
                self.cx.assembling += cost;
                let purpose = Purpose::Message { tag: header.tag };
                let inbound = &mut self.lanes[self.slot].inbound;
                let is_awaited = inbound.is_awaited(header.size, self.cx.eager_limit);
                Ok(match inbound.posted.take_if(|_| is_awaited) {
                    Some(buffer) => Sink {
                        purpose,
                        target: Target::Posted(*buffer),
                        at: 0,
                        remaining: header.size,
                    },
                    None => Sink::buffer(purpose, header.size as usize, &mut self.cx.store),
                })
            }
            _ if !self.cx.dialect.has_answers => classic::begin_put(header, self.cx),
            (_, unknown) => Err(Fault::UnknownFrame(unknown)),
        }
    }

    fn pour(&mut self, mut body: &[u8]) -> Result<(), Fault> {
        while !body.is_empty() {
            let sink = self.lanes[self.slot].inbound.sink.as_mut();
            let sink = sink.expect("a frame's sinks take as many bytes as its body has");
            let now;
            (now, body) = body.split_at(sink.remaining.min(body.len() as u64) as usize);
            if let Some(space) = sink.space(now.len(), &mut self.cx.store) {
                space.copy_from_slice(now);
            }
            sink.advance(now.len());
            self.empty_full_sinks()?;
        }
        Ok(())
    }

    fn empty_full_sinks(&mut self) -> Result<(), Fault> {
        while let Some(mut sink) = self.lanes[self.slot].inbound.sink.take_if(|s| s.remaining == 0)
        {
            let next = match &mut sink.purpose {
                &mut Purpose::Message { tag } => {
                    self.deliver_body(tag, sink);
                    continue;
                }
                &mut Purpose::Request(header) => {
                    target::execute(self.lanes, header, sink.gathered(), self.cx)
                }
                &mut Purpose::Put { status } => {
                    target::reply(self.lanes, status, &[], self.cx).map(|()| None)
                }
                &mut Purpose::Reply { status } => self
                    .requests
                    .finish_reply(status, sink.gathered(), self.party, self.cx)
                    .map(|()| None),
                &mut Purpose::Descriptors(header) => {
                    classic::open_segments(header, sink.gathered(), self.cx)
                }
                Purpose::Segments(rest) => Ok(classic::next_segment(core::mem::take(rest))),
            };
            sink.release(&mut self.cx.store);
            self.lanes[self.slot].inbound.sink = next?;
        }
        Ok(())
    }

    fn deliver_body(&mut self, tag: u8, sink: Sink) {
        let bytes = match sink.target {
            Target::Buffer(buffer) => self.cx.store.receive_pool.lend(buffer, sink.at),
            Target::Posted(mut buffer) => {
                buffer.truncate(sink.at);
                buffer.freeze()
            }
            Target::Nowhere | Target::Region(_) => {
                unreachable!("a message is gathered in a buffer")
            }
        };
        let index =
            self.lanes[self.slot].number.user_index().expect("messages have the user's lanes");
        let (lane, name) = (self.party.id.lane(index), self.party.name);
        let batch = Batch { lane, name, layout: Layout::Body(tag), count: 1, bytes };
        self.party.account.assembling -= batch.cost();
        self.cx.assembling -= batch.cost();
        self.party.deliver(batch, self.cx);
    }

    pub(crate) fn direct_filled(&mut self, len: usize) -> Result<(), Fault> {
        let inbound = &mut self.lanes[self.slot].inbound;
        inbound.received += len as u64;
        inbound.reassembler.skip(len);
        inbound.sink.iter_mut().for_each(|sink| sink.advance(len));
        self.empty_full_sinks()?;
        self.catch_up()
    }

    /// Drops a half-received frame, and counts from zero again.
    pub(super) fn discard(&mut self) {
        let posted = self.lanes[self.slot].inbound.posted.take();
        let fresh = Inbound { posted, ..Inbound::new(self.lanes.framing) };
        let Some(sink) = core::mem::replace(&mut self.lanes[self.slot].inbound, fresh).sink else {
            return;
        };
        self.party.account.assembling -= sink.cost();
        self.cx.assembling -= sink.cost();
        sink.release(&mut self.cx.store);
    }
}

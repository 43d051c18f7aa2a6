//! The way to one peer, or back to this process.

use super::bond::{Stall, own_id};
use super::frame::{Frame, LONGEST_HEAD};
use bytes::Bytes;
use event_listener::Event;
use sctp_btl_proto::{Config, PeerId, SendError, Transport};
use std::collections::VecDeque;

const MOST_POSTED: usize = 1 << 20;

/// The bytes after a frame's head.
#[derive(Clone, Copy)]
pub(crate) enum Body<'a> {
    Shared(&'a Bytes),
    Borrowed(&'a [u8]),
}

#[derive(Debug)]
pub(crate) struct Outlet {
    id: PeerId,
    lanes: usize,
    /// Frames without a body, which nobody waits to send.
    posted: VecDeque<Frame>,
    /// What this process sent itself: the lane, the frame as it would be read, and the body.
    pub(crate) looped: VecDeque<(u8, Frame, Bytes)>,
    /// The transport's queue or a window has room again, or the life has ended.
    pub(crate) room: Event,
}

impl Outlet {
    pub(crate) fn new(id: PeerId, config: &Config) -> Outlet {
        let (posted, looped, room) = Default::default();
        Outlet { id, lanes: config.lanes(), posted, looped, room }
    }

    /// Calls take the last lane and streams the one before, away from the usual messages.
    pub(crate) fn lane_for(&self, frame: Frame) -> u8 {
        self.lanes.saturating_sub(1 + usize::from(frame.is_of_stream())) as u8
    }

    /// Returns the frame's number on the lane.
    #[inline]
    pub(crate) fn send(
        &mut self,
        transport: &mut Transport,
        lane: u8,
        frame: Frame,
        body: Body<'_>,
    ) -> Result<u64, Stall> {
        self.try_send(transport, lane, frame, body).map_err(|error| match error {
            SendError::WouldBlock => Stall::Until(self.room.listen()),
            _ => error.into(),
        })
    }

    pub(crate) fn post(&mut self, frame: Frame) {
        self.posted.push_back(frame);
    }

    /// A peer that keeps to its windows has to read before it can cause this many.
    pub(crate) fn is_swamped(&self) -> bool {
        self.posted.len() > MOST_POSTED
    }

    pub(crate) fn has_posted(&self) -> bool {
        !self.posted.is_empty()
    }

    /// Any other error than a full queue means that the life is ending, and the frame with it.
    pub(crate) fn send_posted(&mut self, transport: &mut Transport) {
        while let Some(&frame) = self.posted.front()
            && self.try_send(transport, self.lane_for(frame), frame, Body::Borrowed(&[]))
                != Err(SendError::WouldBlock)
        {
            self.posted.pop_front();
        }
    }

    #[inline]
    fn try_send(
        &mut self,
        transport: &mut Transport,
        lane: u8,
        frame: Frame,
        body: Body<'_>,
    ) -> Result<u64, SendError> {
        let mut head = [0; LONGEST_HEAD];
        let (kind, mut head) = frame.encode(&mut head);
        if self.id != own_id() {
            return match body {
                Body::Shared(body) => transport.send_bytes(self.id.lane(lane), kind, head, body),
                Body::Borrowed(body) => transport.send(self.id.lane(lane), kind, &[head, body]),
            };
        }
        if usize::from(lane) >= self.lanes {
            return Err(SendError::NoSuchLane(lane));
        }
        let frame = Frame::decode(kind, &mut head).ok().flatten().expect("it was just encoded");
        let body = match body {
            Body::Shared(body) => body.clone(),
            Body::Borrowed(body) => Bytes::copy_from_slice(body),
        };
        self.looped.push_back((lane, frame, body));
        Ok(0)
    }
}

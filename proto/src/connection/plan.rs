//! The bytes of a connection's next write.

use crate::regions::Regions;
use crate::session::lanes::Lanes;
use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::ops::Range;

/// A write to a stream takes no further frame once it is this long.
pub(crate) const LONG_WRITE: usize = 2 << 20;
pub(crate) const MAX_SLICES: usize = 64;
const SPARE_PLANS: usize = 8;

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
    fn clear(&mut self) {
        self.inline.clear();
        self.parts.clear();
        (self.size, self.stream, self.started) = (0, 0, false);
    }

    pub(crate) fn uses_lanes(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Lane(..)))
    }

    /// `lanes` may be absent only if the plan uses no lane.
    #[inline]
    pub(crate) fn slices<'a>(
        &'a self,
        lanes: Option<&'a Lanes>,
        regions: &'a Regions,
    ) -> impl Iterator<Item = &'a [u8]> {
        self.parts.iter().filter_map(move |part| match part {
            Part::Inline(range) => Some(&self.inline[range.clone()]),
            Part::Lane(slot, range) => Some(lanes?[*slot].outbound.bytes(range.clone(), regions)),
        })
    }

    /// The carrier took `len` bytes, at most `size`.
    #[inline]
    pub(crate) fn advance(&mut self, mut len: usize, mut lanes: Option<&mut Lanes>) {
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
                    if let Some(lanes) = &mut lanes {
                        lanes[*slot].outbound.mark_written(range.start);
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
    pub(crate) fn detach(&mut self, bytes: &[u8], lanes: Option<&mut Lanes>) {
        self.advance(self.size, lanes);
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
    pub(crate) fn has_room(&self, parts: usize) -> bool {
        self.parts.len() + parts < MAX_SLICES
    }

    /// Leaves a place for a header of `len` bytes, which `fill_header` gives once it is known.
    #[inline]
    pub(crate) fn reserve_header(&mut self, len: usize) {
        self.parts.push_back(Part::Inline(self.inline.len()..self.inline.len() + len));
        self.size += len;
    }

    #[inline]
    pub(crate) fn fill_header(&mut self, bytes: &[u8]) {
        self.inline.extend_from_slice(bytes);
    }

    /// Adds up to `most` bytes of a lane. Also says whether they end bytes sent in place.
    #[inline]
    pub(crate) fn take_from(
        &mut self,
        lanes: &mut Lanes,
        slot: usize,
        most: u64,
    ) -> (Range<u64>, bool) {
        let outbound = &mut lanes[slot].outbound;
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

/// Spare plans. Connections hold theirs boxed and only while they write, to stay small when idle.
#[derive(Debug, Default)]
pub(crate) struct Plans(
    #[expect(clippy::vec_box, reason = "the boxes are what is reused")] Vec<Box<Plan>>,
);

impl Plans {
    #[inline]
    pub(crate) fn take(&mut self) -> Box<Plan> {
        self.0.pop().unwrap_or_default()
    }

    #[inline]
    pub(crate) fn give(&mut self, mut plan: Box<Plan>) {
        if self.0.len() < SPARE_PLANS {
            plan.clear();
            self.0.push(plan);
        }
    }
}

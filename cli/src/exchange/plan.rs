//! What two ranks send each other, which each can work out alone.

use super::Args;
use crate::options::message_limit;
use anyhow::{Result, anyhow};
use sctp_btl_poll::{Bytes, Config, Wire};

/// Around the header's size and the default limits.
const EDGES: [u64; 12] = [0, 1, 15, 16, 17, 4096, 65535, 65536, 65537, 131_072, 131_073, 200_000];
const LARGEST_MIXED: u64 = 200_000;
const MIXED: u64 = u64::MAX;

/// How many different starts a payload may have in the pattern.
const STARTS: u64 = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Plan {
    pub(super) messages: u64,
    size: u64,
    pub(super) largest: u64,
    pub(super) lanes: u64,
}

impl Plan {
    pub(super) const BYTES: usize = 32;

    pub(super) fn new(args: &Args, config: &Config) -> Result<Plan> {
        let limit = message_limit(config, args.size.as_slice())?;
        let lanes = if config.wire() == Wire::Classic { 1 } else { config.lanes() as u64 };
        let largest = args.size.unwrap_or(LARGEST_MIXED.min(limit));
        Ok(Plan { messages: args.messages, size: args.size.unwrap_or(MIXED), largest, lanes })
    }

    pub(super) fn to_bytes(self) -> Vec<u8> {
        [self.messages, self.size, self.largest, self.lanes].map(u64::to_be_bytes).concat()
    }

    /// The plan that suits both sides, unless the other was given different work.
    pub(super) fn agree(self, theirs: &[u8; Plan::BYTES]) -> Option<Plan> {
        let word = |i: usize| u64::from_be_bytes(theirs.as_chunks().0[i]);
        let same_work = (word(0), word(1)) == (self.messages, self.size);
        let (largest, lanes) = (self.largest.min(word(2)), self.lanes.min(word(3)));
        (same_work && lanes > 0).then_some(Plan { largest, lanes, ..self })
    }

    /// Mixed sizes are mostly under 16 KiB, each power of two as likely as the next.
    pub(super) fn size_of(self, flow: Flow, index: u64) -> usize {
        let random = flow.mix(index) >> 16;
        let size = match self.size {
            MIXED if index % 15 == 1 => EDGES[(index / 15) as usize % EDGES.len()],
            MIXED => (random >> 8) % (1 << (random % 15)),
            size => size,
        };
        size.min(self.largest) as usize
    }
}

/// One direction between two ranks.
#[derive(Clone, Copy, Debug)]
pub(super) struct Flow {
    pub(super) from: u32,
    pub(super) to: u32,
}

impl Flow {
    pub(super) fn reversed(self) -> Flow {
        Flow { from: self.to, to: self.from }
    }

    pub(super) fn mix(self, index: u64) -> u64 {
        scramble(scramble(u64::from(self.from) << 32 | u64::from(self.to)) ^ index)
    }
}

/// Random bytes that every rank has. A payload is a slice whose start depends on its sender,
/// receiver and index, so it costs nothing to make and one comparison to check.
pub(super) struct Pattern(Bytes);

impl Pattern {
    pub(super) fn new(largest: u64) -> Result<Pattern> {
        let words = (largest + STARTS).div_ceil(8);
        let mut bytes = Vec::new();
        let reserved = bytes.try_reserve_exact(usize::try_from(words * 8)?);
        reserved.map_err(|_| anyhow!("not enough memory for messages of {largest} bytes"))?;
        (0..words).for_each(|word| bytes.extend_from_slice(&scramble(word).to_le_bytes()));
        Ok(Pattern(bytes.into()))
    }

    pub(super) fn payload(&self, flow: Flow, index: u64, len: usize) -> Bytes {
        let start = (flow.mix(index) % STARTS) as usize;
        self.0.slice(start..start + len)
    }
}

fn scramble(word: u64) -> u64 {
    let odd = 0x9e37_79b9_7f4a_7c15_u64;
    (0..3).fold(word, |word, _| (word ^ word >> 29).wrapping_add(1).wrapping_mul(odd)).swap_bytes()
}

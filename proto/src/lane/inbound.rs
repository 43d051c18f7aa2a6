//! Where the frame that one lane is receiving goes.

use super::Store;
use crate::reassembly::{Framing, Reassembler};
use crate::{Header, RegionId};
use alloc::vec::Vec;
use bytes::BytesMut;

/// A place for the next bytes of a body.
#[derive(Debug)]
pub(crate) enum Target {
    /// They are dropped.
    Nowhere,
    /// A buffer of the receive pool.
    Buffer(BytesMut),
    /// A pinned region.
    Region(RegionId),
}

/// What the bytes in a [`Sink`] are, and so what happens when it is full.
#[derive(Debug)]
pub(crate) enum Purpose {
    Message {
        tag: u8,
    },
    /// The fixed part of a request.
    Request(Header),
    /// The bytes of a put, to be answered with this status.
    Put {
        status: u8,
    },
    Reply {
        status: u8,
    },
    /// The descriptors of a classic put.
    Descriptors(Header),
    /// One segment of a classic put, and those still to come, last first, each pinned.
    Segments(Vec<(RegionId, u64, u64)>),
}

#[derive(Debug)]
pub(crate) struct Sink {
    pub(crate) purpose: Purpose,
    pub(crate) target: Target,
    /// The next offset in the target.
    pub(crate) at: usize,
    pub(crate) remaining: u64,
}

impl Sink {
    pub(crate) fn buffer(purpose: Purpose, len: usize, store: &mut Store) -> Sink {
        let target = Target::Buffer(store.receive_pool.take(len));
        Sink { purpose, target, at: 0, remaining: len as u64 }
    }

    /// The caller has pinned `region` for it.
    pub(crate) fn region(purpose: Purpose, region: RegionId, offset: u64, len: u64) -> Sink {
        Sink { purpose, target: Target::Region(region), at: offset as usize, remaining: len }
    }

    pub(crate) fn nowhere(purpose: Purpose, len: u64) -> Sink {
        Sink { purpose, target: Target::Nowhere, at: 0, remaining: len }
    }

    /// The place of the next `len` bytes, which must be at most `remaining`.
    pub(crate) fn space<'a>(
        &'a mut self,
        len: usize,
        store: &'a mut Store,
    ) -> Option<&'a mut [u8]> {
        let all = match &mut self.target {
            Target::Nowhere => return None,
            Target::Buffer(buffer) => &mut buffer[..],
            Target::Region(region) => store.regions.memory(*region).bytes_mut(),
        };
        Some(&mut all[self.at..][..len])
    }

    pub(crate) fn advance(&mut self, len: usize) {
        self.at = self.at.wrapping_add(len);
        self.remaining -= len as u64;
    }

    /// What a buffer has gathered.
    pub(crate) fn gathered(&self) -> &[u8] {
        if let Target::Buffer(buffer) = &self.target { &buffer[..self.at] } else { &[] }
    }

    pub(crate) fn release(self, store: &mut Store) {
        match self.target {
            Target::Nowhere => {}
            Target::Buffer(buffer) => store.receive_pool.give(buffer.freeze()),
            Target::Region(region) => store.regions.unpin(region, &mut store.events),
        }
        if let Purpose::Segments(rest) = self.purpose {
            rest.iter().for_each(|&(region, ..)| store.regions.unpin(region, &mut store.events));
        }
    }
}

/// It outlasts connections, so a resume may fall on any byte.
#[derive(Debug)]
pub(crate) struct Inbound {
    pub(crate) reassembler: Reassembler,
    pub(crate) sink: Option<Sink>,
    pub(crate) received: u64,
    /// What the peer was last told of `received`.
    pub(crate) told: u64,
}

impl Inbound {
    pub(crate) fn new(framing: Framing) -> Inbound {
        Inbound { reassembler: Reassembler::new(framing), sink: None, received: 0, told: 0 }
    }

    /// The count to acknowledge, noted as told.
    #[inline]
    pub(crate) fn tell(&mut self) -> u64 {
        self.told = self.received;
        self.received
    }
}

//! The numbers by which C knows peers and regions.

use crate::abi::types::{Peer, Region};
use sctp_btl_epoll::{PeerId, RegionId};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Scrambles the generation in each handle, so that one of another transport or kind is stale.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tokens {
    peers: u64,
    regions: u64,
}

impl Tokens {
    pub(crate) fn new() -> Tokens {
        static SERIAL: AtomicU32 = AtomicU32::new(1);
        let salt = || u64::from(SERIAL.fetch_add(1, Relaxed).wrapping_mul(0x9E37_79B9)) << 33;
        Tokens { peers: salt(), regions: salt() }
    }

    #[inline]
    pub(crate) fn peer(self, id: PeerId) -> Peer {
        id.to_bits() ^ self.peers
    }

    #[inline]
    pub(crate) fn peer_id(self, peer: Peer) -> PeerId {
        PeerId::from_bits(peer ^ self.peers)
    }

    pub(crate) fn region(self, id: RegionId) -> Region {
        id.to_bits() ^ self.regions
    }

    pub(crate) fn region_id(self, region: Region) -> RegionId {
        RegionId::from_bits(region ^ self.regions)
    }
}

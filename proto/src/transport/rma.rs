//! Regions, and the operations on those of peers.

use super::Transport;
use crate::connection::EndpointId;
use crate::operations::{Operation, Outcome, Run, Work, align};
use crate::wire::WireLane;
use crate::{
    Bytes, Memory, OpId, PeerId, Refusal, RegionId, Remote, Rights, SendError, Span, Stale,
};
use alloc::boxed::Box;
use smallvec::SmallVec;

/// With this many in progress for one peer, another would block.
const MOST_OPERATIONS: usize = 1024;
const LEAST_STRIPED: u64 = 256 << 10;

impl Transport {
    /// Opens `memory` to the peers that are given the returned key.
    pub fn register(&mut self, memory: Box<dyn Memory>, rights: Rights) -> (RegionId, Remote) {
        let key = self.random_u128();
        (self.cx.store.regions.register(memory, rights, key, None), Remote(key))
    }

    /// Like [`register`](Self::register), but on the classic wire, where puts name addresses and
    /// no key, the region answers to those from `address` on.
    pub fn register_at(
        &mut self,
        address: u64,
        memory: Box<dyn Memory>,
        rights: Rights,
    ) -> (RegionId, Remote) {
        let key = self.random_u128();
        let region = self.cx.store.regions.register(memory, rights, key, Some(address));
        (region, if self.is_classic() { Remote::classic(address) } else { Remote(key) })
    }

    /// A registered region's bytes.
    pub fn memory(&mut self, region: RegionId) -> Result<&mut [u8], Stale> {
        self.cx.store.regions.registered(region)
    }

    /// Voids the region's key. [`Event::Released`](crate::Event::Released) returns its memory
    /// once nothing in flight uses it.
    pub fn deregister(&mut self, region: RegionId) -> Result<(), Stale> {
        self.cx.store.regions.deregister(region, &mut self.cx.store.events)
    }

    /// Writes `data`, end to end and without a copy, over `spans` of the peer's region. It is done
    /// when the bytes are in the region; until then it has no order with anything else.
    pub fn put(
        &mut self,
        peer: PeerId,
        to: Remote,
        spans: &[Span],
        data: &[Bytes],
    ) -> Result<OpId, SendError> {
        let local = data.iter().map(|data| Run {
            len: data.len() as u64,
            data: data.clone(),
            ..Run::default()
        });
        self.submit(peer, to, spans, Work::Put, align(spans, local)?)
    }

    /// Reads `spans` of the peer's region into `into_spans` of one of ours, which needs no rights.
    pub fn get(
        &mut self,
        peer: PeerId,
        from: Remote,
        spans: &[Span],
        into: RegionId,
        into_spans: &[Span],
    ) -> Result<OpId, SendError> {
        let len = self.memory(into)?.len() as u64;
        if into_spans.iter().any(|span| span.end().is_none_or(|end| end > len)) {
            return Err(SendError::BadSegments);
        }
        let local = into_spans.iter().map(|span| Run {
            len: span.len,
            local: span.offset,
            ..Run::default()
        });
        self.submit(peer, from, spans, Work::Get(into), align(spans, local)?)
    }

    /// Adds to the 64-bit word at `offset` of the peer's region. The result is its old value.
    pub fn fetch_add(
        &mut self,
        peer: PeerId,
        at: Remote,
        offset: u64,
        value: u64,
    ) -> Result<OpId, SendError> {
        self.submit_atomic(peer, at, offset, Work::FetchAdd(value))
    }

    /// Stores `new` in the 64-bit word at `offset` of the peer's region, if it holds `expected`.
    /// The result is its old value.
    pub fn compare_swap(
        &mut self,
        peer: PeerId,
        at: Remote,
        offset: u64,
        expected: u64,
        new: u64,
    ) -> Result<OpId, SendError> {
        self.submit_atomic(peer, at, offset, Work::CompareSwap { expected, new })
    }

    fn submit_atomic(
        &mut self,
        peer: PeerId,
        at: Remote,
        offset: u64,
        work: Work,
    ) -> Result<OpId, SendError> {
        let word = [Span::new(offset, 8)];
        let runs = align(&word, [Run { len: 8, ..Run::default() }].into_iter())?;
        self.submit(peer, at, &word, work, runs)
    }

    fn submit(
        &mut self,
        id: PeerId,
        at: Remote,
        spans: &[Span],
        work: Work,
        runs: SmallVec<[Run; 1]>,
    ) -> Result<OpId, SendError> {
        let classic = self.is_classic();
        if classic && work != Work::Put {
            return Err(SendError::Unsupported);
        }
        self.open_peer(id)?;
        let peer = self.peers.get_mut(id).ok_or(SendError::Stale)?;
        let session = &mut peer.endpoints[0].session;
        let lane_is_full = classic && {
            let slot = session.slot(WireLane::user(0));
            !session.accepts(slot, &self.cx)
        };
        if lane_is_full || peer.party.operations >= MOST_OPERATIONS {
            peer.party.blocked = true;
            return Err(SendError::WouldBlock);
        }
        peer.party.operations += 1;
        let base = if classic { at.0 as u64 } else { 0 };
        let reach = spans.iter().try_fold(0, |reach, span| Some(span.end()?.max(reach)));
        let reach = reach.filter(|reach| reach.checked_add(base).is_some());
        let operation = Operation::new(at.0, work, reach.unwrap_or(0), runs);
        let op = self.cx.operations.insert(operation, &mut self.cx.store);
        if reach.is_none() {
            peer.party.end_piece(op, Outcome::Refused(Refusal::Overflow), &mut self.cx);
            return Ok(op);
        }
        if classic {
            session.enqueue_classic_put(op, peer.contact.given.byte_order, &mut self.cx);
            self.stir(EndpointId::first(id));
        } else {
            self.stripe(id, op);
        }
        if let Some(peer) = self.peers.get_mut(id) {
            peer.party.end_piece(op, Outcome::Passed, &mut self.cx);
        }
        Ok(op)
    }

    /// Gives each rail one contiguous share, in proportion to its bandwidth.
    fn stripe(&mut self, id: PeerId, op: OpId) {
        let len = self.cx.operations.get(op).len();
        let weights = self.peers.get(id).map(|peer| &peer.contact.weights);
        let weights =
            weights.filter(|weights| len >= LEAST_STRIPED && weights.iter().any(|&w| w > 0));
        let weights: SmallVec<[u32; 16]> =
            SmallVec::from_slice(weights.map_or(&[1], |weights| weights));
        let total: u128 = weights.iter().map(|&weight| u128::from(weight)).sum();
        let (mut start, mut weight_so_far) = (0, 0);
        for (rail, weight) in (0..).zip(weights) {
            weight_so_far += u128::from(weight);
            let end = (u128::from(len) * weight_so_far / total) as u64;
            if let Some(peer) = self.peers.get_mut(id).filter(|_| start < end || len == 0) {
                peer.open_rail(rail, &self.config).session.take_share(op, start..end, &mut self.cx);
            }
            self.stir(EndpointId { peer: id, rail });
            start = end;
        }
    }
}

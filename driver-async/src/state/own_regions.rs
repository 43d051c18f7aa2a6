//! Puts, gets and atomics of a process on its own regions, which the transport does not do.

use super::transfers::Work;
use sctp_btl_proto::{Refusal, RegionId, Remote, Rights, Span, Transport};
use std::collections::BTreeMap;

#[derive(Debug, Default)]
pub(crate) struct OwnRegions(BTreeMap<[u8; 16], (RegionId, Rights)>);

impl OwnRegions {
    pub(crate) fn insert(&mut self, key: Remote, region: RegionId, rights: Rights) {
        self.0.insert(key.to_bytes(), (region, rights));
    }

    pub(crate) fn remove(&mut self, key: Remote) {
        self.0.remove(&key.to_bytes());
    }

    /// Returns what an atomic found.
    pub(crate) fn apply(
        &self,
        transport: &mut Transport,
        (key, span): (Remote, Span),
        work: &Work,
    ) -> Result<u64, Refusal> {
        let &(region, rights) = self.0.get(&key.to_bytes()).ok_or(Refusal::WrongKey)?;
        let needed = match work {
            Work::Put(_) => Rights::WRITE,
            Work::Get(_) => Rights::READ,
            _ => Rights::ATOMIC,
        };
        let memory = transport.region(region).or(Err(Refusal::WrongKey))?;
        if !rights.contains(needed) || needed != Rights::READ && memory.is_read_only() {
            return Err(Refusal::MissingRights);
        }
        let end = span.offset.checked_add(span.len).ok_or(Refusal::Overflow)?;
        if end > memory.byte_len() as u64 {
            return Err(Refusal::OutOfBounds);
        }
        let range = span.offset as usize..end as usize;
        match *work {
            Work::Put(ref data) => memory.bytes_at_mut(range).copy_from_slice(data),
            Work::Get(into) => {
                // The transport lends one region at a time.
                let copy = memory.bytes_at(range).to_vec();
                let into = transport.region(into).expect("it was just registered");
                into.bytes_at_mut(0..copy.len()).copy_from_slice(&copy);
            }
            Work::FetchAdd(value) => return Ok(memory.fetch_add(range.start, value)),
            Work::CompareSwap { expected, new } => {
                return Ok(memory.compare_swap(range.start, expected, new));
            }
        }
        Ok(0)
    }
}

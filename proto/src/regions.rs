//! Memory that peers may put into, get from and apply atomics to.

use crate::{Event, Refusal, RegionId, Stale};
use alloc::boxed::Box;
use alloc::collections::{BTreeSet, VecDeque};
use alloc::vec::Vec;
use core::any::Any;
use core::fmt;
use core::ops::BitOr;
use hashbrown::HashMap;
use slotmap::{DefaultKey, SlotMap};

/// Memory that can be registered. Its length must not change while it is.
///
/// Override the atomics if other threads or processes use the same words. The transport has
/// checked that the eight bytes at `offset` exist, but not that they are aligned.
pub trait Memory: Any + Send {
    /// All of it.
    fn bytes(&self) -> &[u8];

    /// All of it, for writing.
    fn bytes_mut(&mut self) -> &mut [u8];

    /// Adds to the word at `offset`, in host order and wrapping, and returns its old value.
    fn fetch_add(&mut self, offset: usize, value: u64) -> u64 {
        update_word(self.bytes_mut(), offset, |old| old.wrapping_add(value))
    }

    /// Stores `new` in the word at `offset` if it holds `expected`, and returns its old value.
    fn compare_swap(&mut self, offset: usize, expected: u64, new: u64) -> u64 {
        update_word(self.bytes_mut(), offset, |old| if old == expected { new } else { old })
    }
}

fn update_word(bytes: &mut [u8], offset: usize, update: impl FnOnce(u64) -> u64) -> u64 {
    let word = bytes[offset..].first_chunk_mut().expect("the word lies inside the memory");
    let old = u64::from_ne_bytes(*word);
    *word = update(old).to_ne_bytes();
    old
}

macro_rules! slice_memory {
    ($($owner:ty),*) => {$(
        impl Memory for $owner {
            fn bytes(&self) -> &[u8] {
                self
            }

            fn bytes_mut(&mut self) -> &mut [u8] {
                self
            }
        }
    )*};
}
slice_memory!(Vec<u8>, Box<[u8]>);

impl fmt::Debug for dyn Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memory").field("len", &self.bytes().len()).finish()
    }
}

/// What peers may do to a region. Combine them with `|`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Rights(u8);

impl Rights {
    /// Nothing: the region is only the destination of our own gets.
    pub const NONE: Rights = Rights(0);
    /// Gets.
    pub const READ: Rights = Rights(1);
    /// Puts.
    pub const WRITE: Rights = Rights(2);
    /// Fetch-add and compare-swap.
    pub const ATOMIC: Rights = Rights(4);
    /// All three.
    pub const ALL: Rights = Rights(7);

    /// Whether these include all of `other`.
    pub const fn contains(self, other: Rights) -> bool {
        self.0 & other.0 == other.0
    }
}

impl BitOr for Rights {
    type Output = Rights;

    fn bitor(self, other: Rights) -> Rights {
        Rights(self.0 | other.0)
    }
}

/// The key to a region, which its owner sends to those who may use it.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Remote(pub(crate) u128);

impl Remote {
    /// On the classic wire: the memory that starts at this address of the peer.
    pub const fn classic(address: u64) -> Remote {
        Remote(address as u128)
    }

    /// The key as bytes, for a message.
    pub const fn to_bytes(self) -> [u8; 16] {
        self.0.to_be_bytes()
    }

    /// Undoes [`to_bytes`](Remote::to_bytes).
    pub const fn from_bytes(bytes: [u8; 16]) -> Remote {
        Remote(u128::from_be_bytes(bytes))
    }
}

/// Leaves out the key, which is a secret.
impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Remote").finish_non_exhaustive()
    }
}

/// One segment of a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Span {
    /// Its distance from the region's start.
    pub offset: u64,
    /// Its length.
    pub len: u64,
}

impl Span {
    /// `len` bytes at `offset`.
    pub const fn new(offset: u64, len: u64) -> Span {
        Span { offset, len }
    }

    pub(crate) const fn end(self) -> Option<u64> {
        self.offset.checked_add(self.len)
    }
}

#[derive(Debug)]
struct Region {
    memory: Box<dyn Memory>,
    rights: Rights,
    key: u128,
    address: Option<u64>,
    /// Operations in flight that read or write it.
    pins: usize,
    registered: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Regions {
    slots: SlotMap<DefaultKey, Region>,
    by_key: HashMap<u128, RegionId>,
    by_address: BTreeSet<(u64, RegionId)>,
}

impl Regions {
    pub(crate) fn register(
        &mut self,
        memory: Box<dyn Memory>,
        rights: Rights,
        key: u128,
        address: Option<u64>,
    ) -> RegionId {
        let region = Region { memory, rights, key, address, pins: 0, registered: true };
        let id = RegionId(self.slots.insert(region));
        self.by_key.insert(key, id);
        self.by_address.extend(address.map(|address| (address, id)));
        id
    }

    pub(crate) fn deregister(
        &mut self,
        id: RegionId,
        events: &mut VecDeque<Event>,
    ) -> Result<(), Stale> {
        let region = self.slots.get_mut(id.0).filter(|region| region.registered).ok_or(Stale)?;
        region.registered = false;
        self.by_key.remove(&region.key);
        if let Some(address) = region.address {
            self.by_address.remove(&(address, id));
        }
        self.pin(id);
        self.unpin(id, events);
        Ok(())
    }

    pub(crate) fn registered(&mut self, id: RegionId) -> Result<&mut [u8], Stale> {
        let region = self.slots.get_mut(id.0).filter(|region| region.registered).ok_or(Stale)?;
        Ok(region.memory.bytes_mut())
    }

    /// The region that `key` opens for `span`, in an operation that goes as far as `reach`.
    pub(crate) fn open(
        &self,
        key: u128,
        needed: Rights,
        span: Span,
        reach: u64,
    ) -> Result<RegionId, Refusal> {
        let id = *self.by_key.get(&key).ok_or(Refusal::WrongKey)?;
        if !self.slots[id.0].rights.contains(needed) {
            return Err(Refusal::MissingRights);
        }
        let end = span.end().ok_or(Refusal::Overflow)?;
        if end.max(reach) > self.bytes(id).len() as u64 {
            return Err(Refusal::OutOfBounds);
        }
        Ok(id)
    }

    /// A writable region that holds all of `len` bytes at `address`, and their offset in it.
    pub(crate) fn open_address(&self, address: u64, len: u64) -> Option<(RegionId, u64)> {
        let last = (address, RegionId::from_bits(u64::MAX));
        self.by_address.range(..=last).rev().find_map(|&(start, id)| {
            let span = Span::new(address - start, len);
            let id = self.open(self.slots[id.0].key, Rights::WRITE, span, 0).ok()?;
            Some((id, span.offset))
        })
    }

    /// `id` must be registered or pinned, here and below.
    pub(crate) fn bytes(&self, id: RegionId) -> &[u8] {
        self.slots[id.0].memory.bytes()
    }

    pub(crate) fn memory(&mut self, id: RegionId) -> &mut dyn Memory {
        &mut *self.slots[id.0].memory
    }

    pub(crate) fn pin(&mut self, id: RegionId) {
        self.slots[id.0].pins += 1;
    }

    pub(crate) fn unpin(&mut self, id: RegionId, events: &mut VecDeque<Event>) {
        let region = &mut self.slots[id.0];
        region.pins -= 1;
        if region.pins == 0
            && !region.registered
            && let Some(Region { memory, .. }) = self.slots.remove(id.0)
        {
            events.push_back(Event::Released { region: id, memory });
        }
    }
}

//! The two tables that find a peer. Neither has a fixed size, and neither shows its hash order.

use crate::ids::{AssocId, PeerId};
use crate::wire::name::Name;
use hashbrown::HashMap;
use slotmap::{DefaultKey, SlotMap};

/// Processes by their whole name, job and rank, and by a handle that is never reused.
#[derive(Clone, Debug)]
pub struct ProcTable<T> {
    entries: SlotMap<DefaultKey, (Name, T)>,
    by_name: HashMap<Name, PeerId>,
}

impl<T> Default for ProcTable<T> {
    fn default() -> Self {
        ProcTable { entries: SlotMap::new(), by_name: HashMap::new() }
    }
}

impl<T> ProcTable<T> {
    /// The handle of `name`, whose entry `make` creates if it has none.
    pub fn find_or_insert(&mut self, name: Name, make: impl FnOnce(PeerId) -> T) -> PeerId {
        let insert = || PeerId(self.entries.insert_with_key(|key| (name, make(PeerId(key)))));
        *self.by_name.entry(name).or_insert_with(insert)
    }

    /// The handle of `name`.
    pub fn find(&self, name: Name) -> Option<PeerId> {
        self.by_name.get(&name).copied()
    }

    /// The entry, unless the handle is stale.
    #[inline]
    pub fn get(&self, peer: PeerId) -> Option<&T> {
        self.entries.get(peer.0).map(|(_, entry)| entry)
    }

    /// The entry, unless the handle is stale.
    #[inline]
    pub fn get_mut(&mut self, peer: PeerId) -> Option<&mut T> {
        self.entries.get_mut(peer.0).map(|(_, entry)| entry)
    }

    /// Takes the entry out, and makes the handle stale.
    pub fn remove(&mut self, peer: PeerId) -> Option<T> {
        let (name, entry) = self.entries.remove(peer.0)?;
        self.by_name.remove(&name);
        Some(entry)
    }

    /// All entries, in an order that depends only on the calls made.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (PeerId, &T)> {
        self.entries.iter().map(|(key, (_, entry))| (PeerId(key), entry))
    }
}

/// What each association on a one-to-many socket stands for. The kernel's ids come from one
/// counter for the whole machine, so they are neither small nor dense.
#[derive(Clone, Debug)]
pub struct AssocTable<T>(HashMap<AssocId, T>);

impl<T> Default for AssocTable<T> {
    fn default() -> Self {
        AssocTable(HashMap::new())
    }
}

impl<T> AssocTable<T> {
    /// Returns what the id stood for before.
    pub fn insert(&mut self, association: AssocId, value: T) -> Option<T> {
        self.0.insert(association, value)
    }

    /// `None` is normal: events may follow an association's end.
    #[inline]
    pub fn get(&self, association: AssocId) -> Option<&T> {
        self.0.get(&association)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// Forgets the id.
    pub fn remove(&mut self, association: AssocId) -> Option<T> {
        self.0.remove(&association)
    }
}

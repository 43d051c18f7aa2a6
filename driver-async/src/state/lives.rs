//! The present life of each peer that has one.

use super::bond::{Bond, own_id};
use super::life::Life;
use crate::error::Error;
use sctp_btl_proto::{Name, PeerId, Transport};
use std::collections::BTreeMap;

/// A life that is borrowed for a change is listed, so that what it posts is sent afterwards.
#[derive(Debug, Default)]
pub(crate) struct Lives {
    table: BTreeMap<PeerId, Box<Life>>,
    listed: Vec<PeerId>,
}

impl Lives {
    #[inline]
    pub(crate) fn find(&mut self, id: PeerId) -> Option<&mut Life> {
        let life = self.table.get_mut(&id)?;
        if !std::mem::replace(&mut life.is_listed, true) {
            self.listed.push(id);
        }
        Some(life)
    }

    #[inline]
    pub(crate) fn bound(&mut self, bond: &Bond) -> Result<&mut Life, Error> {
        bond.check()?;
        Ok(self.find(bond.id).expect("a life is kept until its bond is severed"))
    }

    pub(crate) fn find_or_begin(
        &mut self,
        transport: &Transport,
        id: PeerId,
        name: Name,
    ) -> &mut Life {
        let begin = || Box::new(Life::new(Bond::new(id, name), transport.config()));
        self.table.entry(id).or_insert_with(begin)
    }

    pub(crate) fn id_of(transport: &Transport, name: Name) -> Result<PeerId, Error> {
        let own = || (name == transport.card().name()).then(own_id);
        transport.peer(name).or_else(own).ok_or(Error::UnknownPeer(name))
    }

    #[inline]
    pub(crate) fn next_listed(&mut self) -> Option<&mut Life> {
        let id = std::iter::from_fn(|| self.listed.pop()).find(|id| self.table.contains_key(id))?;
        let life = self.table.get_mut(&id)?;
        life.is_listed = false;
        Some(life)
    }

    pub(crate) fn remove(&mut self, id: PeerId) -> Option<Box<Life>> {
        self.table.remove(&id)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Life> {
        self.table.values().map(|life| &**life)
    }
}

//! The table of connections, and the queues of what the driver must do with them.

use crate::Carrier;
use crate::connection::plan::Plan;
use crate::connection::{Connection, Role};
use crate::io::{Action, ConnId, Link};
use crate::peers::AssocTable;
use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use slotmap::{DefaultKey, SecondaryMap, SlotMap};

const SPARE_PLANS: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Connections {
    /// An id stays taken until the driver has been told to close its descriptor, so that a
    /// driver's table never has two claims on one index.
    ids: SlotMap<DefaultKey, ()>,
    table: SecondaryMap<DefaultKey, Box<Connection>>,
    pub(super) associations: AssocTable<ConnId>,
    pub(super) actions: VecDeque<Action>,
    /// Those that may have something to write.
    pub(super) ready: VecDeque<ConnId>,
    pub(super) shared_is_full: bool,
    /// Those that wait for room on the shared socket.
    pub(super) behind_shared: VecDeque<ConnId>,
    #[expect(clippy::vec_box, reason = "connections hold them boxed, to stay small when idle")]
    pub(super) spare_plans: Vec<Box<Plan>>,
    pub(super) peeled: usize,
    pub(super) leaving: usize,
}

impl Connections {
    pub(super) fn len(&self) -> usize {
        self.table.len()
    }

    pub(super) fn ids(&self) -> Vec<ConnId> {
        self.table.keys().map(ConnId).collect()
    }

    /// With no `link`, the connection is `Link::Own`.
    pub(super) fn insert(&mut self, link: Option<Link>, carrier: Carrier, role: Role) -> ConnId {
        let id = ConnId(self.ids.insert(()));
        if let Some(Link::Shared(association)) = link {
            self.associations.insert(association, id);
        }
        self.table
            .insert(id.0, Box::new(Connection::new(link.unwrap_or(Link::Own(id)), carrier, role)));
        id
    }

    #[inline]
    pub(super) fn get(&self, id: ConnId) -> Option<&Connection> {
        self.table.get(id.0).map(Box::as_ref)
    }

    #[inline]
    pub(super) fn get_mut(&mut self, id: ConnId) -> Option<&mut Connection> {
        self.table.get_mut(id.0).map(Box::as_mut)
    }

    #[inline]
    pub(super) fn resolve(&self, link: Link) -> Option<ConnId> {
        match link {
            Link::Own(id) => self.table.contains_key(id.0).then_some(id),
            Link::Shared(association) => self.associations.get(association).copied(),
        }
    }

    /// `close` is what the driver must do, if the connection still exists for the kernel.
    pub(super) fn remove(
        &mut self,
        id: ConnId,
        close: Option<fn(Link) -> Action>,
    ) -> Option<Connection> {
        let conn = *self.table.remove(id.0)?;
        self.peeled -= usize::from(conn.peeled);
        self.leaving -= usize::from(conn.role == Role::Leaving);
        match conn.link {
            Link::Own(_) if conn.carrier != Carrier::SctpOneToMany || conn.peeled => {
                self.actions.push_back(close.unwrap_or(Action::Abort)(conn.link));
                return Some(conn);
            }
            Link::Own(_) => {}
            Link::Shared(association) => {
                self.associations.remove(association);
                self.behind_shared.retain(|&waiting| waiting != id);
                self.actions.extend(close.map(|close| close(conn.link)));
            }
        }
        self.ids.remove(id.0);
        Some(conn)
    }

    /// Skips what was meant for a connection that has ended since.
    pub(super) fn next_action(&mut self) -> Option<Action> {
        while let Some(action) = self.actions.pop_front() {
            match action {
                Action::Dial { conn, .. } | Action::PeelOff { conn, .. }
                    if self.get(conn).is_none() =>
                {
                    continue;
                }
                Action::Abort(Link::Own(id)) | Action::Shutdown(Link::Own(id)) => {
                    self.ids.remove(id.0);
                }
                _ => {}
            }
            return Some(action);
        }
        None
    }

    #[inline]
    pub(super) fn schedule(&mut self, id: ConnId) {
        if let Some(conn) = self.table.get_mut(id.0)
            && !conn.scheduled
        {
            conn.scheduled = true;
            self.ready.push_back(id);
        }
    }

    #[inline]
    pub(super) fn recycle(&mut self, mut plan: Box<Plan>) {
        if self.spare_plans.len() < SPARE_PLANS {
            plan.clear();
            self.spare_plans.push(plan);
        }
    }
}

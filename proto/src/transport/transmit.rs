//! Bytes go out.

use super::carrier::Parting;
use super::{Served, Transport};
use crate::Stale;
use crate::connection::plan::Plan;
use crate::connection::{Connection, Gate, Role};
use crate::io::{Action, ConnId, Link, Socket};
use alloc::vec::Vec;

/// An outbox keeps this much room once the handshake is over.
const SMALL_OUTBOX: usize = 128;

/// Bytes to write to one connection. They count as sent only when the driver says so: an offer
/// that is dropped is made again.
#[derive(Debug)]
#[must_use]
pub struct Offer<'a> {
    transport: &'a mut Transport,
    conn: ConnId,
}

/// The bytes of an [`Offer`], for a write that completes later.
#[derive(Debug)]
#[must_use]
pub struct Held {
    conn: ConnId,
    bytes: Vec<u8>,
}

impl Held {
    /// The connection to name in [`Input::Written`](crate::io::Input::Written). Unlike its link,
    /// this is the same after a peel-off.
    pub fn conn(&self) -> ConnId {
        self.conn
    }

    /// The bytes, in at most [`Offer::MAX_SLICES`] slices, which stay where they are until this is
    /// dropped.
    pub fn slices(&self) -> impl Iterator<Item = &[u8]> {
        core::iter::once(&self.bytes[..])
    }
}

impl Offer<'_> {
    /// [`slices`](Self::slices) yields no more than this.
    pub const MAX_SLICES: usize = 64;

    #[inline]
    fn parts(&self) -> (&Connection, &Plan) {
        let conn = self.transport.conns.get(self.conn);
        conn.and_then(|conn| Some((conn, conn.plan.as_deref()?))).expect("an offer has a plan")
    }

    /// Where to write.
    #[inline]
    pub fn link(&self) -> Link {
        self.parts().0.link
    }

    /// SCTP: the stream.
    #[inline]
    pub fn stream(&self) -> u16 {
        self.parts().1.stream
    }

    /// SCTP: the payload protocol id, in host order.
    #[inline]
    pub fn stamp(&self) -> u32 {
        self.parts().1.stamp
    }

    /// The number of bytes, never 0.
    #[inline]
    pub fn size(&self) -> usize {
        self.parts().1.size
    }

    /// The bytes, for one vectored write; for SCTP, one record.
    #[inline]
    pub fn slices(&self) -> impl Iterator<Item = &[u8]> {
        let (conn, plan) = self.parts();
        plan.slices(self.transport.session_of(conn), &self.transport.cx.store.regions)
    }

    /// The kernel took the first `len` bytes, and the rest will be offered again.
    #[inline]
    pub fn sent(self, len: usize) {
        let Offer { transport, conn } = self;
        transport.conns.ready.pop_front();
        transport.conns.get_mut(conn).into_iter().for_each(|conn| conn.scheduled = false);
        transport.advance(conn, len);
        // The others get their turn first.
        transport.schedule_unless_quiet(conn);
    }

    /// The socket is full. Nothing is offered for it until
    /// [`Input::Writable`](crate::io::Input::Writable).
    pub fn blocked(mut self) {
        if self.parts().0.is_shared() {
            self.transport.conns.shared_is_full = true;
        } else {
            self.shut(Gate::Blocked);
        }
    }

    /// The write failed, and nothing more is offered for this link. Read what is left of it, then
    /// report [`Input::Down`](crate::io::Input::Down).
    pub fn failed(mut self) {
        self.shut(Gate::Broken);
    }

    /// Copies the bytes out, for a driver whose writes complete later. Nothing more is offered for
    /// this link until [`Input::Written`](crate::io::Input::Written).
    pub fn hold(mut self) -> Held {
        let bytes = self.slices().collect::<Vec<_>>().concat();
        self.shut(Gate::Held);
        let Transport { conns, peers, .. } = self.transport;
        if let Some(conn) = conns.get_mut(self.conn) {
            let endpoint = conn
                .endpoint()
                .and_then(|id| peers.get_mut(id.peer)?.endpoints.get_mut(usize::from(id.rail)));
            conn.plan
                .iter_mut()
                .zip([endpoint])
                .for_each(|(plan, e)| plan.detach(&bytes, e.map(|e| &mut e.session)));
        }
        Held { conn: self.conn, bytes }
    }

    fn shut(&mut self, gate: Gate) {
        self.transport.conns.get_mut(self.conn).into_iter().for_each(|conn| conn.gate = gate);
    }
}

impl Transport {
    /// The next write. This may also queue actions.
    #[inline]
    pub fn poll_transmit(&mut self) -> Option<Offer<'_>> {
        loop {
            let id = *self.conns.ready.front()?;
            if self.prepare(id) {
                return Some(Offer { transport: self, conn: id });
            }
            self.conns.ready.pop_front();
        }
    }

    /// Whether [`poll_action`](Self::poll_action) or [`poll_transmit`](Self::poll_transmit) may
    /// have something.
    #[inline]
    pub fn has_output(&self) -> bool {
        !(self.conns.ready.is_empty() && self.conns.actions.is_empty() && self.needy.is_empty())
    }

    /// Most reads and writes leave nothing to say, and seeing that costs far less than a plan.
    #[inline]
    pub(super) fn schedule_unless_quiet(&mut self, id: ConnId) {
        let is_quiet = self.served(id).is_some_and(|Served { conn, session, party, .. }| {
            conn.plan.is_none()
                && conn.outbox.is_empty()
                && !conn.ack_due
                && !party.account.has_news()
                && session.is_all_planned()
        });
        if !is_quiet {
            self.conns.schedule(id);
        }
    }

    /// Returns whether the connection has a plan to offer. If not, it is no longer scheduled.
    #[inline]
    fn prepare(&mut self, id: ConnId) -> bool {
        let shared_is_full = self.conns.shared_is_full;
        let Some(conn) = self.conns.get_mut(id) else { return false };
        if conn.is_shared() && shared_is_full {
            // It stays marked as scheduled, so it joins that list only once.
            self.conns.behind_shared.push_back(id);
            return false;
        }
        let (gate, is_leaving) = (conn.gate, conn.role == Role::Leaving);
        if gate == Gate::Open && (conn.plan.is_some() || self.plan(id)) {
            return true;
        }
        self.conns.get_mut(id).into_iter().for_each(|conn| conn.scheduled = false);
        match gate {
            Gate::Open if is_leaving => {
                self.remove_connection(id, Some(Action::Shutdown));
                self.finish_close_if_done();
            }
            Gate::Broken if is_leaving => self.part(id, Parting::Abort),
            _ => {}
        }
        false
    }

    /// Returns whether there is anything to write.
    #[inline]
    fn plan(&mut self, id: ConnId) -> bool {
        let mut plan = self.conns.spare_plans.pop().unwrap_or_default();
        let (classic, name) = (self.is_classic(), self.classic_name());
        let mut peer = None;
        if let Some(served) = self.served(id).filter(|served| served.conn.is_ready()) {
            let operations = served.party.operations;
            if classic {
                served.conn.plan_classic(&mut plan, served.session, &name);
            } else {
                served.conn.plan_native(&mut plan, served.session, served.party, served.cx);
            }
            peer = (served.party.operations < operations).then_some(served.party.id);
        }
        let Some(conn) = self.conns.get_mut(id) else { return false };
        plan.prepend(&conn.outbox);
        plan.stamp = conn.stamp_out;
        conn.outbox.clear();
        conn.outbox.shrink_to(SMALL_OUTBOX);
        let planned = plan.size > 0;
        if planned {
            conn.plan = Some(plan);
            self.send_acks_while(|_, _| false);
        } else {
            self.conns.recycle(plan);
        }
        // Dropping the rest of a failed operation may have been all that a close waited for.
        if let Some(peer) = peer {
            self.review_parting(peer);
            return self.conns.get(id).is_some_and(|conn| conn.plan.is_some()) || self.plan(id);
        }
        planned
    }

    #[inline]
    fn advance(&mut self, id: ConnId, len: usize) {
        let classic = self.is_classic();
        let Some(conn) = self.conns.get_mut(id) else { return };
        let endpoint = conn.endpoint();
        let Some(plan) = &mut conn.plan else { return };
        let len = len.min(plan.size);
        match endpoint.and_then(|id| Some((self.peers.get_mut(id.peer)?, usize::from(id.rail)))) {
            Some((peer, rail)) => {
                let session = &mut peer.endpoints[rail].session;
                peer.party.counters.bytes_sent += len as u64;
                plan.advance(len, Some(session));
                if classic && (plan.size == 0 || plan.uses_lanes()) {
                    session.settle_written(&mut peer.party, &mut self.cx);
                }
            }
            None => plan.advance(len, None),
        }
        if let Some(plan) = conn.plan.take_if(|plan| plan.size == 0) {
            self.conns.recycle(plan);
        }
        if let Some(endpoint) = endpoint.filter(|_| classic) {
            self.review_parting(endpoint.peer);
        }
    }

    pub(super) fn held_written(&mut self, id: ConnId, len: usize) -> Result<(), Stale> {
        self.conns.get_mut(id).filter(|conn| conn.gate == Gate::Held).ok_or(Stale)?.gate =
            Gate::Open;
        self.conns.schedule(id);
        self.advance(id, len);
        Ok(())
    }

    pub(super) fn unblock(&mut self, socket: Socket) -> Result<(), Stale> {
        let Socket::Own(id) = socket else {
            self.conns.shared_is_full = false;
            self.conns.ready.append(&mut self.conns.behind_shared);
            return Ok(());
        };
        let conn = self.conns.get_mut(id).ok_or(Stale)?;
        if conn.gate == Gate::Blocked {
            conn.gate = Gate::Open;
            self.conns.schedule(id);
        }
        Ok(())
    }
}

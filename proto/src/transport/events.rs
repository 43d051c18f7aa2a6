//! Events go out, and with them credit comes back.

use super::Transport;
use crate::lane::Layout;
use crate::{Bytes, Event, PeerChange, PeerId, Stale, Usage};

/// With this many events waiting, those that only inform are dropped.
const MANY_EVENTS: usize = 4096;
/// With this many, no handshake is finished, since each adds more.
const TOO_MANY_EVENTS: usize = 1 << 18;

impl Transport {
    /// The next event. Taking messages returns their credit, which the next flush sends.
    #[inline]
    pub fn poll_event(&mut self) -> Option<Event> {
        loop {
            let Some(event) = self.cx.store.events.pop_front() else {
                return self.wake_pool_waiter();
            };
            let Event::Messages(mut batch) = event else { return Some(event) };
            let (id, cost) = (batch.peer(), batch.cost());
            if let Some(peer) = self.peers.get_mut(id) {
                if peer.party.account.paused {
                    // It may wait long, so it must not pin a read buffer.
                    if let Layout::Frames(_) = batch.layout {
                        batch.bytes = Bytes::copy_from_slice(&batch.bytes);
                    }
                    let (packer, parked) = &mut **peer.parked.get_or_insert_default();
                    packer.push(parked, batch);
                    continue;
                }
                peer.party.account.consume(cost, &mut self.cx.budget);
                self.review_credit(id);
            } else {
                self.cx.budget.consume_orphan(cost);
            }
            self.serve_budget();
            self.cx.held -= cost;
            self.restart_reading();
            return Some(Event::Messages(batch));
        }
    }

    /// Whether [`poll_event`](Self::poll_event) may have something.
    #[inline]
    pub fn has_events(&self) -> bool {
        !self.cx.store.events.is_empty() || self.can_wake_pool_waiter()
    }

    /// Holds back this peer's messages while those of others are delivered. They are still
    /// acknowledged, and the peer can send until its credit is spent. Other events are not held.
    /// After [`close`](Self::close) it does nothing.
    pub fn pause(&mut self, peer: PeerId) -> Result<(), Stale> {
        self.peers.get_mut(peer).ok_or(Stale)?.party.account.paused = self.closing.is_none();
        self.serve_budget();
        Ok(())
    }

    /// Undoes [`pause`](Self::pause).
    pub fn unpause(&mut self, peer: PeerId) -> Result<(), Stale> {
        self.peers.get(peer).ok_or(Stale)?;
        self.release_parked(peer);
        self.review_credit(peer);
        Ok(())
    }

    /// What the transport holds now. It visits every peer.
    pub fn usage(&self) -> Usage {
        let store = &self.cx.store;
        let assembling: u64 =
            self.peers.iter().map(|(_, peer)| peer.party.account.assembling).sum();
        Usage {
            sending: store.send_pool.queued_bytes as u64,
            receiving: self.cx.held + assembling,
            pooled: (store.send_pool.idle_bytes + store.receive_pool.idle_bytes()) as u64,
            send_buffers: store.send_pool.buffers(),
            connections: self.conns.len(),
            unproven: self.lobby.len() - self.conns.leaving,
            operations: self.cx.operations.len(),
            dropped_events: self.dropped_events,
        }
    }

    pub(super) fn release_parked(&mut self, id: PeerId) {
        let Some(peer) = self.peers.get_mut(id) else { return };
        peer.party.account.paused = false;
        for event in peer.parked.take().into_iter().flat_map(|parked| parked.1).rev() {
            self.cx.store.events.push_front(event);
        }
    }

    /// Returns whether the peer waits for the budget.
    #[inline]
    pub(super) fn review_credit(&mut self, id: PeerId) -> bool {
        let Some(peer) = self.peers.get_mut(id) else { return false };
        let waits = peer.party.account.review(id, &mut self.cx.budget);
        if let (true, Some(conn)) = (peer.party.account.has_news(), peer.endpoints[0].conn) {
            self.conns.schedule(conn);
        }
        waits
    }

    #[inline]
    pub(super) fn serve_budget(&mut self) {
        while let Some(&id) = self.cx.budget.waiting.front()
            && !self.review_credit(id)
        {
            self.cx.budget.waiting.pop_front();
            self.peers.get_mut(id).into_iter().for_each(|peer| peer.party.account.leave_line());
        }
    }

    #[inline]
    fn can_wake_pool_waiter(&self) -> bool {
        !self.pool_waiters.is_empty() && !self.cx.store.send_pool.is_exhausted()
    }

    #[inline]
    fn wake_pool_waiter(&mut self) -> Option<Event> {
        if !self.can_wake_pool_waiter() {
            return None;
        }
        for id in self.pool_waiters.drain(..) {
            if let Some(peer) = self.peers.get_mut(id) {
                peer.awaits_pool = false;
                self.cx.store.events.push_back(Event::Writable { peer: id });
            }
        }
        self.cx.store.events.pop_front()
    }

    pub(super) fn announce(&mut self, peer: PeerId, change: PeerChange) {
        if let Some(name) = self.peers.get(peer).map(|peer| peer.party.name) {
            self.cx.store.events.push_back(Event::Peer { peer, name, change });
        }
    }

    /// For events that strangers or a flapping path can cause without limit.
    pub(super) fn inform(&mut self, event: Event) {
        if self.cx.store.events.len() < MANY_EVENTS {
            self.cx.store.events.push_back(event);
        } else {
            self.dropped_events += 1;
        }
    }

    pub(super) fn is_backed_up(&self) -> bool {
        self.cx.store.events.len() >= TOO_MANY_EVENTS
    }
}

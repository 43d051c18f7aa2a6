//! Peers come and go.

use super::Transport;
use super::close::Ending;
use crate::connection::EndpointId;
use crate::io::PathState;
use crate::peers::Peer;
use crate::{Card, Cause, Fault, Name, Path, PeerError, PeerId, PeerStatus, Stale};

/// How much of `memory_limit` is reckoned for each peer that the application did not add.
const GUEST_COST: u64 = 16 << 10;
const FEWEST_GUESTS: u64 = 64;

impl Transport {
    /// Adds a peer, or updates the addresses of one that has this name. Nothing is dialled yet.
    pub fn add_peer(&mut self, card: &Card) -> Result<PeerId, PeerError> {
        if self.closing.is_some() {
            return Err(PeerError::Closed);
        }
        let local = local!(self);
        local.check(card)?;
        let id = self.peers.find_or_insert(card.name, |id| Peer::new(id, card, local).into());
        if let Some(peer) = self.peers.get_mut(id) {
            peer.update(card, local);
            self.guests -= usize::from(core::mem::take(&mut peer.guest));
        }
        Ok(id)
    }

    /// Ends the peer's operations and connections, and makes its handle stale. Messages that have
    /// arrived from it are still delivered.
    pub fn remove_peer(&mut self, peer: PeerId) -> Result<(), Stale> {
        self.peers.get(peer).ok_or(Stale)?;
        self.conclude(peer, Ending::Quiet(Cause::Removed));
        self.forget(peer);
        Ok(())
    }

    /// Whether to accept names that were not added, if they prove the key. Such a peer is
    /// announced by [`PeerChange::Connected`](crate::PeerChange) and forgotten when its session
    /// ends, unless it is added meanwhile.
    pub fn accept_any(&mut self, accept: bool) {
        self.accept_any = accept;
    }

    /// The peer with this name.
    pub fn peer(&self, name: Name) -> Option<PeerId> {
        self.peers.find(name)
    }

    /// The peer's state, paths, last error and counters.
    pub fn status(&self, peer: PeerId) -> Result<PeerStatus, Stale> {
        let peer = self.peers.get(peer).ok_or(Stale)?;
        let ready =
            |rail: usize| self.conns.get(peer.endpoints[rail].conn?).filter(|conn| conn.is_ready());
        let mut paths = peer.paths.clone();
        for address in (0..peer.endpoints.len()).filter_map(|rail| ready(rail)?.remote) {
            if paths.iter().all(|path| path.address != address) {
                paths.push(Path { address, state: PathState::Up });
            }
        }
        Ok(PeerStatus {
            name: peer.party.name,
            state: peer.endpoints[0].machine.state(),
            carrier: ready(0).map(|conn| conn.carrier),
            paths,
            last_error: peer.last_error,
            queued: peer.endpoints[0].session.queued,
            counters: peer.party.counters,
        })
    }

    /// The peer that a connection with this proven card may serve.
    pub(super) fn admit(&mut self, card: &Card) -> Result<PeerId, Fault> {
        if self.is_backed_up() {
            return Err(Fault::Busy);
        }
        let known = self.peers.find(card.name);
        if self.closing.is_some()
            && known.and_then(|id| self.peers.get(id)).is_none_or(|peer| peer.finished)
        {
            return Err(Fault::Gone);
        }
        if let Some(id) = known {
            return Ok(id);
        }
        if !self.accept_any {
            return Err(Fault::UnknownName);
        }
        if self.guests as u64 >= (self.config.memory_limit() / GUEST_COST).max(FEWEST_GUESTS) {
            return Err(Fault::Busy);
        }
        self.guests += 1;
        let local = local!(self);
        Ok(self.peers.find_or_insert(card.name, |id| {
            Peer { guest: true, ..Peer::new(id, card, local) }.into()
        }))
    }

    /// Drops a peer whose sessions have ended.
    pub(super) fn forget(&mut self, id: PeerId) {
        self.release_parked(id);
        self.set_timer(EndpointId::first(id), None);
        if let Some(mut peer) = self.peers.remove(id) {
            self.guests -= usize::from(peer.guest);
            peer.party.account.forget(&mut self.cx.budget);
            self.serve_budget();
        }
    }
}

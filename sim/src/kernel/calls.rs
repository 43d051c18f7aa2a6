//! The system calls of a driver, and the faults that act on sockets.

use super::{EndId, Item, Kernel, Owner, RTO, Record, State, cost};
use crate::NodeId;
use crate::agenda::Task;
use sctp_btl_proto::io::{AssocId, LinkInfo};
use sctp_btl_proto::{Bytes, Carrier, Fault};

/// What a write would meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Room {
    For(usize),
    Full,
    Broken,
}

impl Kernel {
    pub(crate) fn association(&self, id: EndId) -> AssocId {
        self.ends[id.0].association
    }

    pub(crate) fn find(&self, node: NodeId, association: AssocId) -> Option<EndId> {
        self.stacks[node.index()].associations.get(&association).copied()
    }

    pub(crate) fn has_callers(&self, node: NodeId) -> bool {
        !self.stacks[node.index()].backlog.is_empty()
    }

    pub(crate) fn accept(&mut self, node: NodeId) -> Option<(EndId, LinkInfo)> {
        let id = self.stacks[node.index()].backlog.pop_front()?;
        match self.ends[id.0].inbox.pop_front() {
            Some(Item::Up(info)) => Some((id, info)),
            item => unreachable!("a connection begins by coming up, not with {item:?}"),
        }
    }

    /// The association whose item is first in the one-to-many socket's queue.
    pub(crate) fn next_shared(&self, node: NodeId) -> Option<EndId> {
        self.stacks[node.index()].arrivals.front().copied()
    }

    pub(crate) fn peek(&self, id: EndId) -> Option<&Item> {
        self.ends[id.0].inbox.front()
    }

    /// Takes the first item, or at most `most` bytes of it.
    pub(crate) fn read(&mut self, id: EndId, most: usize) -> Option<Item> {
        let inbox = &mut self.ends[id.0].inbox;
        if let Item::Data { stamp, bytes, .. } = inbox.front_mut()?
            && bytes.len() > most
        {
            return Some(Item::Data { stamp: *stamp, bytes: bytes.split_to(most), charge: 0 });
        }
        let item = inbox.pop_front()?;
        if self.ends[id.0].owner == Owner::Shared {
            self.stack(id).arrivals.pop_front();
        }
        if let Item::Data { charge, .. } = item {
            self.charge(id, |charges| charges.receiving -= charge);
            self.reopen_windows(id);
        }
        Some(item)
    }

    pub(crate) fn is_stream(&self, id: EndId) -> bool {
        self.ends[id.0].carrier == Carrier::Tcp
    }

    fn reopen_windows(&mut self, id: EndId) {
        for sender in std::mem::take(&mut self.stack(id).stalled) {
            self.tick_soon(sender);
        }
    }

    pub(crate) fn shared_has_room(&self, node: NodeId) -> bool {
        let stack = &self.stacks[node.index()];
        stack.shared.sending < stack.send_buffer
    }

    /// SCTP takes a whole record while one byte is free; TCP takes what fits.
    pub(crate) fn room(&self, id: EndId) -> Room {
        let end = &self.ends[id.0];
        let buffer = self.stacks[end.node.index()].send_buffer;
        match buffer.saturating_sub(self.charges(id).sending) {
            _ if end.state != State::Up => Room::Broken,
            0 => Room::Full,
            _ if end.carrier.is_sctp() => Room::For(usize::MAX),
            free => Room::For(free),
        }
    }

    /// Panics where Linux answers `EINVAL` or `EMSGSIZE`: the transport was told the limits.
    pub(crate) fn write(&mut self, id: EndId, stream: u16, stamp: u32, bytes: Bytes) {
        let buffer = self.stack(id).send_buffer;
        let end = &self.ends[id.0];
        let (node, len) = (end.node, bytes.len());
        assert!(len > 0, "{node} offered an empty write");
        if end.carrier.is_sctp() {
            assert!(len <= buffer, "{node} offered {len} bytes to a send buffer of {buffer}");
            assert!(stream < end.streams, "{node} used stream {stream} of {}", end.streams);
            let restarted = end.inbox.iter().any(|item| matches!(item, Item::Restarted(_)));
            self.stats.stale_records += u64::from(restarted);
        }
        self.stats.bytes += len as u64;
        self.post(id, stream, stamp, bytes);
    }

    fn post(&mut self, id: EndId, stream: u16, stamp: u32, bytes: Bytes) {
        let charge = cost(self.ends[id.0].carrier, bytes.len());
        let mut due = self.arrival();
        if self.dice.chance(self.weather.losses) {
            // Most losses are repaired by a fast retransmission.
            let repair = if self.dice.chance(0.05) { RTO } else { self.weather.latency * 6 };
            due = due + repair;
        }
        self.charge(id, |charges| charges.sending += charge);
        self.ends[id.0].last_stamp = stamp;
        self.ends[id.0].outbox.push_back(Record { stream, stamp, bytes, charge, due });
        self.tick_at(id, due);
    }

    /// Both queues move to the new descriptor.
    pub(crate) fn peel_off(&mut self, id: EndId) -> bool {
        if self.ends[id.0].state == State::Dead || self.dice.chance(self.weather.refusals) {
            return false;
        }
        self.stats.peel_offs += 1;
        self.disown(id, Owner::Own);
        self.reopen_windows(id);
        self.wake(self.ends[id.0].node);
        true
    }

    fn disown(&mut self, id: EndId, owner: Owner) {
        if std::mem::replace(&mut self.ends[id.0].owner, owner) == Owner::Shared {
            let (charges, association) = (self.ends[id.0].charges, self.association(id));
            let stack = self.stack(id);
            stack.shared.sending -= charges.sending;
            stack.shared.receiving -= charges.receiving;
            stack.arrivals.retain(|&end| end != id);
            stack.associations.remove(&association);
        }
        if owner != Owner::Own {
            self.ends[id.0].inbox = Default::default();
            self.ends[id.0].charges.receiving = 0;
            self.reopen_windows(id);
        }
    }

    /// What the one-to-many socket has queued for the association stays there, to be read late.
    pub(crate) fn shut_down(&mut self, id: EndId) {
        if self.ends[id.0].owner == Owner::Own {
            self.disown(id, Owner::Lingering);
        }
        match self.ends[id.0].state {
            State::Dialling { .. } => self.die(id, Fault::Reset),
            State::Up => {
                self.ends[id.0].state = State::Closing;
                self.tick_soon(id);
            }
            State::Closing | State::Dead => {}
        }
    }

    pub(crate) fn abort(&mut self, id: EndId) {
        if self.ends[id.0].owner == Owner::Own {
            self.disown(id, Owner::Nobody);
        }
        if self.ends[id.0].state != State::Dead {
            self.die(id, Fault::Reset);
            let at = self.arrival();
            if !self.dice.chance(self.weather.losses) {
                self.agenda.add(at, Task::Reset(id));
            }
        }
    }

    /// The process is gone, and its kernel closes its sockets: with a reset if data was unread.
    pub(crate) fn exit(&mut self, node: NodeId) {
        let stack = &mut self.stacks[node.index()];
        stack.listening = false;
        stack.backlog.clear();
        let ends = stack.ends.clone();
        let unread: Vec<bool> = ends.iter().map(|&id| self.charges(id).receiving > 0).collect();
        for (id, unread) in ends.into_iter().zip(unread) {
            self.disown(id, Owner::Nobody);
            if unread { self.abort(id) } else { self.shut_down(id) }
        }
    }

    /// The node's connections are gone without a word.
    pub(crate) fn vanish(&mut self, node: NodeId) {
        self.stacks[node.index()].listening = false;
        for id in self.stacks[node.index()].ends.clone() {
            self.disown(id, Owner::Nobody);
            self.die(id, Fault::Reset);
        }
    }

    fn ends_between(&self, from: NodeId, to: NodeId) -> Vec<EndId> {
        let leads_there = |id: &EndId| self.ends[id.0].paths.iter().any(|path| path.0.to == to);
        self.stacks[from.index()].ends.iter().copied().filter(leads_there).collect()
    }

    /// Resets `from`'s end of each connection to `to`.
    pub(crate) fn sever(&mut self, from: NodeId, to: NodeId) {
        for id in self.ends_between(from, to) {
            self.die(id, Fault::Reset);
        }
    }

    pub(crate) fn inject(&mut self, from: NodeId, to: NodeId, bytes: &[u8]) -> bool {
        let mut ends = self.ends_between(from, to).into_iter();
        let found = ends.find(|id| self.ends[id.0].state == State::Up);
        if let Some(id) = found.filter(|_| !bytes.is_empty()) {
            self.post(id, 0, self.ends[id.0].last_stamp, Bytes::copy_from_slice(bytes));
        }
        found.is_some()
    }

    /// Connections that the node holds open.
    pub(crate) fn open_connections(&self, node: NodeId) -> usize {
        let stack = &self.stacks[node.index()];
        let open = |id: &&EndId| self.ends[id.0].state != State::Closing;
        stack.ends.iter().filter(open).count()
    }
}

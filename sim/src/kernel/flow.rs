//! A connection that is up: delivery, failover, time-outs and the orderly end.

use super::{EndId, HEARTBEAT, Item, Kernel, Owner, RTO, State};
use sctp_btl_proto::io::PathState;
use sctp_btl_proto::{Carrier, Fault};
use std::net::SocketAddr;

impl Kernel {
    pub(super) fn flow(&mut self, id: EndId) {
        if self.ends[id.0].other.is_none() {
            return self.feed_stranger(id);
        }
        if self.review_paths(id) {
            return self.tick_at(id, self.now() + RTO);
        }
        let now = self.now();
        let paths = &self.ends[id.0].paths;
        let reaches = paths.iter().any(|&(route, _)| self.routes.carries(route));
        let answered = paths.iter().any(|&(route, _)| self.routes.answers(route));
        let partner = self.partner(id);
        if let Some(other) = partner.filter(|_| reaches) {
            self.deliver(id, other);
        }
        let give_up = self.stack(id).give_up;
        let end = &mut self.ends[id.0];
        if end.state == State::Dead {
            return;
        }
        if !answered {
            let deadline = *end.silent_since.get_or_insert(now) + give_up;
            if now >= deadline {
                return self.die(id, Fault::TimedOut);
            }
            return self.tick_at(id, deadline);
        }
        end.silent_since = None;
        let Some(other) = partner else {
            let probe = *end.orphaned_since.get_or_insert(now) + HEARTBEAT;
            if now >= probe || !end.outbox.is_empty() || end.state == State::Closing {
                return self.die(id, Fault::Reset);
            }
            return self.tick_at(id, probe);
        };
        self.acknowledge(id);
        let end = &self.ends[id.0];
        if end.state == State::Closing && end.outbox.is_empty() && !self.held(id, other) {
            self.die(other, Fault::Ended);
            self.die(id, Fault::Ended);
        }
    }

    fn feed_stranger(&mut self, id: EndId) {
        self.drop_outbox(id);
        self.wake(self.ends[id.0].node);
        if self.ends[id.0].state == State::Closing {
            self.die(id, Fault::Ended);
        }
    }

    /// Reports each path that changed. True if one has just been lost, which costs a time-out.
    fn review_paths(&mut self, id: EndId) -> bool {
        let mut lost = false;
        if self.ends[id.0].paths.len() == 1 {
            return lost;
        }
        for index in 0..self.ends[id.0].paths.len() {
            let (route, old) = self.ends[id.0].paths[index];
            let new = match (self.routes.answers(route), old) {
                (true, _) => PathState::Up,
                (false, PathState::Up) => PathState::Suspect,
                (false, _) => PathState::Down,
            };
            if new != old {
                lost |= new == PathState::Suspect;
                self.ends[id.0].paths[index].1 = new;
                let address = SocketAddr::new(route.remote, self.ends[id.0].remote[0].port());
                self.enqueue(id, Item::Path(address, new));
            }
        }
        lost
    }

    fn held(&self, id: EndId, other: EndId) -> bool {
        self.routes.obstacles.holds.contains(&(self.ends[id.0].node, self.ends[other.0].node))
    }

    fn acknowledge(&mut self, id: EndId) {
        let freed = std::mem::take(&mut self.ends[id.0].unacknowledged);
        if freed > 0 {
            self.charge(id, |charges| charges.sending -= freed);
            self.wake(self.ends[id.0].node);
        }
    }

    /// Moves what is due into the other end's queue, while that has room.
    fn deliver(&mut self, id: EndId, other: EndId) {
        if self.held(id, other) {
            return;
        }
        while let Some(index) = self.next_due(id) {
            if self.ends[other.0].owner == Owner::Nobody {
                self.die(other, Fault::Reset);
                return self.die(id, Fault::Reset);
            }
            if self.charges(other).receiving >= self.stack(other).receive_buffer {
                if !self.stack(other).stalled.contains(&id) {
                    self.stats.overruns += u64::from(self.ends[id.0].carrier.is_sctp());
                    self.stack(other).stalled.push(id);
                }
                return;
            }
            self.stats.overtakes += u64::from(index > 0);
            if !self.deliver_piece(id, other, index) {
                return;
            }
        }
    }

    /// The first record that has arrived and is not behind another of its stream. Pieces of two
    /// records never interleave.
    fn next_due(&mut self, id: EndId) -> Option<usize> {
        let end = &self.ends[id.0];
        let rivals = if end.mid_record || end.carrier == Carrier::Tcp { 1 } else { usize::MAX };
        let mut waiting_streams = 0u64;
        let mut soonest = None;
        for (index, record) in end.outbox.iter().enumerate().take(rivals) {
            let stream = 1 << (record.stream % 64);
            if waiting_streams & stream == 0 {
                if record.due <= self.now() {
                    return Some(index);
                }
                soonest = Some(soonest.map_or(record.due, |due| record.due.min(due)));
            }
            waiting_streams |= stream;
        }
        self.tick_at(id, soonest?);
        None
    }

    /// False if a fuse blew.
    fn deliver_piece(&mut self, id: EndId, other: EndId, index: usize) -> bool {
        let pair = (self.ends[id.0].node, self.ends[other.0].node);
        let mut record = self.ends[id.0].outbox.remove(index).expect("next_due found it");
        let whole = record.bytes.len();
        let mut len = self.dice.shorten(self.weather.splits / 2.0, whole);
        let fuse = self.fuses.get_mut(&pair).map(|left| {
            len = len.min(*left);
            *left -= len;
            *left
        });
        let charge = (record.charge as u64 * len as u64 / whole as u64) as usize;
        record.charge -= charge;
        if len > 0 {
            let bytes = record.bytes.split_to(len);
            self.enqueue(other, Item::Data { stamp: record.stamp, bytes, charge });
        }
        self.ends[id.0].unacknowledged += charge;
        self.ends[id.0].mid_record = len < whole;
        if len < whole {
            record.due = self.arrival();
            self.ends[id.0].outbox.push_front(record);
        }
        if fuse == Some(0) {
            self.fuses.remove(&pair);
            self.die(id, Fault::Reset);
            self.die(other, Fault::Reset);
        }
        fuse != Some(0)
    }

    /// A reset is sent once, and is lost if no path carries it.
    pub(crate) fn reset_arrives(&mut self, from: EndId) {
        let reaches = self.ends[from.0].paths.iter().any(|&(route, _)| self.routes.carries(route));
        if let Some(other) = self.partner(from).filter(|&other| reaches && !self.held(from, other))
        {
            self.die(other, Fault::Reset);
        }
    }
}

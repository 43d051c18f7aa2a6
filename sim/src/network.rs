//! All that lies outside the sockets: the clock, chance, and the wires.

use crate::agenda::{Agenda, Alarm, Task};
use crate::dice::Dice;
use crate::ids::NodeId;
use crate::links::Links;
use crate::routes::{Route, Routes};
use crate::stats::Stats;
use crate::weather::Weather;
use sctp_btl_proto::{Bytes, Time};
use std::collections::BTreeMap;
use std::time::Duration;

#[derive(Debug)]
pub(crate) struct Network {
    pub(crate) agenda: Agenda,
    pub(crate) dice: Dice,
    pub(crate) weather: Weather,
    pub(crate) stats: Stats,
    pub(crate) routes: Routes,
    pub(crate) links: Links,
    /// Bytes that may still pass from one node to another before a reset.
    pub(crate) fuses: BTreeMap<(NodeId, NodeId), usize>,
    /// Bytes that may still pass from one node to another before one is altered.
    pub(crate) flaws: BTreeMap<(NodeId, NodeId), usize>,
    turns: BTreeMap<NodeId, Alarm>,
}

impl Network {
    pub(crate) fn new(seed: u64, weather: Weather) -> Network {
        let (agenda, stats, routes, links, fuses, flaws, turns) = Default::default();
        Network {
            agenda,
            dice: Dice::new(seed),
            weather,
            stats,
            routes,
            links,
            fuses,
            flaws,
            turns,
        }
    }

    pub(crate) fn now(&self) -> Time {
        self.agenda.now()
    }

    pub(crate) fn wake_at(&mut self, node: NodeId, at: Time) {
        self.agenda.set(self.turns.entry(node).or_default(), at, Task::Turn(node));
    }

    pub(crate) fn wake(&mut self, node: NodeId) {
        let at = self.now() + self.dice.around(self.weather.wake_up);
        self.wake_at(node, at);
    }

    pub(crate) fn turn_is_due(&mut self, node: NodeId) -> bool {
        self.agenda.rings(self.turns.entry(node).or_default())
    }

    /// When a packet that leaves now arrives, if its links add nothing.
    pub(crate) fn soon(&mut self) -> Time {
        self.now() + self.dice.around(self.weather.latency)
    }

    /// What the route's links add to the weather's latency, one way.
    pub(crate) fn delay(&self, route: Route) -> Duration {
        if self.is_local(route) {
            Duration::ZERO
        } else {
            self.links.delay(route.local, route.remote)
        }
    }

    pub(crate) fn has_rate(&self, route: Route) -> bool {
        !self.is_local(route) && self.links.has_rate(route.local, route.remote)
    }

    /// When `len` bytes that are sent now have passed the route's queues.
    pub(crate) fn pass(&mut self, route: Route, len: usize) -> Time {
        let now = self.now();
        if self.is_local(route) {
            now
        } else {
            self.links.pass(route.local, route.remote, now, len)
        }
    }

    /// What arrives of bytes that pass from one node to another.
    pub(crate) fn convey(&mut self, pair: (NodeId, NodeId), bytes: Bytes) -> Bytes {
        let Some(left) = self.flaws.remove(&pair) else { return bytes };
        if left >= bytes.len() {
            self.flaws.insert(pair, left - bytes.len());
            return bytes;
        }
        let mut altered = bytes.to_vec();
        altered[left] ^= 1 << self.dice.below(8);
        self.stats.damaged_bytes += 1;
        altered.into()
    }

    fn is_local(&self, route: Route) -> bool {
        self.routes.same_machine(route.from, route.to)
    }
}

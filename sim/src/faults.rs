//! What can be done to a network and its nodes.

use crate::driver::Process;
use crate::routes::Obstacles;
use crate::{NodeId, Sim};
use sctp_btl_proto::{Carrier, Transport};
use std::fmt;
use std::net::IpAddr;

/// Faults of the network. Those that last do so until [`heal`](Sim::heal).
impl Sim {
    /// Drops every packet between two nodes. Their connections time out if it lasts.
    pub fn partition(&mut self, a: NodeId, b: NodeId) {
        self.partition_oneway(a, b);
        self.partition_oneway(b, a);
    }

    /// Drops packets in one direction. Data still arrives in the other, and is not acknowledged.
    pub fn partition_oneway(&mut self, from: NodeId, to: NodeId) {
        self.obstruct(format_args!("partition {from} from {to}")).partitions.insert((from, to));
    }

    /// Drops every packet to or from one address. SCTP fails over to the other paths, if any.
    pub fn cut(&mut self, address: IpAddr) {
        self.obstruct(format_args!("cut {address}")).cuts.insert(address);
    }

    /// Puts the node behind a firewall that silently drops SCTP.
    pub fn drop_sctp(&mut self, node: NodeId) {
        self.obstruct(format_args!("drop SCTP at {node}")).firewalls.insert(node);
    }

    /// Holds data back in one direction. Dials succeed and connections stay up.
    pub fn hold(&mut self, from: NodeId, to: NodeId) {
        self.obstruct(format_args!("hold {from} to {to}")).holds.insert((from, to));
    }

    /// Ends a [`hold`](Sim::hold).
    pub fn release(&mut self, from: NodeId, to: NodeId) {
        self.obstruct(format_args!("release {from} to {to}")).holds.remove(&(from, to));
    }

    /// Resets the connections between two nodes, at both ends. What was in flight is lost.
    pub fn reset(&mut self, a: NodeId, b: NodeId) {
        self.reset_oneway(a, b);
        self.reset_oneway(b, a);
    }

    /// Resets `node`'s end only. The other is left half-open, so that a one-to-many redial
    /// arrives as a restart.
    pub fn reset_oneway(&mut self, node: NodeId, peer: NodeId) {
        self.note(format_args!("reset {node}'s connections to {peer}"));
        self.kernel.sever(node, peer);
    }

    /// Resets one connection, once, when `bytes` more have gone from one node to the other.
    pub fn reset_after(&mut self, from: NodeId, to: NodeId, bytes: usize) {
        self.note(format_args!("reset after {bytes} bytes from {from} to {to}"));
        self.kernel.fuses.insert((from, to), bytes);
    }

    /// Ends every partition, cut, firewall and hold, and calls off pending resets. Nodes that are
    /// paused or have crashed stay so.
    pub fn heal(&mut self) {
        *self.obstruct(format_args!("heal")) = Obstacles::default();
        self.kernel.fuses.clear();
    }

    /// A stranger connects to the node, says `bytes`, and stays. Either style of SCTP reaches
    /// either; nothing happens if the node does not listen on the carrier.
    pub fn intrude(&mut self, node: NodeId, carrier: Carrier, bytes: &[u8]) {
        self.note(format_args!("a stranger says {} bytes to {node}", bytes.len()));
        self.kernel.intrude(node, carrier.is_sctp(), bytes);
    }

    /// Slips `bytes` into a connection as if `from` had written them. False if none is up.
    pub fn inject(&mut self, from: NodeId, to: NodeId, bytes: &[u8]) -> bool {
        self.note(format_args!("inject {bytes:02x?} from {from} to {to}"));
        self.kernel.inject(from, to, bytes)
    }

    fn obstruct(&mut self, what: fmt::Arguments<'_>) -> &mut Obstacles {
        self.note(what);
        self.kernel.routes_changed();
        &mut self.kernel.routes.obstacles
    }

    pub(crate) fn note(&mut self, what: fmt::Arguments<'_>) {
        self.journal.trace(self.now(), "sim", what);
    }
}

/// Faults of a node.
impl Sim {
    /// Freezes the process, as if it were computing. Its kernel still accepts and buffers.
    pub fn pause(&mut self, node: NodeId) {
        self.note(format_args!("pause {node}"));
        self.nodes[node.0].paused = true;
    }

    /// The node's driver keeps running, but its application takes no events.
    pub fn neglect(&mut self, node: NodeId) {
        self.note(format_args!("{node} takes no events"));
        self.nodes[node.0].neglected = true;
    }

    /// Ends a [`pause`](Sim::pause) or [`neglect`](Sim::neglect).
    pub fn resume(&mut self, node: NodeId) {
        self.note(format_args!("resume {node}"));
        self.nodes[node.0].paused = false;
        self.nodes[node.0].neglected = false;
        self.kernel.wake(node);
        self.activate(node);
    }

    /// Kills the process. Its kernel closes its sockets and refuses dials.
    pub fn crash(&mut self, node: NodeId) {
        self.note(format_args!("crash {node}"));
        self.end_life(node);
        self.kernel.exit(node);
    }

    /// Kills the process and its kernel. Nobody is told, and dials go unanswered.
    pub fn power_off(&mut self, node: NodeId) {
        self.note(format_args!("power off {node}"));
        self.end_life(node);
        self.kernel.vanish(node);
        self.kernel.routes.powered_off.insert(node);
        self.kernel.routes_changed();
    }

    /// Starts the node again on the same port, crashing it first if it runs. Its transport is new:
    /// [`introduce`](Sim::introduce) its peers again.
    pub fn restart(&mut self, node: NodeId) {
        if self.is_running(node) {
            self.crash(node);
        }
        self.note(format_args!("restart {node}"));
        let (host, seed) = (self.kernel.routes.host(node).clone(), self.kernel.dice.seed());
        let state = &mut self.nodes[node.0];
        let transport = Transport::new(state.config.clone(), host, state.auth.clone(), seed);
        state.process = Some(Process::new(transport.expect("it started with this before")));
        state.timers.clear();
        self.kernel.listen(node, &state.config);
        self.kernel.routes.powered_off.remove(&node);
        self.kernel.routes_changed();
    }

    fn end_life(&mut self, node: NodeId) {
        let state = &mut self.nodes[node.0];
        (state.process, state.paused, state.neglected) = (None, false, false);
        state.life += 1;
    }
}

//! The faults that a seed picks, and their repair.

use super::check::Verdict;
use super::job::{App, Job, PATIENCE};
use super::payload::noise;
use super::plan::Severity;
use crate::NodeId;
use sctp_btl_proto::Carrier;
use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub(super) enum Repair {
    Heal,
    Release(NodeId, NodeId),
    Resume(NodeId),
    Unpause(NodeId, NodeId),
    Add(NodeId, NodeId),
    Restart(NodeId),
}

impl Job {
    pub(super) fn cause_mishap(&mut self) -> Verdict {
        let (a, b) = self.any_pair();
        let fatal = self.plan.severity == Severity::Fatal;
        match self.dice.below(if fatal { 10 } else { 7 }) {
            0 if self.dice.chance(0.5) => return self.restart_unseen(a, b),
            5 if self.dice.chance(0.3) => return self.flood(a, b),
            0..=2 => self.reset(a, b),
            3 | 4 => self.obstruct(a, b),
            5 | 6 => self.distract(a, b),
            _ => self.destroy(a, b),
        }
        Ok(())
    }

    /// `a` redials while `b` looks away, and `b` then writes before it reads.
    fn restart_unseen(&mut self, a: NodeId, b: NodeId) -> Verdict {
        if self.is_awake(b) {
            self.send(b, a, 0, 50)?;
            self.sim.pause(b);
            self.sim.reset_oneway(a, b);
            self.excuses.trouble(a, b, self.sim.now());
            self.repairs.push((self.sim.now() + Duration::from_millis(20), Repair::Resume(b)));
        }
        Ok(())
    }

    /// `from` keeps sending to an application that takes nothing.
    fn flood(&mut self, from: NodeId, to: NodeId) -> Verdict {
        self.sim.neglect(to);
        for _ in 0..30 {
            if self.is_awake(from) {
                self.send(from, to, 0, self.plan.longest.min(3000))?;
            }
            self.run_until(self.sim.now() + self.sim.kernel.weather.latency * 4)?;
        }
        self.repair_within(self.plan.peer_timeout, Repair::Resume(to));
        Ok(())
    }

    fn reset(&mut self, a: NodeId, b: NodeId) {
        let now = self.sim.now();
        self.excuses.trouble(a, b, now);
        match self.dice.below(4) {
            0 => self.sim.reset(a, b),
            1 => self.sim.reset_oneway(a, b),
            kind => {
                if kind == 2 {
                    self.sim.reset(a, b);
                }
                let within = if kind == 2 { 400 } else { self.plan.longest };
                self.sim.reset_after(a, b, self.dice.below(within));
                self.excuses.lasting_trouble(a, b, now);
                self.repair_within(Duration::from_secs(1), Repair::Heal);
            }
        }
    }

    fn obstruct(&mut self, a: NodeId, b: NodeId) {
        let now = self.sim.now();
        match self.dice.below(5) {
            0 | 1 if self.plan.rails > 1 => {
                let address =
                    self.sim.kernel.routes.host(a).interfaces[self.plan.weak_rail].address;
                self.sim.cut(address);
                self.excuses.detour();
                return self.repair_within(self.plan.peer_timeout * 3, Repair::Heal);
            }
            2 if self.plan.carrier == "auto" => {
                self.sim.drop_sctp(a);
                self.excuses.detour();
                return self.repair_within(self.plan.peer_timeout * 3, Repair::Heal);
            }
            0 | 3 => self.sim.partition_oneway(a, b),
            _ => self.sim.partition(a, b),
        }
        self.excuses.lasting_trouble(a, b, now);
        let fatal = self.plan.severity == Severity::Fatal;
        let most = if fatal { self.plan.peer_timeout * 4 } else { Duration::from_secs(7) };
        self.repair_within(most, Repair::Heal);
    }

    /// What makes a peer slow, or is none of its business. Nothing may fail because of it.
    fn distract(&mut self, a: NodeId, b: NodeId) {
        let repair = match (self.dice.below(9), self.apps[a.0].peers.get(&b)) {
            (0 | 1, _) => {
                self.sim.pause(a);
                Repair::Resume(a)
            }
            (2, _) => {
                self.sim.neglect(a);
                Repair::Resume(a)
            }
            (3, _) => {
                self.sim.hold(a, b);
                return self.repair_within(Duration::from_secs(1), Repair::Release(a, b));
            }
            (4 | 5, Some(&peer)) if self.is_awake(a) => {
                self.sim.note(format_args!("{a} pauses deliveries from {b}"));
                self.sim.transport(a).pause(peer).expect("the peer is known");
                Repair::Unpause(a, b)
            }
            (6, _) if !self.plan.classic => {
                let junk = noise(self.dice.below(1000), self.dice.pick(&[0, 7, 16, 500]));
                let carrier =
                    if self.dice.chance(0.5) { Carrier::SctpOneToOne } else { Carrier::Tcp };
                return self.sim.intrude(a, carrier, junk);
            }
            (7, _) if self.dice.chance(0.4) => return self.close(a, None),
            _ if self.plan.classic => return,
            _ => return self.regions.void_one(&mut self.sim, &mut self.dice),
        };
        self.repair_within(self.plan.peer_timeout * 5, repair);
    }

    fn destroy(&mut self, a: NodeId, b: NodeId) {
        let longest = self.plan.peer_timeout * 3;
        match self.dice.below(7) {
            0..=2 if self.is_awake(a) => {
                let Some(peer) = self.apps[a.0].peers.remove(&b) else { return };
                self.sim.note(format_args!("{a} removes {b}"));
                self.sim.transport(a).remove_peer(peer).expect("the peer is known");
                self.apps[a.0].blocked.remove(&peer);
                self.excuses.removed(a, b);
                self.repair_within(longest, Repair::Add(a, b));
            }
            3 => {
                let limit = Duration::from_micros(self.dice.scale(3_000_000) as u64);
                self.close(a, Some(limit));
            }
            kind => {
                if kind == 4 {
                    self.sim.power_off(a)
                } else {
                    self.sim.crash(a)
                }
                self.apps[a.0] = App::default();
                self.messages.crashed(a);
                self.completions.crashed(a);
                self.regions.crashed(a);
                self.excuses.crashed(a);
                if self.dice.chance(0.85) {
                    self.repair_within(longest, Repair::Restart(a));
                }
            }
        }
    }

    fn close(&mut self, node: NodeId, limit: Option<Duration>) {
        if self.is_awake(node) {
            self.sim.note(format_args!("close {node} within {limit:?}"));
            self.excuses.closed(node, limit.is_some());
            self.apps[node.0].closing = true;
            self.apps[node.0].blocked.clear();
            let deadline = self.sim.now() + limit.unwrap_or(PATIENCE * 10);
            self.sim.transport(node).close(deadline);
        }
    }

    /// Mostly while the workload still runs, and sometimes only after `most`.
    fn repair_within(&mut self, most: Duration, repair: Repair) {
        let most = most.as_micros() as usize;
        let micros = match self.dice.below(4) {
            0 => self.dice.below(most),
            1 => self.dice.scale(most),
            _ => self.dice.scale(most.min(self.plan.pace * 4)),
        };
        self.repairs.push((self.sim.now() + Duration::from_micros(micros as u64), repair));
    }

    pub(super) fn make_due_repairs(&mut self) {
        let now = self.sim.now();
        let due: Vec<_> = self.repairs.extract_if(.., |(at, _)| *at <= now).collect();
        due.into_iter().for_each(|(_, repair)| self.repair(repair));
    }

    pub(super) fn repair_all(&mut self) {
        self.make_due_repairs();
        self.repair(Repair::Heal);
    }

    fn repair(&mut self, repair: Repair) {
        match repair {
            Repair::Heal => {
                self.sim.heal();
                self.excuses.healed(self.sim.now());
            }
            Repair::Release(from, to) => self.sim.release(from, to),
            Repair::Resume(node) => self.sim.resume(node),
            Repair::Unpause(node, peer) => {
                if let Some(&id) =
                    self.apps[node.0].peers.get(&peer).filter(|_| self.sim.is_running(node))
                {
                    self.sim.note(format_args!("{node} takes deliveries from {peer}"));
                    // A closed transport may have forgotten its peers.
                    let _ = self.sim.transport(node).unpause(id);
                }
            }
            Repair::Add(node, peer) if self.is_open(node) => {
                self.sim.note(format_args!("{node} adds {peer}"));
                self.introduce(node, peer);
            }
            Repair::Restart(node) if !self.sim.is_running(node) => {
                self.sim.restart(node);
                self.apps[node.0] = App::default();
                self.completions.crashed(node);
                self.nodes()
                    .filter(|&peer| peer != node)
                    .for_each(|peer| self.introduce(node, peer));
            }
            Repair::Add(..) | Repair::Restart(_) => {}
        }
    }
}

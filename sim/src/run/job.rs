//! The phases of a run, and the application that each node runs.

use super::Report;
use super::check::{Completions, Excuses, Messages, Regions, Verdict, demand, memory};
use super::mishaps::Repair;
use super::plan::{Plan, Severity};
use crate::dice::Dice;
use crate::{NodeId, Sim, Wake};
use sctp_btl_proto::{Event, Fault, Name, PeerId, PeerStatus, Time};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// Longer than any healthy wait once everything is healed.
pub(super) const PATIENCE: Duration = Duration::from_secs(900);
/// More driver wake-ups than any healthy run needs.
const MOST_TURNS: u64 = 2_000_000;

#[derive(Debug, Default)]
pub(super) struct App {
    pub(super) peers: BTreeMap<NodeId, PeerId>,
    /// Peers for which a call would have blocked, and for which no `Writable` has come since.
    pub(super) blocked: BTreeSet<PeerId>,
    pub(super) closing: bool,
    pub(super) closed: bool,
}

pub(super) struct Job {
    pub(super) sim: Sim,
    pub(super) dice: Dice,
    pub(super) plan: Plan,
    pub(super) apps: Vec<App>,
    pub(super) repairs: Vec<(Time, Repair)>,
    /// Bytes that the workload may still submit.
    pub(super) budget: usize,
    pub(super) messages: Messages,
    pub(super) completions: Completions,
    pub(super) regions: Regions,
    pub(super) excuses: Excuses,
}

impl Job {
    pub(super) fn new(mut sim: Sim, seed: u64) -> Job {
        let mut dice = Dice::new(seed.rotate_left(32) ^ 0x5c79);
        let plan = Plan::new(&mut dice);
        let weather = sim.kernel.weather;
        sim.note(format_args!("{plan:?} in {weather:?}"));
        for _ in 0..plan.nodes {
            plan.add_node(&mut sim, &mut dice);
        }
        let mut job = Job {
            sim,
            dice,
            plan,
            apps: (0..plan.nodes).map(|_| App::default()).collect(),
            repairs: Vec::new(),
            budget: 1_500_000,
            messages: Messages::default(),
            completions: Completions::default(),
            regions: Regions::default(),
            excuses: Excuses::new(plan.classic, plan.peer_timeout),
        };
        for (node, peer) in job.pairs() {
            job.introduce(node, peer);
        }
        job
    }

    pub(super) fn run(mut self) -> Verdict<Report> {
        for _ in 0..self.plan.actions {
            if self.plan.severity != Severity::Calm && self.dice.chance(self.plan.fault_rate) {
                self.cause_mishap()?;
            } else {
                self.work()?;
            }
            if self.dice.chance(0.7) {
                let gap = Duration::from_micros(self.dice.scale(self.plan.pace) as u64);
                self.run_until(self.sim.now() + gap)?;
            }
        }
        let last_repair = self.repairs.iter().map(|&(at, _)| at).max();
        self.run_until(last_repair.unwrap_or(Time::ZERO))?;
        self.repair_all();
        self.settle()?;
        self.prove_every_pair()?;
        self.close_all()?;
        self.messages.finish(&self.excuses, self.sim.now())?;
        Ok(Report {
            digest: self.sim.digest(),
            messages: self.messages.arrived(),
            transfers: self.regions.ended(),
            failures: self.excuses.granted(),
            stats: self.sim.stats(),
        })
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.plan.nodes).map(NodeId)
    }

    pub(super) fn pairs(&self) -> impl Iterator<Item = (NodeId, NodeId)> + use<> {
        let count = self.plan.nodes;
        let all = self.nodes().flat_map(move |a| (0..count).map(move |b| (a, NodeId(b))));
        all.filter(|(a, b)| a != b)
    }

    pub(super) fn is_open(&self, node: NodeId) -> bool {
        self.sim.is_running(node) && !self.apps[node.0].closing
    }

    /// Whether its application can make calls now.
    pub(super) fn is_awake(&self, node: NodeId) -> bool {
        self.is_open(node) && !self.sim.nodes[node.0].paused
    }

    pub(super) fn introduce(&mut self, node: NodeId, peer: NodeId) {
        let id = self.sim.introduce(node, peer).unwrap_or_else(|error| panic!("{error}"));
        self.apps[node.0].peers.insert(peer, id);
    }

    pub(super) fn run_until(&mut self, end: Time) -> Verdict {
        loop {
            let repair = self.repairs.iter().map(|&(at, _)| at).min().unwrap_or(end);
            let stop = end.min(repair).min(self.sim.now() + Duration::from_secs(2));
            while let Some((node, wake)) = self.sim.step(stop) {
                match wake {
                    Wake::Event(event) => self.take(node, event)?,
                    Wake::Timer(_) => self.exit(node)?,
                }
            }
            let turns = self.sim.stats().turns;
            demand!("progress", turns < MOST_TURNS, "drivers woke {turns} times");
            for node in self.nodes() {
                memory::check_bounds(&self.sim, node, &self.plan, self.regions.begun())?;
            }
            self.make_due_repairs();
            if stop >= end {
                return Ok(());
            }
        }
    }

    fn take(&mut self, node: NodeId, event: Event) -> Verdict {
        let now = self.sim.now();
        let late = self.apps[node.0].closed
            && !matches!(event, Event::Released { .. } | Event::Rejected { .. });
        demand!("close", !late, "{node} has {event:?} after Closed");
        match event {
            Event::Messages(batch) => {
                let from = node_of(batch.name());
                self.messages.arrive(
                    from,
                    node,
                    &batch,
                    !self.excuses.may_drop(from, node, now),
                )?;
            }
            Event::Sent { lane, range, result, .. } => {
                for id in self.completions.sends_ended(node, lane, range)? {
                    let peer = self.messages.end(id, result)?;
                    self.excuses.judge(node, peer, now, result)?;
                }
            }
            Event::Done { op, result, .. } => {
                let id = self.completions.transfer_ended(node, op)?;
                let peer = self.regions.end(&mut self.sim, id, result)?;
                self.excuses.judge_transfer(node, peer, now, result)?;
            }
            Event::Released { region, memory, .. } => {
                self.regions.released(node, region, memory)?
            }
            Event::Writable { peer, .. } => self.carry_on(node, peer)?,
            Event::Peer { peer, name, change, .. } => {
                // A handshake that failed and was tried again shows only here.
                if let Ok(PeerStatus { last_error: Some(fault), .. }) =
                    self.sim.transport(node).status(peer)
                {
                    self.excuses.judge_fault(node, node_of(name), fault)?;
                }
                self.excuses.judge_change(node, node_of(name), now, &change)?;
            }
            // The caller's name was stuck behind a stalled peer's data on its shared socket.
            Event::Rejected { fault: Fault::Unproven, .. } => self.excuses.detour(),
            Event::Rejected { name: Some(name), fault, .. } => {
                self.excuses.judge_fault(node, node_of(name), fault)?;
            }
            Event::Closed => {
                demand!("close", self.apps[node.0].closing, "{node} closed by itself");
                self.apps[node.0].closed = true;
                self.completions.expect_none_at(node)?;
                self.sim.set_timer(node, Duration::from_nanos(1), 0);
            }
            _ => {}
        }
        memory::check_bounds(&self.sim, node, &self.plan, self.regions.begun())
    }

    /// Runs until `done`, which may object for as long as there is patience.
    fn wait_for(&mut self, done: impl Fn(&Job) -> Verdict) -> Verdict {
        let deadline = self.sim.now() + PATIENCE;
        let mut slice = Duration::from_millis(1);
        loop {
            self.run_until(self.sim.now() + slice)?;
            match done(self) {
                Err(_) if self.sim.now() < deadline => slice = (slice * 2).min(PATIENCE / 20),
                verdict => return verdict,
            }
        }
    }

    fn settle(&mut self) -> Verdict {
        self.wait_for(|job| {
            job.nodes().try_for_each(|node| {
                job.completions.expect_none_at(node)?;
                let App { blocked, closing, closed, .. } = &job.apps[node.0];
                demand!("progress", blocked.is_empty(), "{node} got no Writable for {blocked:?}");
                demand!("progress", closing == closed, "{node}'s close never ends");
                Ok(())
            })
        })
    }

    /// Whatever happened, new sends work. The first may still meet the remains of an old session.
    fn prove_every_pair(&mut self) -> Verdict {
        let mut pairs: Vec<_> = self.pairs().collect();
        pairs.retain(|&(a, b)| self.is_open(a) && self.is_open(b));
        pairs.retain(|_| self.dice.chance(0.7));
        let mut unproven: Vec<_> = pairs.into_iter().map(|pair| (pair, 0)).collect();
        let mut was_refused = false;
        while !unproven.is_empty() {
            let mut sent = Vec::new();
            for &((from, to), _) in &unproven {
                sent.push(self.send(from, to, 0, 8)?);
            }
            // A small pool takes only some of the sends in each round, and none while it holds
            // replies that await their acknowledgement.
            let is_refused = sent.iter().all(Option::is_none);
            demand!("progress", !(is_refused && was_refused), "no send is accepted after Writable");
            was_refused = is_refused;
            self.settle()?;
            for (id, ((from, to), failures)) in sent.into_iter().zip(std::mem::take(&mut unproven))
            {
                if !id.is_some_and(|id| self.messages.succeeded(id)) {
                    let failures = failures + usize::from(id.is_some());
                    demand!("progress", failures < 4, "sends from {from} to {to} keep failing");
                    unproven.push(((from, to), failures));
                }
            }
        }
        Ok(())
    }

    fn close_all(&mut self) -> Verdict {
        if self.plan.classic {
            // Nothing tells a classic sender that its bytes have been read.
            self.run_until(self.sim.now() + Duration::from_secs(60))?;
        }
        let start = self.sim.now();
        for node in self.nodes() {
            if self.is_open(node) {
                self.regions.retire(&mut self.sim, node, &self.excuses)?;
                self.apps[node.0].closing = true;
                self.sim.note(format_args!("close {node}"));
                self.sim.transport(node).close(start + PATIENCE / 2);
                let gap = Duration::from_micros(self.dice.pick(&[0, 0, 30, 5000]));
                self.run_until(self.sim.now() + gap)?;
            }
        }
        self.settle()?;
        let took = self.sim.now().since(start);
        demand!("close", took < PATIENCE / 2, "closing an idle job took until the deadline");
        self.run_until(self.sim.now() + Duration::from_secs(10))?;
        for node in self.nodes() {
            self.regions.expect_all_released(node)?;
            memory::check_no_leak(&self.sim, node)?;
            memory::check_no_connections(&self.sim, node)?;
        }
        Ok(())
    }

    /// What an application does once it has closed and flushed.
    fn exit(&mut self, node: NodeId) -> Verdict {
        if self.regions.retire(&mut self.sim, node, &self.excuses)? {
            self.sim.set_timer(node, Duration::from_nanos(1), 0);
            return Ok(());
        }
        memory::check_no_leak(&self.sim, node)?;
        if !self.sim.nodes[node.0].neglected && self.dice.chance(0.6) {
            self.regions.expect_all_released(node)?;
            self.sim.crash(node);
        }
        Ok(())
    }
}

fn node_of(name: Name) -> NodeId {
    NodeId(name.rank as usize)
}

//! Nodes, timers and the loop.

use crate::agenda::Task;
use crate::driver::{Driver, Process};
use crate::journal::Journal;
use crate::kernel::Kernel;
use crate::{NodeId, Stats, Weather};
use sctp_btl_proto::{
    Auth, Card, CarrierChoice, Config, ConfigError, Event, Host, Interface, Name, PeerError,
    PeerId, Time, Transport,
};
use std::collections::VecDeque;
use std::net::Ipv4Addr;
use std::time::Duration;

/// Why a node's application should run.
#[derive(Debug)]
#[non_exhaustive]
pub enum Wake {
    /// Its transport has an event.
    Event(Event),
    /// The timer that was [set](Sim::set_timer) with this token is due.
    Timer(u64),
}

#[derive(Debug)]
pub(crate) struct Node {
    pub(crate) config: Config,
    pub(crate) auth: Auth,
    card: Card,
    pub(crate) process: Option<Process>,
    /// How often it has crashed. A timer belongs to one life.
    pub(crate) life: u32,
    pub(crate) paused: bool,
    pub(crate) neglected: bool,
    pub(crate) timers: VecDeque<u64>,
    active: bool,
}

/// Nodes, the network between them, and a virtual clock.
///
/// The same seed and the same calls give the same run. A [`NodeId`] of another simulation means the
/// node with the same index here, and may cause a panic if there is none. The [crate's page](crate)
/// has an example.
#[derive(Debug)]
pub struct Sim {
    pub(crate) kernel: Kernel,
    pub(crate) nodes: Vec<Node>,
    pub(crate) journal: Journal,
    /// Nodes that may have events or output.
    active: VecDeque<NodeId>,
}

impl Sim {
    /// The job key that [`add_node`](Sim::add_node) gives its nodes.
    pub const KEY: &'static str = "simulated job";

    /// An empty network, in the weather that the seed picks.
    pub fn new(seed: u64) -> Sim {
        Sim::with_weather(seed, Weather::from_seed(seed))
    }

    /// An empty network, in weather of your choice.
    pub fn with_weather(seed: u64, weather: Weather) -> Sim {
        Sim {
            kernel: Kernel::new(seed, weather),
            nodes: Vec::new(),
            journal: Journal::default(),
            active: VecDeque::new(),
        }
    }

    /// A machine for the next node, to change and pass to [`add_host`](Sim::add_host): the next
    /// rank of job 1, with SCTP and TCP, and an interface on each of `rails` subnets.
    pub fn next_host(&self, rails: u8) -> Host {
        let rank = self.nodes.len() as u32;
        let [.., high, low] = (rank + 1).to_be_bytes();
        let interface = |rail| {
            Interface::new(format!("eth{rail}"), Ipv4Addr::new(10, rail, high, low).into(), 16)
        };
        let mut host = Host::new(Name::new(1, rank), 7000, (0..rails).map(interface));
        host.sctp = true;
        host.id = u64::from(rank) + 1;
        host
    }

    /// Starts a node on a machine of its own, with one interface and [`KEY`](Sim::KEY).
    pub fn add_node(&mut self, config: Config) -> Result<NodeId, ConfigError> {
        self.add_host(config, self.next_host(1), Auth::key(Sim::KEY))
    }

    /// Starts a node on a machine of your design. Hosts with the same `id` share a machine. Of the
    /// host's carriers, the node listens on those that the `carrier` parameter allows.
    ///
    /// ```
    /// use sctp_btl_sim::Sim;
    /// use sctp_btl_sim::proto::{Auth, Config};
    ///
    /// let mut sim = Sim::new(7);
    /// let mut host = sim.next_host(2);
    /// host.sctp = false;
    /// let node = sim.add_host(Config::default(), host, Auth::key(Sim::KEY))?;
    /// assert_eq!(sim.card(node).addresses().count(), 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn add_host(
        &mut self,
        config: Config,
        mut host: Host,
        auth: Auth,
    ) -> Result<NodeId, ConfigError> {
        host.sctp &= config.carrier() != CarrierChoice::Tcp;
        host.tcp &= config.carrier() != CarrierChoice::Sctp;
        let seed = self.kernel.dice.seed();
        let transport = Transport::new(config.clone(), host.clone(), auth.clone(), seed)?;
        let node = NodeId(self.nodes.len());
        self.kernel.routes.hosts.push(host);
        self.kernel.listen(node, &config);
        self.nodes.push(Node {
            config,
            auth,
            card: transport.card().clone(),
            process: Some(Process::new(transport)),
            life: 0,
            paused: false,
            neglected: false,
            timers: VecDeque::new(),
            active: false,
        });
        Ok(node)
    }

    /// The node's card, which is the same in each of its lives.
    pub fn card(&self, node: NodeId) -> &Card {
        &self.nodes[node.0].card
    }

    /// Adds `peer`'s card to `node`'s transport. Both sides need the other's card.
    pub fn introduce(&mut self, node: NodeId, peer: NodeId) -> Result<PeerId, PeerError> {
        let card = self.card(peer).clone();
        self.transport(node).add_peer(&card)
    }

    /// The node's transport. What you queue on it is written during the next [`step`](Sim::step).
    ///
    /// # Panics
    /// If the node has crashed and not restarted.
    pub fn transport(&mut self, node: NodeId) -> &mut Transport {
        self.activate(node);
        let process = self.nodes[node.0].process.as_mut();
        &mut process.unwrap_or_else(|| panic!("{node} has crashed")).transport
    }

    /// False from a crash until the restart.
    pub fn is_running(&self, node: NodeId) -> bool {
        self.nodes[node.0].process.is_some()
    }

    /// Wakes the node with `token` after a delay. A pause holds the timer back; a crash cancels it.
    pub fn set_timer(&mut self, node: NodeId, after: Duration, token: u64) {
        let life = self.nodes[node.0].life;
        self.kernel.agenda.add(self.now() + after, Task::Timer { node, life, token });
    }

    /// The virtual clock, which starts at zero.
    pub fn now(&self) -> Time {
        self.kernel.now()
    }

    /// Runs the network until a node's application has something to do. If none has by `until`,
    /// the clock is set to that time.
    ///
    /// # Panics
    /// If a transport breaks its contract with the driver, or would make it spin.
    pub fn step(&mut self, until: Time) -> Option<(NodeId, Wake)> {
        loop {
            while let Some(&node) = self.active.front() {
                if let Some(wake) = self.attend(node) {
                    return Some((node, wake));
                }
                self.nodes[node.0].active = false;
                self.active.pop_front();
            }
            match self.kernel.agenda.next(until)? {
                Task::Tick(end) => self.kernel.tick(end),
                Task::Reset(end) => self.kernel.reset_arrives(end),
                Task::Turn(node) if self.kernel.turn_is_due(node) => {
                    if let Some(mut driver) = self.driver(node) {
                        driver.turn();
                        self.activate(node);
                    }
                }
                Task::Timer { node, life, token } if life == self.nodes[node.0].life => {
                    self.nodes[node.0].timers.push_back(token);
                    self.activate(node);
                }
                Task::Turn(_) | Task::Timer { .. } => {}
            }
        }
    }

    /// A hash of every event and write so far, with their times.
    pub fn digest(&self) -> u64 {
        self.journal.digest()
    }

    /// What the network has done so far.
    pub fn stats(&self) -> Stats {
        self.kernel.stats
    }

    /// Passes a line of text for each event, fault and system call to `tracer`. The lines are for
    /// people, and their form may change.
    pub fn trace(&mut self, tracer: impl FnMut(&str) + Send + 'static) {
        self.journal.tracer = Some(Box::new(tracer));
    }

    pub(crate) fn activate(&mut self, node: NodeId) {
        if !std::mem::replace(&mut self.nodes[node.0].active, true) {
            self.active.push_back(node);
        }
    }

    fn driver(&mut self, node: NodeId) -> Option<Driver<'_>> {
        let Node { process: Some(process), paused: false, .. } = &mut self.nodes[node.0] else {
            return None;
        };
        Some(Driver { node, process, kernel: &mut self.kernel, journal: &mut self.journal })
    }

    /// The node's next timer or event. When it has none, its output is flushed.
    fn attend(&mut self, node: NodeId) -> Option<Wake> {
        self.driver(node)?;
        if let Some(token) = self.nodes[node.0].timers.pop_front() {
            return Some(Wake::Timer(token));
        }
        let neglected = self.nodes[node.0].neglected;
        let mut driver = self.driver(node)?;
        let next = |driver: &mut Driver<'_>| match neglected {
            true => None,
            false => driver.process.transport.poll_event(),
        };
        let event = next(&mut driver).or_else(|| {
            driver.flush();
            next(&mut driver)
        })?;
        self.journal.event(self.now(), node, &event);
        Some(Wake::Event(event))
    }
}

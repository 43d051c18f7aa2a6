//! The kernels of all nodes and the wires between them, modelled on Linux's SCTP and TCP.
//!
//! A connection is two [`End`]s that name each other. When one dies and its reset is lost, the
//! other stays half-open until it sends, probes, times out, or is restarted by a new dial.

mod calls;
mod dial;
mod flow;

pub(crate) use calls::Room;

use crate::agenda::{Agenda, Alarm, Task};
use crate::dice::Dice;
use crate::ids::EndId;
use crate::routes::{Route, Routes};
use crate::{NodeId, Stats, Weather};
use sctp_btl_proto::io::{AssocId, LinkInfo, PathState};
use sctp_btl_proto::{Bytes, Carrier, Config, Fault, Time};
use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

/// The retransmission time-out.
const RTO: Duration = Duration::from_millis(200);
/// How often an idle connection is probed.
const HEARTBEAT: Duration = Duration::from_millis(500);
/// What the real drivers ask SCTP for, and about what TCP grows to.
const DEFAULT_BUFFER: usize = 4 << 20;
const LEAST_SEND_BUFFER: usize = 4608;
const LEAST_RECEIVE_BUFFER: usize = 2304;

/// What a socket's receive queue holds.
#[derive(Debug)]
pub(crate) enum Item {
    Up(LinkInfo),
    Restarted(LinkInfo),
    Path(SocketAddr, PathState),
    Down(Fault),
    Data { stamp: u32, bytes: Bytes, charge: usize },
}

/// One write that has not reached the other end.
#[derive(Debug)]
struct Record {
    stream: u16,
    stamp: u32,
    bytes: Bytes,
    charge: usize,
    due: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Dialling {
        tries: usize,
    },
    Up,
    /// Closed in order, and still delivering what was written.
    Closing,
    Dead,
}

/// Which descriptor reads an end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Owner {
    Shared,
    Own,
    /// Closed by a driver that reads to the end of file.
    Lingering,
    /// Closed outright: data that arrives is answered with a reset.
    Nobody,
}

/// Bytes of kernel memory charged to a socket.
#[derive(Clone, Copy, Debug, Default)]
struct Charges {
    sending: usize,
    receiving: usize,
}

#[derive(Debug)]
struct End {
    node: NodeId,
    carrier: Carrier,
    state: State,
    owner: Owner,
    association: AssocId,
    port: u16,
    /// While dialling, what was asked for; then the other end's addresses.
    remote: Vec<SocketAddr>,
    bound: Option<std::net::IpAddr>,
    paths: Vec<(Route, PathState)>,
    /// None while dialling, and for a stranger.
    other: Option<EndId>,
    streams: u16,
    last_stamp: u32,
    outbox: VecDeque<Record>,
    /// The first record of the outbox has been delivered in part.
    mid_record: bool,
    /// The charge for what was delivered while no acknowledgement could come back.
    unacknowledged: usize,
    inbox: VecDeque<Item>,
    charges: Charges,
    silent_since: Option<Time>,
    orphaned_since: Option<Time>,
    alarm: Alarm,
}

/// One node's share of its kernel.
#[derive(Debug, Default)]
struct Stack {
    listening: bool,
    one_to_one: bool,
    streams: u16,
    send_buffer: usize,
    receive_buffer: usize,
    give_up: Duration,
    /// The ends that are not dead.
    ends: Vec<EndId>,
    backlog: VecDeque<EndId>,
    associations: BTreeMap<AssocId, EndId>,
    /// The one-to-many socket has one queue: an entry for each item, in order of arrival.
    arrivals: VecDeque<EndId>,
    shared: Charges,
    /// Other nodes' ends that wait for this node to read.
    stalled: Vec<EndId>,
    alarm: Alarm,
}

#[derive(Debug)]
pub(crate) struct Kernel {
    pub(crate) agenda: Agenda,
    pub(crate) dice: Dice,
    pub(crate) weather: Weather,
    pub(crate) stats: Stats,
    pub(crate) routes: Routes,
    /// Bytes that may still pass from one node to another before a reset.
    pub(crate) fuses: BTreeMap<(NodeId, NodeId), usize>,
    stacks: Vec<Stack>,
    ends: Vec<End>,
}

impl Kernel {
    pub(crate) fn new(seed: u64, weather: Weather) -> Kernel {
        Kernel {
            agenda: Agenda::default(),
            dice: Dice::new(seed),
            weather,
            stats: Stats::default(),
            routes: Routes::default(),
            fuses: BTreeMap::new(),
            stacks: Vec::new(),
            ends: Vec::new(),
        }
    }

    pub(crate) fn now(&self) -> Time {
        self.agenda.now()
    }

    /// Opens a node's listeners. What its last life left behind is gone.
    pub(crate) fn listen(&mut self, node: NodeId, config: &Config) {
        if node.index() == self.stacks.len() {
            self.stacks.push(Stack::default());
        }
        self.vanish(node);
        let limit = self.weather.buffer_limit;
        let grant = |asked: usize| 2 * limit.min(if asked == 0 { DEFAULT_BUFFER } else { asked });
        self.stacks[node.index()] = Stack {
            listening: true,
            one_to_one: config.if_11(),
            streams: self.weather.streams.clamp(1, config.lanes() as u16 + 3),
            send_buffer: grant(config.sndbuf()).max(LEAST_SEND_BUFFER),
            receive_buffer: grant(config.rcvbuf()).max(LEAST_RECEIVE_BUFFER),
            give_up: config.path_timeout() * 2,
            ..Stack::default()
        };
    }

    pub(crate) fn wake_at(&mut self, node: NodeId, at: Time) {
        self.agenda.set(&mut self.stacks[node.index()].alarm, at, Task::Turn(node));
    }

    pub(crate) fn wake(&mut self, node: NodeId) {
        let at = self.now() + self.dice.around(self.weather.wake_up);
        self.wake_at(node, at);
    }

    pub(crate) fn turn_is_due(&mut self, node: NodeId) -> bool {
        self.agenda.rings(&mut self.stacks[node.index()].alarm)
    }

    /// Makes every end notice that the routes have changed.
    pub(crate) fn routes_changed(&mut self) {
        let ends: Vec<EndId> = self.stacks.iter().flat_map(|stack| stack.ends.clone()).collect();
        for id in ends {
            self.tick_soon(id);
        }
    }

    pub(crate) fn tick(&mut self, id: EndId) {
        let end = &mut self.ends[id.0];
        if self.agenda.rings(&mut end.alarm) {
            match end.state {
                State::Dialling { tries } => self.knock(id, tries),
                State::Up | State::Closing => self.flow(id),
                State::Dead => {}
            }
        }
    }

    fn tick_at(&mut self, id: EndId, at: Time) {
        self.agenda.set(&mut self.ends[id.0].alarm, at, Task::Tick(id));
    }

    fn tick_soon(&mut self, id: EndId) {
        let at = self.arrival();
        self.tick_at(id, at);
    }

    /// When a packet that leaves now arrives.
    fn arrival(&mut self) -> Time {
        self.now() + self.dice.around(self.weather.latency)
    }

    fn stack(&mut self, id: EndId) -> &mut Stack {
        &mut self.stacks[self.ends[id.0].node.index()]
    }

    fn open(&mut self, node: NodeId, carrier: Carrier, port: u16, state: State) -> EndId {
        let id = EndId(self.ends.len());
        let association = AssocId(id.0 as i32 + 3);
        let shared = carrier == Carrier::SctpOneToMany;
        let stack = &mut self.stacks[node.index()];
        stack.ends.push(id);
        if shared {
            stack.associations.insert(association, id);
        }
        self.ends.push(End {
            node,
            carrier,
            state,
            owner: if shared { Owner::Shared } else { Owner::Own },
            association,
            port,
            remote: Vec::new(),
            bound: None,
            paths: Vec::new(),
            other: None,
            streams: 1,
            last_stamp: 0,
            outbox: VecDeque::new(),
            mid_record: false,
            unacknowledged: 0,
            inbox: VecDeque::new(),
            charges: Charges::default(),
            silent_since: None,
            orphaned_since: None,
            alarm: Alarm::default(),
        });
        id
    }

    /// The charges of the socket that an end lives on.
    fn charges(&self, id: EndId) -> Charges {
        let end = &self.ends[id.0];
        if end.owner == Owner::Shared { self.stacks[end.node.index()].shared } else { end.charges }
    }

    fn charge(&mut self, id: EndId, change: impl Fn(&mut Charges)) {
        change(&mut self.ends[id.0].charges);
        if self.ends[id.0].owner == Owner::Shared {
            change(&mut self.stack(id).shared);
        }
    }

    fn enqueue(&mut self, id: EndId, item: Item) {
        match self.ends[id.0].owner {
            Owner::Lingering | Owner::Nobody => return,
            Owner::Shared => self.stack(id).arrivals.push_back(id),
            Owner::Own => {}
        }
        if let Item::Data { charge, .. } = item {
            self.charge(id, |charges| charges.receiving += charge);
        }
        self.ends[id.0].inbox.push_back(item);
        self.wake(self.ends[id.0].node);
    }

    fn drop_outbox(&mut self, id: EndId) {
        let end = &mut self.ends[id.0];
        let freed = end.charges.sending;
        (end.outbox, end.mid_record, end.unacknowledged) = (VecDeque::new(), false, 0);
        self.charge(id, |charges| charges.sending -= freed);
    }

    /// Ends one side. The other is not told, and finds out when it next sends or probes.
    fn die(&mut self, id: EndId, fault: Fault) {
        if self.ends[id.0].state == State::Dead {
            return;
        }
        self.ends[id.0].state = State::Dead;
        self.drop_outbox(id);
        self.stack(id).ends.retain(|&end| end != id);
        self.enqueue(id, Item::Down(fault));
        if let Some(other) = self.ends[id.0].other {
            self.tick_at(other, self.now() + RTO);
        }
    }

    /// The other end, if it still belongs to this connection.
    fn partner(&self, id: EndId) -> Option<EndId> {
        let other = self.ends[id.0].other?;
        let end = &self.ends[other.0];
        (end.state != State::Dead && end.other == Some(id)).then_some(other)
    }
}

/// Kernel memory for one write: SCTP pays for each record, and about double for its bytes.
fn cost(carrier: Carrier, len: usize) -> usize {
    if carrier.is_sctp() { 2 * len + 1008 } else { len }
}

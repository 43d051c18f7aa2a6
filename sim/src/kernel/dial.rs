//! How connections begin: dials, accepts, merged dials and restarts.

use super::{EndId, Item, Kernel, Owner, RTO, State, cost};
use crate::NodeId;
use crate::routes::Route;
use sctp_btl_proto::io::{LinkInfo, PathState};
use sctp_btl_proto::{Bytes, Carrier, Fault};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

/// Unanswered attempts after which the kernel gives a dial up.
const DIAL_TRIES: usize = 12;
const STRANGER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1)), 4000);

impl Kernel {
    /// `connect`, or `connectx`. The flag is false if an association already led there.
    pub(crate) fn dial(
        &mut self,
        node: NodeId,
        carrier: Carrier,
        bound: Option<IpAddr>,
        remote: &[SocketAddr],
    ) -> Result<(EndId, bool), Fault> {
        self.stats.dials += 1;
        let host = self.routes.host(node);
        assert!(if carrier.is_sctp() { host.sctp } else { host.tcp }, "{node} has no {carrier}");
        assert!(bound.is_none_or(|ip| self.routes.owns(node, ip)), "{node} has no {bound:?}");
        let mut port = 32_768 + (self.ends.len() % 28_000) as u16;
        if carrier == Carrier::SctpOneToMany {
            port = host.port;
            match self.association_to(node, port, remote) {
                Some(id) if self.ends[id.0].owner == Owner::Shared => return Ok((id, false)),
                Some(_) => {
                    self.stats.blocked_dials += 1;
                    return Err(Fault::Busy);
                }
                None => {}
            }
        }
        let id = self.open(node, carrier, port, State::Dialling { tries: 0 });
        self.ends[id.0].remote = remote.to_vec();
        self.ends[id.0].bound = bound;
        self.tick_soon(id);
        Ok((id, true))
    }

    /// The association from this port to any of these addresses. The kernel allows only one.
    fn association_to(&self, node: NodeId, port: u16, remote: &[SocketAddr]) -> Option<EndId> {
        self.stacks[node.index()].ends.iter().copied().find(|id| {
            let end = &self.ends[id.0];
            let leads_there = end.remote.iter().any(|address| remote.contains(address));
            end.carrier.is_sctp() && end.port == port && leads_there
        })
    }

    /// One INIT or SYN, to the next of the dial's addresses.
    pub(super) fn knock(&mut self, id: EndId, tries: usize) {
        let end = &self.ends[id.0];
        let (from, sctp) = (end.node, end.carrier.is_sctp());
        let address = end.remote[tries % end.remote.len()];
        let Some(local) = end.bound.or_else(|| self.routes.source(from, address.ip())) else {
            return self.die(id, Fault::NoRoute);
        };
        let route = self.routes.resolve(from, address);
        let route = route.map(|to| Route { from, to, local, remote: address.ip(), sctp });
        if let Some(route) = route.filter(|&route| self.routes.answers(route)) {
            if !self.listens(route, address.port()) {
                return self.die(id, Fault::ConnectionRefused);
            }
            if self.answer(id, route) {
                return;
            }
        }
        if tries == DIAL_TRIES {
            return self.die(id, Fault::TimedOut);
        }
        self.ends[id.0].state = State::Dialling { tries: tries + 1 };
        self.tick_at(id, self.now() + RTO * (1 + tries.min(2) as u32));
    }

    fn listens(&self, route: Route, port: u16) -> bool {
        let host = self.routes.host(route.to);
        self.stacks[route.to.index()].listening
            && host.port == port
            && self.routes.binds(route.to, route.remote)
            && if route.sctp { host.sctp } else { host.tcp }
    }

    /// Joins a dial to the listener's kernel, unless an old association is still shutting down.
    fn answer(&mut self, id: EndId, route: Route) -> bool {
        let port = self.routes.host(route.to).port;
        let callers = self.addresses(id, route);
        let known = route.sctp.then(|| self.association_to(route.to, port, &callers)).flatten();
        let (other, news): (EndId, fn(LinkInfo) -> Item) = match known {
            None => (self.incoming(route.to, route.sctp), Item::Up),
            Some(other) => match self.ends[other.0].state {
                State::Dialling { .. } => {
                    self.stats.merged_dials += 1;
                    (other, Item::Up)
                }
                State::Up => {
                    self.stats.restarts += 1;
                    self.drop_outbox(other);
                    (other, Item::Restarted)
                }
                State::Closing | State::Dead => return false,
            },
        };
        let theirs = self.join(other, id, route.back());
        let ours = self.join(id, other, route);
        self.enqueue(other, news(theirs));
        self.enqueue(id, Item::Up(ours));
        true
    }

    fn incoming(&mut self, node: NodeId, sctp: bool) -> EndId {
        let carrier = match (sctp, self.stacks[node.index()].one_to_one) {
            (false, _) => Carrier::Tcp,
            (true, true) => Carrier::SctpOneToOne,
            (true, false) => Carrier::SctpOneToMany,
        };
        let id = self.open(node, carrier, self.routes.host(node).port, State::Up);
        if carrier != Carrier::SctpOneToMany {
            self.stack(id).backlog.push_back(id);
        }
        id
    }

    /// The addresses that an end tells the other about, the one in use first.
    fn addresses(&self, id: EndId, route: Route) -> Vec<SocketAddr> {
        let end = &self.ends[id.0];
        let interfaces = &self.routes.host(end.node).interfaces;
        let others = interfaces.iter().map(|interface| interface.address).filter(|&ip| {
            let twin =
                self.routes.owns(route.to, ip) && !self.routes.same_machine(end.node, route.to);
            end.carrier == Carrier::SctpOneToMany && ip != route.local && !twin
        });
        [route.local].into_iter().chain(others).map(|ip| SocketAddr::new(ip, end.port)).collect()
    }

    fn join(&mut self, id: EndId, other: EndId, route: Route) -> LinkInfo {
        let remote = self.addresses(other, route.back());
        let mut paths = vec![(route, PathState::Up)];
        if self.ends[id.0].carrier == Carrier::SctpOneToMany {
            paths.extend(remote[1..].iter().filter_map(|address| {
                let local = self.routes.source(route.from, address.ip())?;
                Some((Route { local, remote: address.ip(), ..route }, PathState::Up))
            }));
        }
        let streams = self.stack(id).streams.min(self.stack(other).streams);
        let end = &mut self.ends[id.0];
        (end.state, end.other, end.remote, end.paths) = (State::Up, Some(other), remote, paths);
        (end.streams, end.silent_since, end.orphaned_since) = (streams, None, None);
        self.tick_soon(id);
        self.link_info(id, route.local)
    }

    fn link_info(&self, id: EndId, local: IpAddr) -> LinkInfo {
        let end = &self.ends[id.0];
        let stack = &self.stacks[end.node.index()];
        let mut info = LinkInfo::new(end.carrier);
        if end.carrier != Carrier::SctpOneToMany {
            info.local = Some(SocketAddr::new(local, end.port));
        }
        info.remote = end.remote.first().copied();
        if end.carrier.is_sctp() {
            info.streams = end.streams;
            info.send_buffer = stack.send_buffer;
            info.receive_buffer = stack.receive_buffer;
        }
        info
    }

    /// A connection from outside the job, which says `bytes` and then reads for ever.
    pub(crate) fn intrude(&mut self, node: NodeId, sctp: bool, bytes: &[u8]) {
        let host = self.routes.host(node);
        let listens =
            self.stacks[node.index()].listening && if sctp { host.sctp } else { host.tcp };
        let Some(local) = host.interfaces.first().filter(|_| listens).map(|at| at.address) else {
            return;
        };
        let id = self.incoming(node, sctp);
        self.ends[id.0].remote = vec![STRANGER];
        self.enqueue(id, Item::Up(self.link_info(id, local)));
        if !bytes.is_empty() {
            let charge = cost(self.ends[id.0].carrier, bytes.len());
            self.enqueue(id, Item::Data { stamp: 0, bytes: Bytes::copy_from_slice(bytes), charge });
        }
    }
}

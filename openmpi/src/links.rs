//! Tells the operator when a link is lost and when it is back, and times the stalls between.

use crate::peers::{Peer, PeerNumber};
use crate::shim;
use hashbrown::{HashMap, HashSet};
use sctp_btl_epoll::io::PathState;
use sctp_btl_epoll::{Fault, Transport};
use std::net::IpAddr;
use std::time::{Duration, Instant};

/// A link is known by its far address, which the ranks of that node share: so it gets one line.
#[derive(Debug, Default)]
pub(crate) struct Links {
    lost: HashMap<IpAddr, Instant>,
    /// Where each peer was last connected, which the transport forgets with the connection.
    in_use: HashMap<PeerNumber, Vec<IpAddr>>,
    /// The peers that no link reaches, and since when there has been one.
    cut_off: HashSet<PeerNumber>,
    stalled_since: Option<Instant>,
    stalled_before: Duration,
}

impl Links {
    /// How long some peer has had no working link.
    pub(crate) fn stalled(&self) -> Duration {
        self.stalled_before + self.stalled_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub(crate) fn connected(&mut self, transport: &Transport, peer: &Peer) {
        let addresses = working(transport, peer);
        addresses.iter().for_each(|&address| self.regain(transport, peer, address));
        self.in_use.insert(peer.number, addresses);
        self.set_cut_off(peer, false);
    }

    pub(crate) fn disconnected(&mut self, transport: &Transport, peer: &Peer, fault: Fault) {
        let addresses = self.in_use.remove(&peer.number).unwrap_or_default();
        // The peer ended these itself, so the link may well work.
        let is_deliberate = matches!(fault, Fault::Ended | Fault::Gone | Fault::Duplicate);
        for address in addresses.into_iter().filter(|_| !is_deliberate) {
            self.lose(transport, peer, address, &fault.to_string());
        }
        self.set_cut_off(peer, true);
    }

    pub(crate) fn path_changed(
        &mut self,
        transport: &Transport,
        peer: &Peer,
        address: IpAddr,
        state: PathState,
    ) {
        match state {
            PathState::Up => self.regain(transport, peer, address),
            _ => self.lose(transport, peer, address, "it does not answer"),
        }
        let addresses = working(transport, peer);
        self.set_cut_off(peer, addresses.is_empty());
        self.in_use.insert(peer.number, addresses);
    }

    /// It has closed or was given up, so nothing waits for it any more.
    pub(crate) fn ended(&mut self, peer: &Peer) {
        self.in_use.remove(&peer.number);
        self.set_cut_off(peer, false);
    }

    fn lose(&mut self, transport: &Transport, peer: &Peer, address: IpAddr, why: &str) {
        if self.lost.try_insert(address, Instant::now()).is_ok() {
            shim::say_with_time(&format!("lost {}: {why}", describe(transport, peer, address)));
        }
    }

    fn regain(&mut self, transport: &Transport, peer: &Peer, address: IpAddr) {
        if let Some(since) = self.lost.remove(&address) {
            let (link, seconds) =
                (describe(transport, peer, address), since.elapsed().as_secs_f64());
            shim::say_with_time(&format!("regained {link} after {seconds:.1} s"));
        }
    }

    fn set_cut_off(&mut self, peer: &Peer, is_cut_off: bool) {
        if is_cut_off {
            self.cut_off.insert(peer.number);
            self.stalled_since.get_or_insert_with(Instant::now);
        } else if self.cut_off.remove(&peer.number) && self.cut_off.is_empty() {
            self.stalled_before = self.stalled();
            self.stalled_since = None;
        }
    }
}

fn working(transport: &Transport, peer: &Peer) -> Vec<IpAddr> {
    let paths = transport.status(peer.id).map(|status| status.paths).unwrap_or_default();
    paths.iter().filter(|path| path.state == PathState::Up).map(|path| path.address.ip()).collect()
}

/// As in "the link to node-b (10.0.1.2) over eth0". A routed address names no interface.
fn describe(transport: &Transport, peer: &Peer, address: IpAddr) -> String {
    let host = if peer.host.is_empty() { &peer.to_string() } else { &peer.host };
    let mut interfaces = transport.host().interfaces.iter();
    let over = interfaces.find(|ours| is_neighbour(ours.address, ours.prefix, address));
    let over = over.map_or(String::new(), |ours| format!(" over {}", ours.name));
    format!("the link to {host} ({address}){over}")
}

fn is_neighbour(ours: IpAddr, prefix: u8, theirs: IpAddr) -> bool {
    let shared = match (ours, theirs) {
        (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        _ => return false,
    };
    shared >= prefix.into()
}

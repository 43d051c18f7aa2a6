//! What we know of where a peer is, and the routes that follow from it.

use crate::config::store::Config;
use crate::config::typed::Wire;
use crate::error::PeerError;
use crate::host::Host;
use crate::out::links::Route;
use crate::peer::matching::{Matcher, Pair};
use crate::wire::card::{Card, Carrier};
use crate::wire::hello::MAX_RAILS;
use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;
use core::net::{IpAddr, SocketAddr};
use smallvec::SmallVec;

/// This process's side of address matching.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Local<'a> {
    pub(crate) config: &'a Config,
    pub(crate) host: &'a Host,
    pub(crate) card: &'a Card,
}

impl<'a> Local<'a> {
    fn matcher(self, theirs: &Card) -> Matcher {
        Matcher::new(self.host, self.card, theirs)
    }

    fn interface(self, pair: &Pair) -> &'a str {
        &self.host.interfaces[pair.local].name
    }

    fn ip(self, pair: &Pair) -> IpAddr {
        self.card.addresses[pair.local].socket.ip()
    }

    fn sctp_carrier(self) -> Carrier {
        if self.config.if_11() { Carrier::SctpOneToOne } else { Carrier::SctpOneToMany }
    }

    pub(crate) fn check(self, theirs: &Card) -> Result<(), PeerError> {
        if theirs.name == self.card.name {
            Err(PeerError::OwnName(theirs.name))
        } else if !(self.card.sctp && theirs.sctp || self.card.tcp && theirs.tcp) {
            Err(PeerError::NoCommonCarrier(theirs.name))
        } else if self.matcher(theirs).is_empty() {
            Err(PeerError::NoUsableAddress(theirs.name))
        } else {
            Ok(())
        }
    }

    /// The address of ours from which to dial `remote`.
    pub(crate) fn source_for(self, remote: SocketAddr) -> Option<IpAddr> {
        let pair = self.matcher(&Card::new(self.card.name, [remote])).all().next()?;
        Some(self.ip(&pair))
    }
}

#[derive(Debug)]
pub(crate) struct Contact {
    /// From the application. Its addresses come first, since they may be relays.
    pub(crate) given: Card,
    /// From the last proven hello, if that differs.
    learned: Option<Box<Card>>,
    /// The `bandwidth` of each rail, if there are several to stripe over.
    pub(crate) weights: SmallVec<[u32; 2]>,
    /// The last connection ran over TCP, so the next dial tries that first.
    pub(crate) on_tcp: bool,
}

impl Contact {
    pub(crate) fn new(given: Card, local: Local<'_>) -> Contact {
        let mut contact = Contact { given, learned: None, weights: SmallVec::new(), on_tcp: false };
        contact.weigh(local);
        contact
    }

    pub(crate) fn learn(&mut self, card: &Card, local: Local<'_>) {
        if card != self.latest() {
            self.learned = (*card != self.given).then(|| Box::new(card.clone()));
            self.weigh(local);
        }
    }

    pub(crate) fn latest(&self) -> &Card {
        self.learned.as_deref().unwrap_or(&self.given)
    }

    fn shares_sctp(&self, local: Local<'_>) -> bool {
        local.card.sctp && self.latest().sctp
    }

    fn weigh(&mut self, local: Local<'_>) {
        self.weights.clear();
        let kernel_picks_paths = self.shares_sctp(local) && !local.config.if_11();
        if !kernel_picks_paths && local.card.addresses.len() > 1 {
            let weight = |pair| local.config.bandwidth(local.interface(pair));
            self.weights.extend(self.rails(local).iter().map(weight));
        }
    }

    /// Lowest latency first.
    fn rails(&self, local: Local<'_>) -> Vec<Pair> {
        let mut rails = local.matcher(&self.given).rails();
        rails.sort_by_key(|pair| local.config.latency(local.interface(pair)));
        rails.truncate(MAX_RAILS.into());
        rails
    }

    /// All ways to dial for `rail`, best first.
    pub(crate) fn routes(
        &self,
        local: Local<'_>,
        rail: u8,
        avoid: [Option<IpAddr>; 2],
        may_collide: bool,
    ) -> Vec<Route> {
        let mut pairs = self.rails(local);
        let own = usize::from(rail).checked_rem(pairs.len()).unwrap_or(0);
        pairs.rotate_left(own);
        let given = local.matcher(&self.given);
        let learned = local.matcher(self.latest());
        for pair in given.all().chain(learned.all()) {
            if pairs.iter().all(|known| (known.local, known.remote) != (pair.local, pair.remote)) {
                pairs.push(pair);
            }
        }
        let [our_end, their_end] = avoid;
        pairs.sort_by_key(|pair| {
            (Some(pair.remote.ip()) == their_end, Some(local.ip(pair)) == our_end)
        });

        let mut carriers = Vec::new();
        carriers.extend(self.shares_sctp(local).then_some(local.sctp_carrier()));
        // The kernel keeps one association for each address and port that an INIT lists. So where
        // two hosts list the same bridge address, one of them needs a socket with a port of its own.
        let lists_several = local.card.addresses.len() > 1 || self.latest().addresses.len() > 1;
        if may_collide
            && lists_several
            && carriers == [Carrier::SctpOneToMany]
            && local.config.wire() == Wire::Native
        {
            carriers.push(Carrier::SctpOneToOne);
        }
        carriers.extend((local.card.tcp && self.latest().tcp).then_some(Carrier::Tcp));
        if self.on_tcp {
            carriers.sort_by_key(|carrier| carrier.is_sctp());
        }
        let over = |carrier| match carrier {
            Carrier::SctpOneToMany => self.shared_routes(&pairs),
            _ => (pairs.iter())
                .map(|pair| Route {
                    carrier,
                    local: Some(local.ip(pair)),
                    remote: vec![pair.remote],
                })
                .collect(),
        };
        carriers.into_iter().flat_map(over).collect()
    }

    /// The given addresses together, among which the kernel finds one that answers. Then each
    /// address alone, in case another process answers on one.
    fn shared_routes(&self, pairs: &[Pair]) -> Vec<Route> {
        let mut addresses: Vec<SocketAddr> = Vec::new();
        for pair in pairs {
            if !addresses.contains(&pair.remote) {
                addresses.push(pair.remote);
            }
        }
        let is_given = |address: &SocketAddr| self.given.addresses().any(|given| given == *address);
        let mut together: Vec<_> = addresses.iter().copied().filter(is_given).collect();
        let port = together.first().map(SocketAddr::port);
        together.retain(|address| Some(address.port()) == port);
        let groups = Some(together).filter(|together| together.len() > 1).into_iter();
        let groups = groups.chain(addresses.into_iter().map(|address| vec![address]));
        groups
            .map(|remote| Route { carrier: Carrier::SctpOneToMany, local: None, remote })
            .collect()
    }
}

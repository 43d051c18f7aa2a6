//! What the component has done, as MPI_T variables and as a summary.

use crate::engine::Engine;
use sctp_btl_epoll::{Carrier, PeerStatus};

#[derive(Debug)]
pub(crate) struct Counter {
    pub(crate) name: &'static str,
    pub(crate) help: &'static str,
    /// It tells how things are now, and may fall.
    pub(crate) is_level: bool,
    source: Source,
}

#[derive(Debug)]
enum Source {
    SumOverPeers(fn(&PeerStatus) -> u64),
    Stalls,
}

const fn level(name: &'static str, help: &'static str, each: fn(&PeerStatus) -> u64) -> Counter {
    Counter { name, help, is_level: true, source: Source::SumOverPeers(each) }
}

const fn total(name: &'static str, help: &'static str, each: fn(&PeerStatus) -> u64) -> Counter {
    Counter { name, help, is_level: false, source: Source::SumOverPeers(each) }
}

pub(crate) const COUNTERS: &[Counter] = &[
    level("sctp_peers", "Peers connected over SCTP", |peer| {
        peer.carrier.is_some_and(Carrier::is_sctp).into()
    }),
    level("tcp_peers", "Peers connected over TCP", |peer| {
        (peer.carrier == Some(Carrier::Tcp)).into()
    }),
    total("bytes_sent", "Bytes sent", |peer| peer.counters.bytes_sent),
    total("bytes_received", "Bytes received", |peer| peer.counters.bytes_received),
    total("reconnects", "Lost connections that were resumed", |peer| peer.counters.reconnects),
    Counter {
        name: "stalled_ms",
        help: "Milliseconds in which some peer had no working link",
        is_level: false,
        source: Source::Stalls,
    },
];

/// Each variable's name and value.
pub(crate) fn read(engine: &mut Engine) -> Vec<(String, u64)> {
    let peers = engine.driver.transport().metrics().peers;
    let value = |counter: &Counter| match counter.source {
        Source::SumOverPeers(each) => peers.iter().map(each).sum(),
        Source::Stalls => engine.links.stalled().as_millis() as u64,
    };
    COUNTERS.iter().map(|counter| (counter.name.to_owned(), value(counter))).collect()
}

pub(crate) fn summary(engine: &mut Engine) -> String {
    let each: Vec<_> = read(engine).iter().map(|(name, value)| format!("{name}={value}")).collect();
    format!("summary: {}", each.join(" "))
}

//! The command line between two hosts.

use crate::faults::abort_rule;
use sctp_btl_tests::{Launch, Network, Setup, Style, pattern, scratch};
use std::net::SocketAddr;

/// A host's two addresses, as the command line takes them.
fn addresses(network: &Network, host: usize, port: u16) -> String {
    [0, 1].map(|link| SocketAddr::new(network.address(host, link), port).to_string()).join(",")
}

each_driver!(exchange_passes_between_two_hosts);
fn exchange_passes_between_two_hosts(setup: &Setup) {
    let network = Network::new(setup);
    let line =
        |rank: u16| format!("{rank} {}\n", addresses(&network, rank as usize % 2, 7000 + rank));
    let peers = scratch(&[0, 1, 2].map(line).concat());
    let ranks = [0, 1, 2].map(|rank: usize| {
        let words =
            format!("exchange --messages 20 --peers {} --rank {rank}", peers.path().display());
        Launch::new(setup, &words).on(&network.hosts[rank % 2])
    });
    for rank in ranks {
        let result = rank.exits(0).result();
        assert_eq!(result["carrier"], if setup.style == Style::Tcp { "tcp" } else { "sctp" });
        assert_eq!(result["errors"], 0);
        assert!(result["bytes"].as_u64().unwrap() > 0);
    }
}

each_carrier!(pipe_delivers_its_input_through_aborts);
fn pipe_delivers_its_input_through_aborts(setup: &Setup) {
    let (network, data) = (Network::new(setup), pattern::bytes(0, 4 << 20));
    network.filter(&abort_rule(setup, 23));
    let address = addresses(&network, 1, 7000);
    let listener = Launch::new(setup, &format!("pipe --listen {address}")).on(&network.hosts[1]);
    let dialler = Launch::new(setup, &format!("pipe --connect {address}")).fed(&data);
    let result = listener.copies(dialler.on(&network.hosts[0]), &data).result();
    assert!(result["reconnects"].as_u64().unwrap() > 0, "{result}");
}

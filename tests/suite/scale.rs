//! Many peers of one process.

use crate::messages::for_counting_drops;
use sctp_btl_tests::control::{Command, Load};
use sctp_btl_tests::{Crowd, Host, Network, Node, Setup, introduce};

// Over links, because loopback's large packets hide how much memory the small ones take.
cases!(sixteen_senders_to_one_receiver_cause_no_retransmission:
    sctp_one_to_many_poll, sctp_one_to_many_epoll, sctp_shared_poll, sctp_shared_epoll);
fn sixteen_senders_to_one_receiver_cause_no_retransmission(setup: &Setup) {
    let (network, setup) = (Network::new(setup), for_counting_drops(setup));
    let receiver = network.hosts[0].start(0, &setup);
    let senders: Vec<Node> = (1..=16).map(|rank| network.hosts[1].start(rank, &setup)).collect();
    senders.iter().for_each(|sender| introduce(&[&receiver, sender]));
    // All start together: once with their handshakes, and once already connected.
    for _ in 0..2 {
        receiver
            .frozen(|| senders.iter().for_each(|s| s.send(&receiver, Load::new(1, &[64 << 10]))));
        senders.iter().for_each(|sender| sender.assert_delivered(&receiver));
    }
    network.hosts.iter().for_each(Host::assert_no_sctp_stalls);
}

cases!(a_thousand_peers_fit_in_64_descriptors: sctp_one_to_many_poll, sctp_one_to_many_epoll);
fn a_thousand_peers_fit_in_64_descriptors(setup: &Setup) {
    let (host, setup) = (Host::private(), setup.on_loopback().with("path_timeout", "60s"));
    let server = host.start(0, &Setup { descriptors: Some(64), ..setup.clone() });
    server.order(Command::Echo);
    let mut crowd = Crowd::dial(&host, &setup, 1000, &server);
    crowd.until_answered();
    let report = server.report();
    let served = report.peers.values().filter(|peer| peer.state == "Connected");
    assert_eq!(served.filter(|peer| peer.received.messages == 1).count(), 1000);
}

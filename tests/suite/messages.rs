//! Sends between processes of one host.

use nix::sched::{CpuSet, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;
use sctp_btl_tests::control::{Change, Command, Load};
use sctp_btl_tests::{Host, Node, PATIENCE, Setup, Style};

fn all_to_all(nodes: &[Node], load: &Load) {
    let pairs = || {
        let all = nodes.iter().flat_map(|from| nodes.iter().map(move |to| (from, to)));
        all.filter(|(from, to)| from.rank != to.rank)
    };
    pairs().for_each(|(from, to)| from.send(to, load.clone()));
    pairs().for_each(|(from, to)| from.assert_delivered(to));
}

on_loopback!(every_size_arrives_and_every_close_ends and_ipv6);
fn every_size_arrives_and_every_close_ends(setup: &Setup) {
    let sizes = [0, 1, 8, 15, 1453, 60_000, 65_536, 65_537, 131_072, 131_073, 300_000, 4096, 16];
    let nodes = Host::for_loopback(setup).job::<3>(setup);
    all_to_all(&nodes, &Load { lanes: 8, ..Load::new(26, &sizes) });
    nodes[0].assert_sleeps();

    nodes.iter().for_each(|node| node.order(Command::Close(PATIENCE)));
    let carrier = setup.carrier().to_string();
    let connected = Change::Connected { carrier, resumed: false, fallback: false };
    for node in &nodes {
        for mut peer in node.until("it closes", |report| report.closed).peers.into_values() {
            peer.changes.retain(|change| !matches!(change, Change::Path { .. }));
            assert_eq!(peer.changes, [connected.clone(), Change::Closed]);
        }
    }
}

/// A dropped chunk waits for the retransmission timer however long that is. A long one cannot
/// also fire merely because the machine is busy.
///
/// This also keeps the test, and the nodes that it starts, on one processor. Each processor has its
/// own queue of packets, so with two they can overtake each other, and the kernel counts the
/// needless retransmission that follows as a dropped chunk.
pub(crate) fn for_counting_drops(setup: &Setup) -> Setup {
    let mut one = CpuSet::new();
    one.set(sched_getcpu().unwrap()).unwrap();
    sched_setaffinity(Pid::from_raw(0), &one).unwrap();
    setup.with("path_timeout", "15s").with("dial_timeout", "15s")
}

on_loopback!(large_all_to_all_never_waits_for_a_timer);
fn large_all_to_all_never_waits_for_a_timer(setup: &Setup) {
    let host = Host::for_loopback(setup);
    all_to_all(&host.job::<4>(&for_counting_drops(setup)), &Load::new(3, &[200_000]));
    if setup.style != Style::Tcp {
        host.assert_no_sctp_stalls();
    }
}

on_loopback!(lone_large_messages_and_bursts_of_small_ones_never_wait_for_a_timer);
fn lone_large_messages_and_bursts_of_small_ones_never_wait_for_a_timer(setup: &Setup) {
    let host = Host::for_loopback(setup);
    let [a, b] = host.job(&for_counting_drops(setup));
    a.deliver(&b, Load { in_flight: 1, ..Load::new(4, &[1 << 20]) });
    a.deliver(&b, Load::new(20_000, &[8]));
    if setup.style != Style::Tcp {
        host.assert_no_sctp_stalls();
    }
}

on_loopback!(a_reader_that_falls_behind_causes_no_drop);
fn a_reader_that_falls_behind_causes_no_drop(setup: &Setup) {
    let host = Host::for_loopback(setup);
    let [a, b] = host.job(&for_counting_drops(setup).with("send_queue", "1m"));
    a.greet(&b);
    b.frozen(|| {
        a.send(&b, Load::new(100, &[8, 60_000, 1000]));
        a.until_peer(b.rank, "the queue fills", |peer| peer.blocked);
        a.assert_sleeps();
    });
    a.assert_delivered(&b);
    if setup.style != Style::Tcp {
        host.assert_no_sctp_stalls();
    }
}

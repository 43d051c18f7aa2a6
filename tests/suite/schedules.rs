//! Orders of events in which the kernel's own behaviour breaks the obvious protocol.

use sctp_btl_tests::control::{Change, Command, Load};
use sctp_btl_tests::{Crowd, Host, Network, Setup, eventually, millis};
use std::thread::sleep;

fn impatient(setup: &Setup) -> Setup {
    setup.with("path_timeout", "600ms")
}

// The first node gives its association up during a cut, and redials. The second, whose kernel
// still has the old one, sends on the same id before it reads of the restart.
cases!(stale_bytes_do_not_enter_a_restarted_association:
    sctp_shared_poll, sctp_shared_epoll, sctp_one_to_many_poll, sctp_one_to_many_epoll);
fn stale_bytes_do_not_enter_a_restarted_association(setup: &Setup) {
    let network = Network::new(setup);
    let [a, b] = network.unlike_pair(&impatient(setup), &setup.with("path_timeout", "60s"));
    let load = Load { lanes: 2, ..Load::new(4, &[3000, 8]) };
    b.deliver(&a, load.clone());
    b.order(Command::Polling(false));
    // No ABORT may get through before the restart, however slowly the rules change.
    network.hosts[1].filter("meta l4proto sctp drop");
    a.send(&b, load.clone());
    a.until_peer(b.rank, "the association is lost", |peer| !peer.losses().is_empty());
    network.hosts[1].filter("sctp chunk abort exists drop");
    a.until_peer(b.rank, "the redial comes up", |peer| peer.state == "AwaitingHello");

    let chunks = || network.hosts[0].sctp_counter("SctpInOrderChunks");
    let before = chunks();
    b.send(&a, load);
    eventually("stale bytes arrive", || (chunks() > before).then_some(()));
    network.hosts[1].filter("");
    b.order(Command::Polling(true));
    a.assert_delivered(&b);
    b.assert_delivered(&a);
    assert!(b.view_of(a.rank).resumes() > 0);
}

// Each packet of the handshake is lost in turn, while both sides have data for other streams.
cases!(data_does_not_overtake_the_hello: sctp_one_to_one_epoll, sctp_one_to_many_poll, sctp_shared_epoll);
fn data_does_not_overtake_the_hello(setup: &Setup) {
    let network = Network::new(setup);
    let load = Load { lanes: 8, ..Load::new(16, &[1200]) };
    for (host, lost) in [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2)] {
        let [a, b] = network.pair(setup);
        network.hosts[1 - host].filter("");
        network.hosts[host]
            .filter(&format!("sctp chunk data exists numgen inc mod 9999 == {lost} counter drop"));
        a.send(&b, load.clone());
        b.deliver(&a, load.clone());
        a.assert_delivered(&b);
        assert_eq!([a.view_of(1).losses(), b.view_of(0).losses()], [[""; 0]; 2]);
        assert!(network.hosts[host].rules().contains("counter packets 1 "), "nothing was lost");
    }
}

// Removal shuts the association down in order, and on a dead path that keeps its place.
cases!(a_lingering_association_only_delays_the_redial:
    sctp_one_to_many_poll, sctp_one_to_many_epoll, sctp_shared_poll);
fn a_lingering_association_only_delays_the_redial(setup: &Setup) {
    let network = Network::new(setup);
    let [a, b] = network.pair(&setup.with("path_timeout", "60s"));
    a.greet(&b);
    network.cut_both();
    a.send(&b, Load::new(1, &[8]));
    a.order(Command::Remove(b.rank));
    a.add(&b.card);
    a.send(&b, Load::new(1, &[1000]));
    a.until_peer(b.rank, "a dial fails", |peer| peer.last_error.is_some());
    network.heal();
    let peer = a.until_peer(b.rank, "the sends end", |peer| peer.settled());
    assert_eq!((peer.done, peer.unknown, peer.not_sent), (2, 1, 0));
    b.until_peer(a.rank, "the last message arrives", |peer| peer.received.bytes > 1000);
}

each_carrier!(close_does_not_lose_the_last_message);
fn close_does_not_lose_the_last_message(setup: &Setup) {
    let [a, b] = Host::private().job(setup);
    a.greet(&b);
    // Each holds unread data when it closes, which makes a plain close(2) abort.
    for (from, to) in [(&a, &b), (&b, &a)] {
        from.order(Command::Polling(false));
        from.send(to, Load::new(20, &[8, 4000]));
    }
    a.order(Command::Close(sctp_btl_tests::PATIENCE));
    a.order(Command::Polling(true));
    a.assert_sleeps();
    assert!(!a.report().closed, "the goodbye is not answered yet");
    b.order(Command::Polling(true));
    let ours = a.until("it closes", |report| report.closed).peers.remove(&b.rank).unwrap();
    drop(a);
    let theirs =
        b.until_peer(0, "it sees a goodbye", |peer| peer.changes.contains(&Change::Closed));
    assert_eq!((ours.done, theirs.done), (21, 20));
    assert_eq!((ours.sent, ours.received), (theirs.received, theirs.sent));
}

each_carrier!(a_crash_does_not_look_like_a_goodbye);
fn a_crash_does_not_look_like_a_goodbye(setup: &Setup) {
    let [a, b] = Host::private().job(&setup.with("peer_timeout", "500ms"));
    a.greet(&b);
    drop(b);
    a.until_failure_of(1);
    assert!(!a.view_of(1).changes.contains(&Change::Closed));
}

each_carrier!(an_unanswered_close_ends_as_outcome_unknown);
fn an_unanswered_close_ends_as_outcome_unknown(setup: &Setup) {
    let [a, b] = Host::private().job(setup);
    a.greet(&b);
    b.frozen(|| {
        a.send(&b, Load::new(1, &[8]));
        a.order(Command::Close(millis(200)));
        assert_eq!(a.until("it closes", |report| report.closed).peers[&b.rank].unknown, 1);
    });
}

// More peers dial than the customary backlog of 128 holds, and wait past their `peer_timeout`.
each_carrier!(a_sleeper_is_not_declared_dead_by_those_in_its_backlog);
fn a_sleeper_is_not_declared_dead_by_those_in_its_backlog(setup: &Setup) {
    let (host, setup) = (Host::private(), setup.on_loopback());
    let sleeper = host.start(0, &setup);
    sleeper.order(Command::Echo);
    sleeper.order(Command::Polling(false));
    let mut crowd = Crowd::dial(&host, &setup.with("peer_timeout", "1s"), 150, &sleeper);
    for _ in 0..4 {
        crowd.turn();
        sleep(millis(600));
    }
    sleeper.order(Command::Polling(true));
    crowd.until_answered();
}

each_carrier!(a_node_that_wakes_past_its_deadlines_reads_before_it_judges);
fn a_node_that_wakes_past_its_deadlines_reads_before_it_judges(setup: &Setup) {
    let [a, b] =
        Host::private().job(&setup.with("dial_timeout", "300ms").with("peer_timeout", "300ms"));
    a.order(Command::Polling(false));
    a.send(&b, Load::new(1, &[8]));
    sleep(millis(1000));
    a.order(Command::Polling(true));
    a.assert_delivered(&b);
}

cases!(a_shut_window_is_an_answer: tcp_poll, tcp_epoll, sctp_one_to_one_epoll);
fn a_shut_window_is_an_answer(setup: &Setup) {
    let setup = impatient(setup).with("peer_timeout", "1s").with("rcvbuf", "64k");
    let [a, b] = Network::new(&setup).pair(&setup);
    a.greet(&b);
    b.frozen(|| {
        a.send(&b, Load::new(30, &[60_000]));
        sleep(millis(4000));
    });
    a.assert_delivered(&b);
    let peer = a.view_of(b.rank);
    assert_eq!((peer.failure(), peer.losses()), (None, vec![]));
}

// Keepalive finds the first; it does not run while data is unacknowledged, as in the second.
each_carrier!(a_dead_host_is_found_whether_idle_or_busy);
fn a_dead_host_is_found_whether_idle_or_busy(setup: &Setup) {
    let network = Network::new(setup);
    let setup = impatient(setup).with("dial_timeout", "500ms").with("peer_timeout", "1s");
    let ([idle, peer], busy) = (network.pair(&setup), network.pair(&setup));
    idle.greet(&peer);
    busy[0].greet(&busy[1]);
    network.cut_both();
    busy[0].send(&busy[1], Load::new(1, &[8]));
    for node in [&idle, &busy[0]] {
        let failure = node.until_failure_of(1);
        assert!(failure.contains("silent"), "{failure}");
    }
    let peer = busy[0].view_of(1);
    assert_eq!((peer.done, peer.in_flight()), (1, 0));
}

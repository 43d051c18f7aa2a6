//! Hosts whose names and addresses are not as simple as a laboratory's.

use sctp_btl_tests::{Host, Launch, Running, Setup, pattern, scratch};
use std::fs;
use tempfile::NamedTempFile;

const DATA_LEN: u64 = 300_000;

/// 10.1.0.1 and 10.1.0.2, after `prepare` has given each what is listed before its `eth0`.
pub(crate) fn neighbours(prepare: impl Fn(&Host)) -> [Host; 2] {
    let hosts = [Host::private(), Host::private()];
    hosts.iter().for_each(prepare);
    hosts[0].join("eth0", "10.1.0.1/24", &hosts[1], "10.1.0.2/24");
    hosts
}

/// Copies from the first host to the second, with each command changed by `dress`.
pub(crate) fn assert_pipe(
    hosts: [&Host; 2],
    setup: &Setup,
    [connect, listen]: [&str; 2],
    dress: impl Fn(Launch) -> Launch,
) -> Running {
    let data = pattern::bytes(0, DATA_LEN);
    let listener = dress(Launch::new(setup, &format!("pipe --listen {listen}"))).on(hosts[1]);
    let dialler = dress(Launch::new(setup, &format!("pipe --connect {connect}")).fed(&data));
    listener.copies(dialler.on(hosts[0]), &data)
}

fn rank(setup: &Setup, peers: &NamedTempFile, rank: usize) -> Launch {
    Launch::new(setup, &format!("probe --peers {} --rank {rank}", peers.path().display()))
}

/// Two ranks named `left` and `right`, each with its own `/etc/hosts`.
fn run_named_job(setup: &Setup, files: [&str; 2]) -> [Running; 2] {
    let (hosts, files) = (neighbours(|_| ()), files.map(scratch));
    let peers = scratch("0 left:7000\n1 right:7000\n");
    let start = |at: usize| rank(setup, &peers, at).named("node", &files[at]).on(&hosts[at]);
    [0, 1].map(start).map(|rank| rank.exits(0))
}

cases!(a_job_runs_where_each_own_name_is_loopback: tcp_epoll, sctp_one_to_many_poll);
fn a_job_runs_where_each_own_name_is_loopback(setup: &Setup) {
    let files = ["127.0.1.1 left\n10.1.0.2 right\n", "127.0.0.1 right\n10.1.0.1 left\n"];
    let [left, _] = run_named_job(setup, files);
    left.says("left is the loopback address 127.0.1.1 here");
}

cases!(a_job_runs_where_an_own_name_has_addresses_that_cannot_be_bound: tcp_poll);
fn a_job_runs_where_an_own_name_has_addresses_that_cannot_be_bound(setup: &Setup) {
    let left = "fd00::9 left\n10.9.9.9 left\n10.1.0.1 left\n10.1.0.2 right\n";
    run_named_job(setup, [left, "10.1.0.1 left\n10.1.0.2 right\n"]);
}

cases!(a_listener_leaves_loopback_only_under_the_hosts_own_name: tcp_epoll);
fn a_listener_leaves_loopback_only_under_the_hosts_own_name(setup: &Setup) {
    let (hosts, file) = (neighbours(|_| ()), scratch("127.0.1.1 right alias\n10.9.9.9 stale\n"));
    let named = |launch: Launch| launch.named("right", &file);
    assert_pipe(hosts.each_ref(), setup, ["10.1.0.2:7000", "right:7000"], named);

    let listen = |at| named(Launch::new(setup, &format!("pipe --listen {at}"))).on(&hosts[1]);
    let private = listen("alias:0");
    private.until_it_says("listening on 127.0.1.1:");
    assert!(!private.log().contains("10.1.0.2"));
    listen("stale:7000").exits(1).says("10.9.9.9, which is not an address of this host");
}

cases!(ranks_join_at_a_name_that_is_loopback_on_its_own_host: tcp_epoll);
fn ranks_join_at_a_name_that_is_loopback_on_its_own_host(setup: &Setup) {
    let (hosts, files) = (neighbours(|_| ()), ["127.0.1.1 head\n", "10.1.0.1 head\n"].map(scratch));
    let start = |(rank, at): (u32, usize)| {
        let words = format!("exchange --join head:7000 --procs 3 --rank {rank} --messages 20");
        Launch::new(setup, &words).named(["head", "other"][at], &files[at]).on(&hosts[at])
    };
    for rank in [(0, 0), (1, 0), (2, 1)].map(start) {
        assert_eq!(rank.exits(0).result()["messages"], 40);
    }
}

cases!(a_name_that_does_not_resolve_yet_is_waited_for: tcp_epoll);
fn a_name_that_does_not_resolve_yet_is_waited_for(setup: &Setup) {
    let (hosts, file) = (neighbours(|_| ()), scratch("10.1.0.1 pod-0\n"));
    let peers = scratch("0 pod-0:7000\n1 pod-1:7000\n");
    let start = |launch: Launch, at: usize| launch.named("pod", &file).on(&hosts[at]);
    let hasty = start(rank(&setup.with("peer_timeout", "300ms"), &peers, 0), 0);
    hasty.exits(2).says("line 2: cannot resolve pod-1");

    let first = start(rank(setup, &peers, 0), 0);
    let dialler = start(Launch::new(setup, "pipe --connect pod-1:7001").fed(b"late"), 0);
    let listener = start(Launch::new(setup, "pipe --listen pod-1:7001"), 1);
    for waiting in [&first, &dialler, &listener] {
        waiting.until_it_says("cannot resolve pod-1");
    }
    fs::write(&file, "10.1.0.1 pod-0\n10.1.0.2 pod-1\n").unwrap();
    start(rank(setup, &peers, 1), 1).exits(0);
    first.exits(0);
    listener.copies(dialler, b"late");
}

cases!(service_addresses_do_not_crowd_out_the_network_card: tcp_epoll, sctp_one_to_many_epoll);
fn service_addresses_do_not_crowd_out_the_network_card(setup: &Setup) {
    let services = (1..=80).map(|i| format!("address add 10.96.0.{i}/32 dev svc0\n"));
    let script = format!("link add svc0 up type bridge\n{}", services.collect::<String>());
    let hosts = neighbours(|host| host.ip(&script));
    assert_pipe(hosts.each_ref(), setup, ["10.1.0.2:7000", "0.0.0.0:7000"], |launch| launch);
    let [a, b] = [0, 1].map(|at| hosts[at].start(at as u32, setup));
    sctp_btl_tests::introduce(&[&a, &b]);
    a.greet(&b);
}

cases!(more_addresses_than_descriptors_all_answer: tcp_poll);
fn more_addresses_than_descriptors_all_answer(setup: &Setup) {
    let hosts = neighbours(|_| ());
    hosts[1].ip(&(3..=250)
        .map(|i| format!("address add 10.1.0.{i}/24 dev eth0\n"))
        .collect::<String>());
    let limited = |launch: Launch| launch.through(&["prlimit", "--nofile=64"]);
    assert_pipe(hosts.each_ref(), setup, ["10.1.0.250:7000", "0.0.0.0:7000"], limited);

    // A filter rules out the wildcard.
    let filtered = setup.with("if_exclude", "lo,10.1.0.250");
    let node = hosts[1].start(1, &Setup { descriptors: Some(64), ..filtered });
    let port = node.addresses()[0].port();
    assert!(hosts[0].connect(setup, ([10, 1, 0, 2], port).into()).is_ok());
    assert!(hosts[0].connect(setup, ([10, 1, 0, 250], port).into()).is_err());
}

cases!(the_interface_of_the_default_route_is_kept_among_many: tcp_epoll);
fn the_interface_of_the_default_route_is_kept_among_many(setup: &Setup) {
    let bridge =
        |i| format!("link add br{i} up type bridge\naddress add 10.2.{i}.1/24 dev br{i}\n");
    let host = Host::private();
    host.ip(&((0..12).map(bridge).collect::<String>() + "route add default via 10.2.9.9"));
    let node = host.start(0, &Setup { descriptors: Some(32), ..setup.clone() });
    assert_eq!(node.addresses().len(), 4);
    assert_eq!(node.addresses()[0].ip().to_string(), "10.2.9.1");
}

cases!(filters_that_leave_no_way_out_are_named: tcp_epoll);
fn filters_that_leave_no_way_out_are_named(setup: &Setup) {
    let [host, _other] = neighbours(|_| ());
    for (name, value, fate) in [
        ("if_exclude", "lo,eth0", "10.1.0.1 on eth0 (in if_exclude)"),
        ("if_include", "lo", "10.1.0.1 on eth0 (not in if_include)"),
        ("disable_family", "4", "10.1.0.1 on eth0 (left out by disable_family)"),
    ] {
        let launch = Launch::new(&setup.with(name, value), "pipe --connect 10.1.0.2:7000");
        launch.on(&host).exits(1).says(fate);
    }
}

cases!(an_interface_goes_by_its_alternative_name: tcp_epoll);
fn an_interface_goes_by_its_alternative_name(setup: &Setup) {
    let name = "enx0123456789ab-in-the-second-slot";
    let [host, _other] =
        neighbours(|host| host.ip("link add br0 up type bridge\naddress add 10.2.0.1/24 dev br0"));
    host.ip(&format!("link property add dev eth0 altname {name}"));
    for (filter, value, left) in
        [("if_include", name, "10.1.0.1"), ("if_exclude", &format!("lo,{name}"), "10.2.0.1")]
    {
        let info = Launch::new(&setup.with(filter, value), "info").on(&host).exits(0);
        assert_eq!(info.result()["addresses"], serde_json::json!([left]));
    }
}

//! Dials through the command line that meet another program, an old kernel or a full backlog.

use crate::addresses::{assert_pipe, neighbours};
use libc::{IPPROTO_IP, IPPROTO_SCTP, IPPROTO_TCP, SOL_SOCKET};
use nix::sys::signal::Signal;
use sctp_btl_tests::{Host, Launch, Setup, eventually, introduce, millis, program, sockets};
use std::net::SocketAddr;
use std::thread::sleep;

const SCTP_PEER_ADDR_THLDS: i32 = 31;
const SCTP_STREAM_SCHEDULER: i32 = 123;
const SCTP_EXPOSE_POTENTIALLY_FAILED_STATE: i32 = 131;

/// The second host has 10.1.0.3 as well.
fn hosts_with_a_wrong_address() -> [Host; 2] {
    let hosts = neighbours(|_| ());
    hosts[1].ip("address add 10.1.0.3/24 dev eth0");
    hosts
}

const WRONG_THEN_RIGHT: &str = "10.1.0.3:7000,10.1.0.2:7000";

cases!(a_mute_service_at_the_first_address_is_passed_over:
    tcp_epoll, sctp_one_to_one_poll, sctp_one_to_many_epoll);
fn a_mute_service_at_the_first_address_is_passed_over(setup: &Setup) {
    let hosts = hosts_with_a_wrong_address();
    let mute = hosts[1].enter(|| sockets::bare(setup));
    mute.bind(&SocketAddr::from(([10, 1, 0, 3], 7000)).into()).unwrap();
    mute.listen(16).unwrap();
    assert_pipe(hosts.each_ref(), setup, [WRONG_THEN_RIGHT, "10.1.0.2:7000"], |launch| launch);
}

cases!(another_jobs_listener_at_the_first_address_does_not_end_the_dial:
    tcp_epoll, sctp_one_to_one_poll, sctp_one_to_many_epoll);
fn another_jobs_listener_at_the_first_address_does_not_end_the_dial(setup: &Setup) {
    let [a, b] = hosts_with_a_wrong_address();
    let other_job = Setup { key: "another job's key".into(), ..setup.clone() };
    let stranger = Launch::new(&other_job, "pipe -v --listen 10.1.0.3:7000").on(&b);
    stranger.until_it_says("listening on");
    let dial = |to| Launch::new(setup, &format!("pipe --connect {to}")).fed(b"ours").on(&a);
    let dialler = dial(WRONG_THEN_RIGHT);
    stranger.until_it_says("wrong job key");
    sleep(millis(1500));
    Launch::new(setup, "pipe --listen 10.1.0.2:7000").on(&b).copies(dialler, b"ours");

    dial("10.1.0.3:7000").exits(1).says("wrong job key");
    assert_eq!(stranger.output(), b"");
}

cases!(options_that_only_tune_may_be_refused: tcp_epoll, sctp_one_to_one_poll, sctp_one_to_many_epoll);
fn options_that_only_tune_may_be_refused(setup: &Setup) {
    let options = serde_json::json!([
        (IPPROTO_IP, libc::IP_BIND_ADDRESS_NO_PORT),
        (SOL_SOCKET, libc::SO_KEEPALIVE),
        (IPPROTO_TCP, libc::TCP_NODELAY),
        (IPPROTO_TCP, libc::TCP_NOTSENT_LOWAT),
        (IPPROTO_TCP, libc::TCP_USER_TIMEOUT),
        (IPPROTO_TCP, libc::TCP_KEEPIDLE),
        (IPPROTO_TCP, libc::TCP_KEEPINTVL),
        (IPPROTO_TCP, libc::TCP_KEEPCNT),
        (IPPROTO_SCTP, libc::SCTP_DELAYED_SACK),
        (IPPROTO_SCTP, SCTP_PEER_ADDR_THLDS),
        (IPPROTO_SCTP, SCTP_STREAM_SCHEDULER),
        (IPPROTO_SCTP, SCTP_EXPOSE_POTENTIALLY_FAILED_STATE),
    ]);
    let (hosts, rig, options) = (neighbours(|_| ()), program("rig"), options.to_string());
    let confined = |launch: Launch| launch.through(&[rig.to_str().unwrap(), "without", &options]);
    assert_pipe(hosts.each_ref(), setup, ["10.1.0.2:7000"; 2], confined);
}

cases!(a_dialler_beyond_the_backlog_of_a_listener_that_computes_names_the_limit: tcp_epoll);
fn a_dialler_beyond_the_backlog_of_a_listener_that_computes_names_the_limit(setup: &Setup) {
    let host = Host::private();
    host.set("core/somaxconn", "1");
    let listener = Launch::new(setup, "pipe -v --listen 127.0.0.1:7000").on(&host);
    listener.until_it_says("listening on");
    listener.signal(Signal::SIGSTOP);
    let dial = || {
        let launch =
            Launch::new(&setup.with("peer_timeout", "2s"), "pipe --connect 127.0.0.1:7000");
        launch.fed(b"waited for").on(&host)
    };
    let within = dial();
    eventually("it is in the backlog", || (host.tcp_counter("CurrEstab") >= 2).then_some(()));
    let _backlog = host.connect(setup, ([127, 0, 0, 1], 7000).into()).unwrap();
    dial().exits(1).says("net.core.somaxconn");
    listener.signal(Signal::SIGCONT);
    listener.copies(within, b"waited for");
}

cases!(two_hosts_with_the_same_bridge_address_and_port_both_reach_a_third:
    sctp_one_to_many_epoll, sctp_shared_poll);
fn two_hosts_with_the_same_bridge_address_and_port_both_reach_a_third(setup: &Setup) {
    let (third, twins) = (Host::private(), [Host::private(), Host::private()]);
    for (host, net) in twins.iter().zip([1, 2]) {
        let [own, far] = [2, 1].map(|last| format!("10.{net}.0.{last}/24"));
        host.join(&format!("eth{net}"), &own, &third, &far);
        host.ip("link add docker0 up type bridge\naddress add 172.17.0.1/16 dev docker0");
    }
    for (port, third_dials) in [(7000, false), (7100, true)] {
        let setup = &setup.with("port_min", port);
        let hub = third.start(0, setup);
        let ends = [1, 2].map(|rank| twins[rank as usize - 1].start(rank, setup));
        for end in &ends {
            introduce(&[&hub, end]);
            if third_dials { hub.greet(end) } else { end.greet(&hub) }
        }
        for end in &ends {
            hub.greet(end);
            end.greet(&hub);
        }
    }
}

//! What a network between two hosts can read and alter.

use crate::addresses::neighbours;
use sctp_btl_tests::{Host, Launch, Running, Setup, Style, pattern};

/// Copies `data` in packets of 1,500 bytes through these rules, and returns both ends.
fn copy_through(setup: &Setup, rules: &str, data: &[u8]) -> (Host, [Running; 2]) {
    let [a, b] = neighbours(|_| ());
    a.ip("link set eth0 gso_max_segs 1");
    b.filter(rules);
    let listener = Launch::new(setup, "pipe --listen 10.1.0.2:7000").on(&b);
    let dialler = Launch::new(setup, "pipe --connect 10.1.0.2:7000").fed(data).on(&a);
    let ends = [dialler.exits(0), listener.exits(0)];
    assert!(ends[1].output() == data, "the output differs from the input");
    (b, ends)
}

cases!(the_network_sees_the_data_only_under_encrypt_never: tcp_epoll, sctp_one_to_many_poll);
fn the_network_sees_the_data_only_under_encrypt_never(setup: &Setup) {
    for (setup, sealed) in [(setup.clone(), true), (setup.with("encrypt", "never"), false)] {
        let (host, ends) =
            copy_through(&setup, "@th,1600,64 0x4141414141414141 counter", &[b'A'; 100_000]);
        assert_eq!(host.rules().contains("counter packets 0 "), sealed);
        assert_eq!(ends.map(|end| end.result()["sealed"].clone()), [sealed; 2]);
    }
}

// The kernel checks no checksum of a packet that came over veth.
cases!(a_copy_is_exact_when_one_packet_in_a_hundred_is_damaged:
    tcp_epoll, sctp_one_to_one_poll, sctp_one_to_many_epoll);
fn a_copy_is_exact_when_one_packet_in_a_hundred_is_damaged(setup: &Setup) {
    let len = if setup.style == Style::Tcp { 64 << 20 } else { 2 << 20 };
    let rule = "meta length > 1000 numgen random mod 100 == 0 @th,1600,32 set 0xdeadbeef";
    let (_, [_, listener]) = copy_through(setup, rule, &pattern::bytes(0, len));
    assert!(listener.result()["rejected_records"].as_u64().unwrap() > 0);
}

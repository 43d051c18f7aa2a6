//! Routers, gateways and switches between the hosts, and addresses that come and go.

use crate::addresses::{assert_pipe, neighbours};
use sctp_btl_tests::control::Operation;
use sctp_btl_tests::{Host, Launch, Setup, Switched, eventually, introduce, pattern};
use std::io::Write;

/// 10.1.0.2 and 10.2.0.2 and, last, their router, after `prepare` has dealt with the first.
fn routed(prepare: impl Fn(&Host)) -> [Host; 3] {
    let hosts = [(); 3].map(|()| Host::private());
    prepare(&hosts[0]);
    for (host, net) in hosts.iter().zip([1, 2]) {
        let (own, gateway) = (format!("10.{net}.0.2/24"), format!("10.{net}.0.1"));
        host.join(&format!("eth{net}"), &own, &hosts[2], &format!("{gateway}/24"));
        host.ip(&format!("route add default via {gateway}"));
    }
    hosts[2].set("ipv4/ip_forward", "1");
    hosts
}

cases!(the_source_address_comes_from_routing: tcp_epoll, sctp_one_to_one_poll, sctp_one_to_many_epoll);
fn the_source_address_comes_from_routing(setup: &Setup) {
    // Nothing about this interface shows that the router does not know it.
    let inner = Host::private();
    let [a, b, _router] = routed(|a| {
        a.ip("link add virbr0 up type bridge\naddress add 192.168.122.1/24 dev virbr0");
        a.join("lan0", "192.168.5.1/24", &inner, "192.168.5.2/24");
    });
    let setup = &setup.with("peer_timeout", "20s");
    assert_pipe([&a, &b], setup, ["10.2.0.2:7000"; 2], |launch| launch);
}

cases!(a_copy_goes_on_from_a_new_address: tcp_epoll, sctp_one_to_one_poll, sctp_one_to_many_epoll);
fn a_copy_goes_on_from_a_new_address(setup: &Setup) {
    let ([a, b], data) = (neighbours(|_| ()), pattern::bytes(0, 400_000));
    let setup = &setup.with("peer_timeout", "20s");
    let listener = Launch::new(setup, "pipe --listen 10.1.0.2:7000").on(&b);
    let mut dialler = Launch::new(setup, "pipe --connect 10.1.0.2:7000").piped().on(&a);
    let (mut input, (before, after)) = (dialler.input(), data.split_at(200_000));
    input.write_all(before).unwrap();
    eventually("half has arrived", || (listener.output() == before).then_some(()));
    a.ip("address del 10.1.0.1/24 dev eth0\naddress add 10.1.0.9/24 dev eth0");
    input.write_all(after).unwrap();
    drop(input);
    listener.copies(dialler, &data);
}

cases!(a_black_hole_for_large_packets_ends_in_an_error_that_names_it: tcp_epoll, sctp_one_to_many_poll);
fn a_black_hole_for_large_packets_ends_in_an_error_that_names_it(setup: &Setup) {
    let Switched { hosts: [a, b], switch: _switch } = Switched::new(1);
    for host in [&a, &b] {
        host.ip("link set link0 mtu 9000 gso_max_segs 1");
    }
    let (setup, address) = (&setup.with("peer_timeout", "3s"), "198.18.0.2:7000");
    let listener = Launch::new(setup, &format!("pipe -v --listen {address}")).on(&b);
    listener.until_it_says("listening on");
    let dialler = Launch::new(setup, &format!("pipe --connect {address}"));
    dialler.fed(&pattern::bytes(0, 300_000)).on(&a).exits(1).says("MTU");
    listener.exits(1);
}

cases!(a_large_put_reaches_a_peer_behind_a_gateway: tcp_epoll, sctp_one_to_one_poll, sctp_one_to_many_epoll);
fn a_large_put_reaches_a_peer_behind_a_gateway(setup: &Setup) {
    const LEN: u64 = 4 << 20;
    let [inside, outside, gateway] = routed(|_| ());
    // Each has a second interface, so that the two cards promise two links.
    inside.join("lan1", "192.168.1.2/24", &gateway, "192.168.1.1/24");
    outside.join("lan2", "10.3.0.2/24", &gateway, "10.3.0.1/24");
    gateway.set_chains(
        "chain arriving {\n type filter hook prerouting priority 0\n\
         iifname { eth2, lan2 } ip daddr { 10.1.0.0/24, 192.168.1.0/24 } drop\n\
         ip daddr 10.9.0.1 tcp flags & (syn | ack) == syn drop\n\
         ip daddr 10.9.0.1 meta l4proto sctp @th,96,8 1 drop\n\
         ip daddr 10.9.0.1 ip daddr set 10.1.0.2\n}\n\
         chain leaving {\n type filter hook postrouting priority 0\n\
         oifname { eth2, lan2 } ip saddr 10.1.0.2 ip saddr set 10.9.0.1\n}",
    );
    let setup = &setup.with("peer_timeout", "10s");
    let [hidden, public] = [inside.start(0, setup), outside.start(1, setup)];
    introduce(&[&hidden, &public]);
    hidden.greet(&public);
    for (origin, target) in [(&public, &hidden), (&hidden, &public)] {
        let region = target.register(LEN);
        assert_eq!(origin.perform(target, region, &[Operation::Put(vec![(0, LEN)])]), [Ok(LEN)]);
        assert_eq!(target.digest(region), pattern::digest(pattern::pieces(0, LEN)));
    }
}

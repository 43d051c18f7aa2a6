//! Connections that never prove the key.

use crate::bad_input::beside_a_real_peer;
use sctp_btl_proto::{Card, Carrier};
use sctp_btl_tests::control::{Command, Load};
use sctp_btl_tests::{Host, Node, Setup, pattern, sockets};
use socket2::Socket;
use std::io::{ErrorKind, Read, Write};
use std::net::SocketAddr;

/// The first bytes that a process of another job sends when it dials rank 0.
fn foreign_hello(host: &Host, setup: &Setup) -> Vec<u8> {
    let listener = host.enter(|| sockets::bare(setup));
    let foreigner = host.start(7, &Setup { key: "another job".into(), ..setup.on_loopback() });
    listener.bind(&SocketAddr::new(foreigner.addresses()[0].ip(), 0).into()).unwrap();
    listener.listen(1).unwrap();
    foreigner.add(&Card::new(Setup::name(0), listener.local_addr().unwrap().as_socket()));
    foreigner.order(Command::Send(0, Load::new(1, &[8])));
    let mut hello = vec![0; 4096];
    let len = listener.accept().unwrap().0.read(&mut hello).unwrap();
    hello[..len].to_vec()
}

#[track_caller]
fn assert_hung_up_on(mut socket: &Socket) {
    if let Err(error) = socket.read_to_end(&mut Vec::new()) {
        assert_ne!(error.kind(), ErrorKind::WouldBlock, "the connection was kept");
    }
}

on_loopback!(silence_half_a_hello_junk_or_a_foreign_hello_ends_that_connection_only);
fn silence_half_a_hello_junk_or_a_foreign_hello_ends_that_connection_only(setup: &Setup) {
    beside_a_real_peer(&setup.with("peer_timeout", "2s"), |host, node| {
        let hello = foreign_hello(host, setup);
        let junk = pattern::bytes(0, 50_000);
        let openings = [&[], &hello[..hello.len() / 2], &hello, &junk, b"GET / HTTP/1.1\r\n\r\n"];
        let strangers = openings.map(|opening| {
            let mut socket = host.connect(setup, node.addresses()[0]).unwrap();
            socket.write_all(opening).unwrap();
            socket
        });
        strangers.iter().for_each(assert_hung_up_on);
        let report = node.until("they are forgotten", |report| report.connections == 1);
        assert_eq!(report.rejected.values().sum::<u64>(), 5, "{:?}", report.rejected);
    });
}

/// Opens connections that stay silent, send junk or hang up, and returns those still open.
fn flood(host: &Host, setup: &Setup, node: &Node, count: u64) -> Vec<Socket> {
    sockets::allow_many();
    let address = node.addresses()[0].into();
    let open = |number| {
        let socket = sockets::bare(setup);
        // The node may turn any of them away at any point.
        socket.connect(&address).ok()?;
        if number % 4 == 1 {
            socket.send(&pattern::bytes(number, 2000)).ok()?;
        }
        (number % 4 != 2).then_some(socket)
    };
    host.enter(|| (0..count).filter_map(open).collect())
}

each_driver!(a_flood_neither_crowds_out_a_peer_nor_grows_memory);
fn a_flood_neither_crowds_out_a_peer_nor_grows_memory(setup: &Setup) {
    let host = Host::private();
    let [node, old, new] = host.job(&Setup { descriptors: Some(64), ..setup.clone() });
    old.greet(&node);
    let first = flood(&host, setup, &node, 150);
    old.greet(&node);
    let memory = node.peak_memory();
    let second = flood(&host, setup, &node, 250);
    assert!(first.len() + second.len() > 200, "the flood did not get through");
    let unproven = node.report().unproven;
    assert!(setup.carrier() == Carrier::SctpOneToMany || unproven <= 64 / 4, "{unproven}");

    new.greet(&node);
    node.greet(&old);
    assert_eq!(old.view_of(node.rank).losses(), [""; 0]);
    node.assert_sleeps();
    drop((first, second));
    node.until("they are forgotten", |report| report.connections == 2);
    let growth = node.peak_memory() - memory;
    assert!(growth < 2 << 20, "grew by {growth} bytes");
}

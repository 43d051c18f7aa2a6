//! Open MPI 1.6's wire, between nodes and against a bare socket.

use crate::one_sided::after_put;
use sctp_btl_proto::{Card, Remote};
use sctp_btl_tests::control::{Command, Load, Operation, Region, Tally};
use sctp_btl_tests::{Host, Setup, Style, eventually, pattern, sockets};
use socket2::{MaybeUninitSlice, Socket};
use std::io::{Read, Write};
use std::mem::MaybeUninit;
use std::net::SocketAddr;

const ADDRESS: u64 = 0x7f00_1234_0000;

on_loopback!(sends_and_puts_cross);
fn sends_and_puts_cross(setup: &Setup) {
    let [a, b, c] = Host::for_loopback(setup).job(&setup.with("wire", "classic"));
    let pairs = [(&a, &b), (&b, &a), (&c, &a)];
    for (from, to) in pairs {
        from.send(to, Load::new(12, &[0, 1, 15, 65_536, 131_072, 4000]));
    }
    pairs.iter().for_each(|(from, to)| from.assert_delivered(to));

    let region: Region =
        b.ask(Command::Register { len: 300_000, read_only: false, classic_address: Some(ADDRESS) });
    let spans = vec![(100, 204_800), (250_000, 7)];
    assert_eq!(a.perform(&b, region, &[Operation::Put(spans.clone())]), [Ok(204_807)]);
    // A classic put completes when it is written, so a message behind it shows that it arrived.
    a.greet(&b);
    assert_eq!(b.digest(region), after_put(300_000, &spans));
}

/// Reads one SCTP message, or over TCP as many bytes, and asserts that it is `expected`.
#[track_caller]
fn expect_record(setup: &Setup, mut socket: &Socket, expected: &[u8]) {
    let (mut record, mut filled) = (vec![0; expected.len()], 0);
    let mut room = vec![MaybeUninit::uninit(); expected.len() + 1];
    while setup.style != Style::Tcp && filled < expected.len() {
        let room = &mut [MaybeUninitSlice::new(&mut room)];
        let (len, flags) = socket.recv_vectored_with_flags(room, libc::MSG_PEEK).unwrap();
        assert!(
            len > 0 && filled + len <= expected.len(),
            "{filled} + {len} of {}",
            expected.len()
        );
        socket.read_exact(&mut record[filled..][..len]).unwrap();
        filled += len;
        assert_eq!(flags.is_end_of_record(), filled == expected.len(), "after {filled} bytes");
    }
    socket.read_exact(&mut record[filled..]).unwrap();
    assert!(record == expected, "{:02x?}", &record[..record.len().min(32)]);
}

fn header(tag: u8, kind: u8, count: u16, size: u64) -> Vec<u8> {
    [&[tag, kind][..], &count.to_ne_bytes(), &[0; 4], &size.to_ne_bytes()].concat()
}

on_loopback!(a_bare_socket_sees_the_original_messages);
fn a_bare_socket_sees_the_original_messages(setup: &Setup) {
    let host = Host::for_loopback(setup);
    let listener = host.enter(|| sockets::bare(setup));
    listener.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    listener.listen(1).unwrap();
    let node = host.start(0, &setup.on_loopback().with("wire", "classic"));
    node.add(&Card::new(Setup::name(1), listener.local_addr().unwrap().as_socket()));
    node.order(Command::Send(1, Load::new(3, &[15, 0, 131_072])));
    let (mut socket, _) = listener.accept().unwrap();

    expect_record(setup, &socket, &[0, 0, 0, 1, 0, 0, 0, 0]);
    socket.write_all(&[0, 0, 0, 1, 0, 0, 0, 1]).unwrap();
    let expect_pieces = |mut start: u64, sizes: &[u64]| {
        for &size in sizes {
            expect_record(setup, &socket, &pattern::bytes(start, size));
            start += size;
        }
    };
    for (number, sizes) in [&[14, 1][..], &[], &[14, 65_536, 65_522]].into_iter().enumerate() {
        expect_record(setup, &socket, &header(number as u8, 1, 0, sizes.iter().sum()));
        expect_pieces(pattern::start_of_message(number as u64), sizes);
    }

    let region = Region { id: 0, remote: Remote::classic(ADDRESS).to_bytes() };
    node.order(Command::Start(1, region, vec![Operation::Put(vec![(0, 204_800)])]));
    expect_record(setup, &socket, &header(0x20, 2, 1, 204_800));
    let descriptor = [&ADDRESS.to_ne_bytes()[..], &204_800_u32.to_ne_bytes(), &[0; 12]].concat();
    expect_record(setup, &socket, &descriptor);
    expect_pieces(0, &[65_536, 65_536, 65_536, 8192]);

    let mut sent = Tally::default();
    sent.add(0, 65, b"in three records");
    for record in [&header(65, 1, 0, 16)[..], b"in three", b" records"] {
        socket.write_all(record).unwrap();
    }
    eventually("the answer arrives", || (node.view_of(1).received == sent).then_some(()));
}

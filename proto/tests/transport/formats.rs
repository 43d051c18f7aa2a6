//! Version 1 of the card and of the native wire. Every release must still read these fixtures.

use crate::net::{Net, VERSION_1, pattern};
use crate::solo::unhex;
use sctp_btl_proto::io::{LinkInfo, Origin};
use sctp_btl_proto::*;

const CARD: &str = include_str!("../fixtures/card-v1.txt");
/// Lines of `FROM HEX`: each write of `conversation`, in order.
const WIRE: &str = include_str!("../fixtures/native-v1.hex");

#[test]
fn a_version_1_card_opens_as_text_and_as_bytes() {
    let (text, bytes) = CARD.trim().split_once('\n').unwrap();
    let card: Card = text.parse().unwrap();
    assert_eq!(Card::from_bytes(&unhex(bytes)), Ok(card.clone()));
    assert_eq!((card.name(), card.has_sctp(), card.has_tcp()), (Name::new(7, 2), true, true));
    assert_eq!(card.byte_order(), ByteOrder::Little);
    let addresses: Vec<String> = card.addresses().map(|address| address.to_string()).collect();
    assert_eq!(addresses, ["10.0.0.1:5000", "[fd00::1]:5000", "192.0.2.9:80"]);
}

/// Node 0 sends, puts, gets, adds and swaps on node 1's region, and closes.
fn conversation() -> (Net, RegionId) {
    let mut net = Net::new(2, &[VERSION_1, &[("window", "4k")]].concat());
    let peer = net.peer(0, 1);
    let (region, remote) = net.nodes[1].register(Box::new(vec![0; 16]), Rights::ALL);
    let node = &mut net.nodes[0];
    let (into, _) = node.register(Box::new(vec![0; 4]), Rights::NONE);
    node.send(peer.lane(0), 7, &[b"hello"]).unwrap();
    node.send(peer.lane(1), 8, &[&pattern(4200)]).unwrap();
    node.put(peer, remote, &[Span::new(12, 4)], &[vec![1, 2, 3, 4].into()]).unwrap();
    node.get(peer, remote, &[Span::new(12, 4)], into, &[Span::new(0, 4)]).unwrap();
    node.fetch_add(peer, remote, 0, u64::MAX).unwrap();
    node.compare_swap(peer, remote, 0, u64::MAX, 0x0909_0909_0909_0909).unwrap();
    node.close(Time::from_nanos(u64::MAX));
    (net, region)
}

fn recorded() -> impl Iterator<Item = (usize, Vec<u8>)> {
    WIRE.lines().map(|line| (line[..1].parse().unwrap(), unhex(&line[2..])))
}

/// The seeds are fixed, so the nonces are those that the recorded proofs cover.
#[test]
fn a_version_1_conversation_is_understood_by_either_side() {
    let (mut net, region) = conversation();
    let info = LinkInfo::new(Carrier::Tcp);
    let Some(io::Action::Dial { conn, .. }) = net.nodes[0].poll_action(Time::ZERO) else {
        panic!("no dial")
    };
    net.tell(0, io::Input::Up(io::Link::Own(conn), info));
    let conns = [conn, net.nodes[1].accept(Time::ZERO, info)];
    for (from, bytes) in recorded() {
        let node = &mut net.nodes[1 - from];
        while let Some(offer) = node.poll_transmit() {
            offer.sent(usize::MAX);
        }
        node.read(Time::ZERO, Origin::stream(conns[1 - from]), &bytes, usize::MAX);
        while let Some(event) = node.poll_event() {
            node.events.push(event);
        }
    }
    assert!(net.nodes[1].messages() == [(0, 7, b"hello".to_vec()), (1, 8, pattern(4200))]);
    assert_eq!(
        net.nodes[1].memory(region).unwrap(),
        [9, 9, 9, 9, 9, 9, 9, 9, 0, 0, 0, 0, 1, 2, 3, 4]
    );
    let results = net.nodes[0].events.iter().filter_map(|event| match event {
        Event::Done { result, .. } => Some(*result),
        _ => None,
    });
    assert!(results.eq([4, 4, 0, u64::MAX].map(Ok)));
    assert_eq!(net.nodes[0].sent(), [Ok(()); 2]);
    assert!(net.nodes.iter().all(|node| node.changes().last() == Some(&PeerChange::Closed)));
}

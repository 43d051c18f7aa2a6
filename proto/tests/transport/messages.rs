use crate::net::{CARRIERS, Net, Node, config, host, pattern};
use sctp_btl_proto::io::{Input, LinkInfo};
use sctp_btl_proto::*;
use std::time::Duration;

const SIZES: [usize; 10] = [0, 1, 8, 4096, 59_984, 65_536, 131_073, 300_000, 5 << 20, 9 << 20];

#[test]
fn every_size_arrives_on_every_carrier() {
    for settings in CARRIERS {
        let mut net = Net::new(2, settings);
        let lane = net.peer(0, 1).lane(3);
        for size in SIZES {
            net.nodes[0].send(lane, 1, &[&pattern(size)]).unwrap();
            net.settle();
            net.nodes[0].send_bytes(lane, 2, b"", &pattern(size).into()).unwrap();
            net.settle();
        }
        let expected =
            SIZES.iter().flat_map(|&size| [(3, 1, pattern(size)), (3, 2, pattern(size))]);
        assert!(net.nodes[1].messages().into_iter().eq(expected), "{settings:?}");
        assert_eq!(net.nodes[0].sent(), [Ok(()); 2 * SIZES.len()]);
    }
}

#[test]
fn crossing_dials_deliver_everything_over_one_connection() {
    for settings in CARRIERS {
        let mut net = Net::new(2, settings);
        for (from, data) in [(0, b"a"), (0, b"b"), (1, b"c"), (1, b"d")] {
            net.send(from, 1 - from, data).unwrap();
        }
        net.settle();
        assert_eq!(net.nodes[1].messages(), [(0, 1, b"a".to_vec()), (0, 1, b"b".to_vec())]);
        assert_eq!(net.nodes[0].messages(), [(0, 1, b"c".to_vec()), (0, 1, b"d".to_vec())]);
        assert_eq!(net.links.len(), 1, "{settings:?}");
        assert_eq!(net.links[0][0].node, 0, "the lower name's dial survives");
    }
}

#[test]
fn a_reset_at_any_byte_loses_and_repeats_nothing() {
    for settings in CARRIERS {
        for fuse in 1..1000 {
            let mut net = Net::new(2, settings);
            net.fuse = Some(fuse);
            let from = fuse % 2;
            let expected: Vec<_> = [0, 100, 200].map(|size| (0, 1, pattern(size))).into();
            expected.iter().for_each(|(_, _, data)| _ = net.send(from, 1 - from, data).unwrap());
            net.run(Duration::from_secs(1));
            assert_eq!(net.nodes[1 - from].messages(), expected, "{settings:?} at {fuse}");
            assert_eq!(net.nodes[from].sent(), [Ok(()); 3]);
            assert!(net.nodes.iter().all(|node| !node.changes().contains(&PeerChange::Restarted)));
        }
    }
}

#[test]
fn close_delivers_what_was_queued_and_looks_unlike_a_crash() {
    for settings in CARRIERS {
        let mut net = Net::new(2, settings);
        net.send(0, 1, b"last").unwrap();
        let deadline = net.now + Duration::from_secs(5);
        net.nodes[0].close(deadline);
        assert_eq!(net.send(0, 1, b"late"), Err(SendError::Closed));
        net.settle();
        assert_eq!(net.nodes[1].messages(), [(0, 1, b"last".to_vec())]);
        assert_eq!(net.nodes[1].changes().last(), Some(&PeerChange::Closed));
        assert!(matches!(net.nodes[0].events.last(), Some(Event::Closed)), "{settings:?}");
        assert!(net.nodes.iter().all(|n| n.usage().connections == 0 && n.poll_timeout().is_none()));
    }
}

#[test]
fn close_shuts_down_in_order_however_many_peers_there_are() {
    let config = config(&[("wire", "classic")]);
    let node = |rank| {
        let mut host = host(rank, &[&format!("eth0=10.0.0.{}/24", rank + 1)], &config);
        host.descriptor_limit = 16;
        Node::new(config.clone(), host)
    };
    let mut net = Net::of((0..9).map(node).collect()).introduced();
    (1..9).for_each(|to| _ = net.send(0, to, b"last").unwrap());
    net.settle();
    net.nodes[0].close(Time::from_nanos(u64::MAX));
    net.settle();
    for node in &net.nodes[1..] {
        assert_eq!(node.changes().last(), Some(&PeerChange::Closed));
    }
}

#[test]
fn a_pause_during_close_holds_nothing_back() {
    let mut net = Net::new(2, &[]);
    net.send(0, 1, b"first").unwrap();
    net.settle();
    net.send(0, 1, b"last").unwrap();
    let sender = net.peer(1, 0);
    net.nodes[1].close(Time::from_nanos(u64::MAX));
    net.nodes[1].pause(sender).unwrap();
    net.settle();
    assert!(matches!(net.nodes[1].events.last(), Some(Event::Closed)));
    assert_eq!(net.nodes[1].messages().len(), 2);
}

#[test]
fn a_restarted_association_is_aborted_and_the_session_goes_on() {
    for settings in &CARRIERS[1..] {
        let mut net = Net::new(2, settings);
        net.send(0, 1, b"before").unwrap();
        net.settle();
        let (restarted, dials) =
            (net.links[0].into_iter().find(|end| end.node == 0).unwrap(), net.dials.len());
        net.send(0, 1, b"after").unwrap();
        net.tell(0, Input::Restarted(restarted.link, LinkInfo::new(Carrier::SctpOneToMany)));
        net.settle();
        assert!(
            net.dials.len() > dials && !net.links.iter().flatten().any(|end| *end == restarted)
        );
        assert_eq!(net.nodes[0].sent(), [Ok(()); 2]);
        assert_eq!(net.nodes[1].messages().len(), 2);
    }
}

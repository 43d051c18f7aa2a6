//! What peers can make a process hold, and that all of it comes back.

use crate::net::{Net, Node, config, host, pattern};
use sctp_btl_proto::io::Socket;
use sctp_btl_proto::{Event, PeerChange, Time};
use std::collections::BTreeSet;
use std::time::Duration;

#[test]
fn large_messages_replayed_as_one_batch_return_all_their_budget() {
    for fuse in (8..400).step_by(8) {
        let mut net = Net::new(3, &[("memory_limit", "64k"), ("eager_limit", "0")]);
        net.send(0, 1, b"connect").unwrap();
        net.settle();
        net.fuse = Some(fuse);
        let (lane, body) = (net.peer(0, 1).lane(0), pattern(11_000).into());
        (0..2).for_each(|_| _ = net.nodes[0].send_bytes(lane, 1, b"", &body).unwrap());
        net.settle();
        net.send(2, 1, &pattern(60_000)).unwrap();
        net.run(Duration::from_secs(1));
        assert_eq!(net.nodes[2].sent(), [Ok(())], "reset after {fuse} bytes");
    }
}

#[test]
fn small_messages_that_wait_pin_few_read_buffers() {
    for limit in ["1m", "1g"] {
        let mut net = Net::new(2, &[("memory_limit", limit)]);
        net.nodes[1].polls = false;
        let mut buffers = BTreeSet::new();
        for _ in 0..200 {
            net.send(0, 1, b"small").unwrap();
            net.settle();
            buffers.insert(net.nodes[1].recv_buf(Socket::Shared).unwrap().slices()[1].as_ptr());
        }
        assert_eq!(net.nodes[0].sent(), [Ok(()); 200]);
        assert!(buffers.len() <= 17, "{} under a limit of {limit}", buffers.len());
    }
}

#[test]
fn messages_of_peers_that_have_gone_still_count() {
    let config = config(&[("memory_limit", "1m")]);
    let node = |rank| {
        let interface = format!("eth0=10.0.0.{}/24", rank + 1);
        Node::new(config.clone(), host(rank, &[&interface], &config))
    };
    let mut net = Net::of((0..11).map(node).collect());
    let server = net.nodes[0].card().clone();
    net.nodes[0].accept_any(true);
    net.nodes[0].polls = false;
    for client in 1..11 {
        net.nodes[client].add_peer(&server).unwrap();
        net.send(client, 0, &pattern(200_000)).unwrap();
        net.nodes[client].close(Time::from_nanos(u64::MAX));
        net.settle();
    }
    let held = net.nodes[0].usage().receiving;
    assert!(held <= 512 << 10, "{held}");
    net.nodes[0].polls = true;
    net.settle();
    assert_eq!(net.nodes[0].messages().len(), 10);
}

#[test]
fn tiny_messages_that_wait_are_packed_in_order() {
    for paused in [false, true] {
        let mut net = Net::new(2, &[]);
        let (sender, receiver) = (net.peer(1, 0), net.peer(0, 1));
        net.nodes[1].polls = paused;
        if paused {
            net.nodes[1].pause(sender).unwrap();
        }
        let mut expected = Vec::new();
        for number in 0..6000u32 {
            let (lane, tag) = ((number % 3) as u8, number as u8);
            let data = if number % 500 == 7 { pattern(2000) } else { number.to_le_bytes().into() };
            net.nodes[0].send(receiver.lane(lane), tag, &[&data]).unwrap();
            net.settle();
            expected.push((lane, tag, data));
        }
        net.nodes[1].polls = true;
        net.nodes[1].unpause(sender).unwrap();
        net.settle();

        let batches = net.nodes[1].events.len();
        assert!(batches < 300, "{batches} batches, paused: {paused}");
        let mut messages = net.nodes[1].messages();
        messages.sort_by_key(|message| message.0);
        expected.sort_by_key(|message| message.0);
        assert_eq!(messages, expected);
        assert_eq!(net.nodes[1].usage().receiving, 0);
    }
}

#[test]
fn packing_moves_no_message_into_an_earlier_session() {
    let mut net = Net::new(2, &[]);
    net.nodes[1].polls = false;
    for life in [b"old", b"new"] {
        for _ in 0..300 {
            net.send(0, 1, life).unwrap();
            net.settle();
        }
        let (peer, card) = (net.peer(0, 1), net.nodes[1].card().clone());
        net.nodes[0].remove_peer(peer).unwrap();
        net.nodes[0].add_peer(&card).unwrap();
    }
    net.nodes[1].polls = true;
    net.settle();

    let events = &net.nodes[1].events;
    let is_end = |event: &Event| matches!(event, Event::Peer { change: PeerChange::Failed(_), .. });
    let (before, after) = events.split_at(events.iter().position(is_end).unwrap());
    let count = |events: &[Event], life: &[u8]| {
        let of_life = |event: &Event| match event {
            Event::Messages(batch) => batch.iter().filter(|message| message.data == life).count(),
            _ => 0,
        };
        events.iter().map(of_life).sum::<usize>()
    };
    assert_eq!((count(before, b"old"), count(after, b"new")), (300, 300));
    assert!(events.len() < 300, "nothing was packed");
}

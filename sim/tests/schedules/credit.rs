use crate::lab::{ALL, PEELED, SHARED, bytes, calmly, each};
use sctp_btl_sim::proto::{Bytes, OpError, Refusal, Rights, Span};
use std::time::Duration;

#[test]
fn schedule_09_a_message_larger_than_the_window_arrives() {
    each(ALL, |lab| {
        let (a, b) = lab.pair("window=4k");
        let message = bytes(200_000);
        lab.send(a, b, &message);
        lab.send(a, b, &message);
        lab.run(120);
        lab.assert_delivered(a, b, &[&message, &message]);
    });
}

#[test]
fn schedule_10_reassembly_is_bounded_and_never_deadlocks() {
    calmly(ALL, |lab| {
        let hub = lab.node("memory_limit=256k window=16k");
        let message = bytes(200_000);
        for _ in 0..12 {
            let sender = lab.node("");
            lab.meet(sender, hub);
            (0..3).for_each(|lane| _ = lab.try_send(sender, hub, lane, &message).unwrap());
        }
        let mut most = 0;
        for _ in 0..5000 {
            lab.run_for(Duration::from_micros(50));
            most = most.max(lab.at(hub).usage().receiving);
        }
        assert!((200_000..=(256 + 12 * 4) << 10).contains(&most), "it held {most}");
        assert!(lab.log(hub).data() == [&message; 36]);
    });
}

#[test]
fn schedule_11_many_senders_never_overrun_the_receive_buffer() {
    calmly(&[SHARED, PEELED], |lab| {
        let hub = lab.node("");
        let senders: Vec<_> = (0..100).map(|_| lab.node("")).collect();
        for &sender in &senders {
            lab.meet(sender, hub);
            lab.send(sender, hub, b"hello");
            lab.run_for(Duration::from_millis(5));
        }
        let message = bytes(65_536);
        senders.iter().for_each(|&sender| lab.send(sender, hub, &message));
        // The worst case: the receiver looks away just as everyone starts.
        lab.sim.pause(hub);
        lab.run(1);
        lab.sim.resume(hub);
        lab.run(10);
        assert!(lab.log(hub).data()[100..] == [&message; 100]);
        assert_eq!(lab.sim.stats().overruns, 0);
    });
}

#[test]
fn schedule_11_sleepers_do_not_hold_the_whole_replay_pool() {
    calmly(ALL, |lab| {
        let hub = lab.node("memory_limit=1m send_queue=512k window=256k");
        let nodes: Vec<_> = (0..9).map(|_| lab.node("")).collect();
        for &node in &nodes {
            lab.meet(hub, node);
            lab.send(hub, node, b"hello");
        }
        lab.run(1);
        for &sleeper in &nodes[1..] {
            lab.sim.pause(sleeper);
            while lab.try_send(hub, sleeper, 0, &bytes(10_000)).is_ok() {}
            lab.run(1);
        }
        assert!(lab.at(hub).usage().sending <= (1 << 20) + 9 * 20_000);
        lab.send(hub, nodes[0], b"awake");
        lab.run(1);
        assert_eq!(lab.log(nodes[0]).data(), [b"hello", b"awake"]);
    });
}

#[test]
fn schedule_12_a_replayed_atomic_runs_once() {
    each(ALL, |lab| {
        let (a, b) = lab.connected("");
        let (region, counter) = lab.at(b).register(Box::new(vec![0u8; 8]), Rights::ATOMIC);
        let peer = lab.peer(a, b);
        for reply_bytes in 0..60 {
            lab.sim.reset_after(b, a, reply_bytes);
            lab.at(a).fetch_add(peer, counter, 0, 1).unwrap();
            lab.run(20);
        }
        assert_eq!(lab.log(a).done, (0..60).map(Ok).collect::<Vec<_>>());
        assert_eq!(lab.at(b).memory(region).unwrap(), 60u64.to_ne_bytes());
    });
}

#[test]
fn schedule_12_replies_do_not_wait_behind_blocked_data() {
    each(ALL, |lab| {
        let (a, b) = lab.connected("window=4k send_queue=64k");
        let (_, source) = lab.at(b).register(Box::new(bytes(100_000)), Rights::READ);
        let (sink, _) = lab.at(a).register(Box::new(vec![0u8; 100_000]), Rights::NONE);
        let peer = lab.peer(a, b);
        lab.at(a).pause(peer).unwrap();
        while lab.try_send(b, a, 0, &bytes(1000)).is_ok() {}
        lab.run(10);
        let all = [Span::new(0, 100_000)];
        lab.at(a).get(peer, source, &all, sink, &all).unwrap();
        lab.run(60);
        assert_eq!(lab.log(a).done, [Ok(100_000)]);
        assert!(lab.at(a).memory(sink).unwrap() == bytes(100_000));
        assert!(lab.log(a).messages.is_empty());
    });
}

#[test]
fn schedule_12_an_acknowledgement_does_not_hide_a_puts_refusal() {
    each(ALL, |lab| {
        let (a, b) = lab.connected("");
        let (region, remote) = lab.at(b).register(Box::new(vec![0u8; 3000]), Rights::READ);
        let peer = lab.peer(a, b);
        lab.at(a).put(peer, remote, &[Span::new(0, 3000)], &[Bytes::from(bytes(3000))]).unwrap();
        lab.run(10);
        assert_eq!(lab.log(a).done, [Err(OpError::Refused(Refusal::MissingRights))]);
        assert!(lab.at(b).memory(region).unwrap() == [0; 3000]);
    });
}

//! A process that has run out of descriptors. The limit is the whole process's, hence this file.

mod support;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sctp_btl_epoll::{Event, PeerChange, Readiness};
use std::fs::File;
use std::sync::Mutex;
use std::time::Duration;
use support::{Pair, Settings, on_every_carrier};

on_every_carrier!(running_out_neither_spins_nor_breaks_a_connection);

fn running_out_neither_spins_nor_breaks_a_connection<R: Readiness>(settings: Settings) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let limit = Rlimit { current: Some(128), ..getrlimit(Resource::Nofile) };
    setrlimit(Resource::Nofile, limit).unwrap();
    let mut pair = Pair::<R>::new(settings);
    pair.a.transport().send(pair.lane, 1, &[b"x"]).unwrap();
    pair.a.flush().unwrap();

    // A listener cannot accept, and an association cannot be peeled off.
    let hoard: Vec<File> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
    let (mut events, mut turns) = (Vec::new(), 0);
    let end = pair.b.now() + Duration::from_millis(200);
    while pair.b.now() < end {
        pair.a.turn(Some(Duration::ZERO)).unwrap();
        pair.b.turn(Some(Duration::from_millis(10))).unwrap();
        events.extend(std::iter::from_fn(|| pair.a.poll_event().or_else(|| pair.b.poll_event())));
        turns += 1;
    }
    assert!(turns < 200, "{turns} turns");

    drop(hoard);
    pair.a.transport().send(pair.lane, 2, &[b"y"]).unwrap();
    pair.until(|_, event| {
        let is_last = matches!(&event, Event::Sent { range, .. } if range.end == 2);
        events.push(event);
        is_last
    });
    let is_bad = |event: &Event| match event {
        Event::Peer { change, .. } => {
            !matches!(change, PeerChange::Connected { resumed: false, .. })
        }
        Event::Sent { result, .. } => result.is_err(),
        _ => false,
    };
    assert!(!events.iter().any(is_bad), "{events:?}");
}

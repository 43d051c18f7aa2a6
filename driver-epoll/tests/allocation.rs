//! In steady state, neither the core nor a driver allocates for a message.

mod support;

use sctp_btl_epoll::{Bytes, Event, Readiness};
use support::{Pair, Settings, on_every_carrier};

on_every_carrier!(no_allocation_per_message);

/// Sends `burst` messages and waits for their acknowledgements and for a reply, `rounds` times.
fn exchange<R: Readiness>(pair: &mut Pair<R>, body: &Bytes, burst: usize, rounds: usize) {
    for _ in 0..rounds {
        let mut last = 0;
        for _ in 0..burst {
            last = pair.a.transport().send_bytes(pair.lane, 1, &[], body).unwrap();
        }
        let (mut replies, mut acknowledged) = (0, false);
        pair.until(|is_b, event| {
            match event {
                Event::Messages(batch) => replies += batch.len(),
                Event::Sent { range, .. } if !is_b => acknowledged = range.end > last,
                _ => {}
            }
            replies == burst && acknowledged
        });
    }
}

fn no_allocation_per_message<R: Readiness>(settings: Settings) {
    for (size, burst, rounds) in [(8, 1, 100), (8, 500, 10), (20_000, 4, 10), (300_000, 1, 5)] {
        let mut pair = Pair::<R>::new(settings);
        pair.b.on_tag(1, move |transport, lane, data| {
            assert_eq!(data.len(), size);
            transport.send(lane, 2, &[b"ok"]).unwrap();
        });
        let body = Bytes::from(vec![7; size]);
        let cold = allocation_counter::measure(|| exchange(&mut pair, &body, burst, rounds));
        assert!(cold.count_total > 0, "the counter sees the pools fill");
        // A pool grows when timing first takes it to a new height, so look for one quiet run. An
        // allocation for each message, or for each burst, would be in all of them.
        let mut warm = || allocation_counter::measure(|| exchange(&mut pair, &body, burst, rounds));
        let counts: Vec<u64> = (0..5).map(|_| warm().count_total).take_while(|&n| n > 0).collect();
        assert!(counts.len() < 5, "{burst} x {size} bytes, {rounds} times, allocated {counts:?}");
    }
}

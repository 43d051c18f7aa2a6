//! A fuzz target of your own, to copy: it needs `sctp-btl-sim`, and `sctp-btl-proto` with its
//! `arbitrary` feature. The fuzzer picks the parameters, the requests and the faults; the claim is
//! that an echo server answers each request once, in order.
#![no_main]

use arbitrary::Arbitrary;
use sctp_btl_proto::{Config, Event, SendError};
use sctp_btl_sim::{Sim, Wake};
use std::collections::VecDeque;
use std::time::Duration;

#[derive(Arbitrary, Debug)]
enum Step {
    Request([u8; 8]),
    ResetAfter(u8),
    Wait(u8),
}

libfuzzer_sys::fuzz_target!(|input: (Config, u64, [Step; 12])| {
    let (mut config, seed, steps) = input;
    // Only the native wire resumes, and only if it has the time.
    for (name, value) in [("wire", "native"), ("dial_timeout", "2s"), ("peer_timeout", "60s")] {
        config.set(name, value).unwrap();
    }
    let mut sim = Sim::new(seed);
    let [client, server] = [(); 2].map(|()| sim.add_node(config.clone()).unwrap());
    let ask = sim.introduce(client, server).unwrap().lane(0);
    let answer = sim.introduce(server, client).unwrap().lane(0);

    let (mut awaited, mut unanswered) = (VecDeque::new(), VecDeque::<Vec<u8>>::new());
    for step in steps.into_iter().map(Some).chain([None]) {
        let mut end = sim.now();
        match step {
            Some(Step::Request(data)) => match sim.transport(client).send(ask, 0, &[&data]) {
                Ok(_) => awaited.push_back(data),
                Err(error) => {
                    assert!(matches!(error, SendError::WouldBlock | SendError::TooLarge { .. }))
                }
            },
            Some(Step::ResetAfter(bytes)) => sim.reset_after(server, client, bytes.into()),
            Some(Step::Wait(tens)) => end = end + Duration::from_micros(u64::from(tens) * 10),
            None => end = end + Duration::from_secs(300),
        }
        while let Some((node, wake)) = sim.step(end) {
            if let Wake::Event(Event::Messages(batch)) = wake {
                for message in batch.iter() {
                    match node == server {
                        true => unanswered.push_back(message.data.to_vec()),
                        false => assert_eq!(message.data, awaited.pop_front().unwrap()),
                    }
                }
            }
            while let Some(data) = unanswered.front()
                && sim.transport(server).send(answer, 0, &[data]).is_ok()
            {
                unanswered.pop_front();
            }
        }
    }
    assert!(awaited.is_empty());
});

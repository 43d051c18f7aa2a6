//! A property test of your own, with the core's `arbitrary` feature: whatever the parameters and
//! the weather, and wherever a connection breaks, a lane delivers what was sent.
//!
//! proptest draws the bytes, `arbitrary` makes a valid [`Config`] of them, and a failure shrinks.

use arbitrary::Unstructured;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng, TestRunner};
use sctp_btl_sim::proto::{Config, Event, SendError};
use sctp_btl_sim::{Sim, Wake};
use std::time::Duration;

fn configs() -> impl Strategy<Value = Config> {
    vec(any::<u8>(), 0..100).prop_map(|bytes| {
        let mut config: Config = Unstructured::new(&bytes).arbitrary().unwrap_or_default();
        // Only the native wire resumes, and only if it has the time.
        for (name, value) in [("wire", "native"), ("dial_timeout", "2s"), ("peer_timeout", "60s")] {
            config.set(name, value).expect("these are valid");
        }
        config
    })
}

fn lane_delivers(
    config: Config,
    seed: u64,
    cut: usize,
    messages: Vec<Vec<u8>>,
) -> Result<(), TestCaseError> {
    let mut sim = Sim::new(seed);
    let (a, b) = (sim.add_node(config.clone())?, sim.add_node(config)?);
    let lane = sim.introduce(a, b)?.lane(0);
    sim.introduce(b, a)?;
    sim.reset_after(a, b, cut);

    let (mut sent, mut received) = (Vec::new(), Vec::new());
    for message in messages {
        match sim.transport(a).send(lane, 0, &[&message]) {
            Ok(_) => sent.push(message),
            Err(SendError::WouldBlock | SendError::TooLarge { .. }) => {}
            Err(error) => return Err(error.into()),
        }
    }
    let end = sim.now() + Duration::from_secs(300);
    while let Some((_, wake)) = sim.step(end) {
        if let Wake::Event(Event::Messages(batch)) = wake {
            received.extend(batch.iter().map(|message| message.data.to_vec()));
        }
    }
    prop_assert_eq!(received, sent);
    Ok(())
}

fn main() {
    let cases = (configs(), any::<u64>(), 0..2000usize, vec(vec(any::<u8>(), 0..300), 0..12));
    // Outside a `#[test]`, proptest has no file in which to keep failures.
    let settings = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
    let outcome =
        TestRunner::new_with_rng(settings, TestRng::deterministic_rng(RngAlgorithm::default()))
            .run(&cases, |(config, seed, cut, messages)| {
                lane_delivers(config, seed, cut, messages)
            });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    println!("the property held");
}

#[test]
fn the_property_holds() {
    main();
}

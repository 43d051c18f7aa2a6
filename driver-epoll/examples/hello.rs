//! Two ranks exchange cards, and one sends the other a message.

use sctp_btl_epoll::{Auth, Config, Driver, Event, Name};
use std::time::Duration;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Each rank of job 7 would be a process of its own.
    let (key, loopback) = (Auth::key("the job's secret"), ["127.0.0.1:0".parse()?]);
    let mut alice = Driver::bind_to(Config::default(), Name::new(7, 0), key.clone(), &loopback)?;
    let mut bob = Driver::bind_to(Config::default(), Name::new(7, 1), key, &loopback)?;

    // A card is one line of text, which any launcher can pass around.
    let to_bob = alice.transport().add_peer(bob.card())?;
    bob.transport().add_peer(alice.card())?;

    // The first send dials.
    alice.transport().send(to_bob.lane(0), 42, &[b"hello"])?;
    loop {
        alice.turn(Some(Duration::from_millis(1)))?;
        bob.turn(Some(Duration::from_millis(1)))?;
        if let Some(Event::Messages(batch)) = bob.poll_event() {
            let message = batch.iter().next().ok_or("a batch is never empty")?;
            assert_eq!((message.tag, message.data), (42, &b"hello"[..]));
            println!("{} says {}", batch.name(), String::from_utf8_lossy(message.data));
            return Ok(());
        }
    }
}

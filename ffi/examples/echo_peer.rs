//! The Rust peer of asyncio_client.py: prints its card, and returns each message in capitals.

use sctp_btl_epoll::{Auth, Config, Driver, Event, Name, PeerChange};
use std::time::Duration;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (key, loopback) = (std::env::var("JOB_KEY")?, ["127.0.0.1:0".parse()?]);
    let mut driver =
        Driver::bind_to(Config::default(), Name::new(7, 0), Auth::key(key), &loopback)?;
    driver.transport().accept_any(true);
    println!("{}", driver.card());
    loop {
        driver.turn(None)?;
        while let Some(event) = driver.poll_event() {
            match event {
                Event::Messages(batch) => {
                    for message in batch.iter() {
                        let reply = message.data.to_ascii_uppercase();
                        driver.transport().send(batch.lane(), message.tag, &[&reply])?;
                    }
                }
                Event::Peer { change: PeerChange::Closed, .. } => {
                    return Ok(driver.close(Duration::from_secs(5))?);
                }
                Event::Peer { change: PeerChange::Failed(why), .. } => return Err(why),
                _ => {}
            }
        }
    }
}

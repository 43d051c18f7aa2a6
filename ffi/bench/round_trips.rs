//! `round_trips CARRIER spin|block COUNT`: the loop of round_trips.c, on the Rust API.

use sctp_btl_epoll::{Auth, Config, Driver, Event, Name, PeerId};
use std::error::Error;
use std::time::{Duration, Instant};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// One turn. Gives the number in the last message, or else 0.
fn poll(driver: &mut Driver, wait: Option<Duration>) -> Result<u64> {
    let mut number = 0;
    driver.turn(wait)?;
    while let Some(event) = driver.poll_event() {
        if let Event::Messages(batch) = event {
            for message in batch.iter() {
                number = u64::from_ne_bytes(message.data.try_into()?);
            }
        }
    }
    Ok(number)
}

fn pass(from: &mut Driver, peer: PeerId, to: &mut Driver, number: u64, block: bool) -> Result<()> {
    from.transport().send(peer.lane(0), 0, &[&number.to_ne_bytes()])?;
    loop {
        poll(from, Some(Duration::ZERO))?;
        if poll(to, (!block).then_some(Duration::ZERO))? == number {
            return Ok(());
        }
    }
}

fn main() -> Result<()> {
    let [_, carrier, mode, count] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: round_trips CARRIER spin|block COUNT".into());
    };
    let (mut config, loopback) = (Config::default(), ["127.0.0.1:0".parse()?]);
    config.set("carrier", carrier)?;
    let bind =
        |rank| Driver::bind_to(config.clone(), Name::new(1, rank), Auth::key("k"), &loopback);
    let (mut a, mut b) = (bind(0)?, bind(1)?);
    let (to_b, to_a) = (a.transport().add_peer(b.card())?, b.transport().add_peer(a.card())?);
    let mut run = |count: u64, block| {
        (1..=count).try_for_each(|number| {
            pass(&mut a, to_b, &mut b, number, block)?;
            pass(&mut b, to_a, &mut a, number, block)
        })
    };
    run(100, false)?;
    let (count, started) = (count.parse()?, Instant::now());
    run(count, mode == "block")?;
    println!("{}", started.elapsed().as_nanos() / u128::from(count));
    Ok(())
}

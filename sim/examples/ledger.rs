//! Tests a small protocol of your own: a client pays into a ledger exactly once for each request,
//! although connections reset, the network splits and the ledger's process restarts.
//!
//! The transport never repeats a message, but after a restart an outcome may be unknown. So the
//! client asks again until it has a receipt, and the ledger skips what it has already booked. Run
//! with `--naive` to leave that check out, and see the simulator find a seed that pays twice.

use sctp_btl_sim::proto::{Config, Event, PeerId};
use sctp_btl_sim::{NodeId, Sim, Wake};
use std::error::Error;
use std::time::Duration;

const PAYMENTS: u8 = 20;
const PAY: u8 = 1;
const RECEIPT: u8 = 2;
const RETRY: Duration = Duration::from_millis(500);

/// The ledger's disk, which outlives its process.
#[derive(Default)]
struct Books {
    booked: Vec<u8>,
}

struct Client {
    node: NodeId,
    ledger: PeerId,
    receipts: u8,
}

impl Client {
    /// A send that is refused or fails needs no handling: the timer asks again.
    fn ask(&self, sim: &mut Sim) {
        if self.receipts < PAYMENTS {
            let _ = sim.transport(self.node).send(self.ledger.lane(0), PAY, &[&[self.receipts]]);
            sim.set_timer(self.node, RETRY, self.receipts.into());
        }
    }
}

fn play(seed: u64, naive: bool) -> Result<Books, Box<dyn Error>> {
    let mut sim = Sim::new(seed);
    let (node, ledger) = (sim.add_node(Config::default())?, sim.add_node(Config::default())?);
    sim.introduce(ledger, node)?;
    let mut client = Client { node, ledger: sim.introduce(node, ledger)?, receipts: 0 };
    let mut books = Books::default();
    client.ask(&mut sim);

    for round in 0..6 {
        let micros = if round == 5 { 600_000_000 } else { 100 + seed % 97 * 30 };
        let end = sim.now() + Duration::from_micros(micros);
        while let Some((node, wake)) = sim.step(end) {
            match wake {
                Wake::Timer(payment) if payment == client.receipts.into() => client.ask(&mut sim),
                Wake::Event(Event::Messages(batch)) => {
                    for message in batch.iter() {
                        let payment = message.data[0];
                        if message.tag == PAY {
                            if naive || !books.booked.contains(&payment) {
                                books.booked.push(payment);
                            }
                            let _ = sim.transport(node).send(batch.lane(), RECEIPT, &[&[payment]]);
                        } else if payment == client.receipts {
                            client.receipts += 1;
                            client.ask(&mut sim);
                        }
                    }
                }
                _ => {}
            }
        }
        match round {
            1 => sim.reset(node, ledger),
            2 => sim.partition_oneway(ledger, node),
            3 => {
                sim.restart(ledger);
                sim.introduce(ledger, node)?;
            }
            _ => sim.heal(),
        }
    }
    Ok(books)
}

fn check(naive: bool) -> Result<(), Box<dyn Error>> {
    for seed in 0..200 {
        let Books { booked } = play(seed, naive)?;
        if !booked.iter().copied().eq(0..PAYMENTS) {
            return Err(format!("seed {seed} booked {booked:?}").into());
        }
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    check(std::env::args().any(|argument| argument == "--naive"))?;
    println!("200 seeds: each payment was booked once");
    Ok(())
}

#[test]
fn each_payment_is_booked_once() {
    check(false).unwrap();
}

#[test]
fn the_naive_ledger_is_caught() {
    assert!(check(true).unwrap_err().to_string().contains("booked"));
}

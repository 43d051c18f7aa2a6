//! What an 8-byte message costs in the core, with memory for a carrier.
//!
//! `proto-alone BATCH MESSAGES` sends BATCH messages between flushes. Each end is charged for all
//! of its calls, acknowledgements and the copy to or from the carrier included.

use anyhow::{Context, Result, bail, ensure};
use sctp_btl_proto::io::{Action, ConnId, Input, Link, LinkInfo, Origin};
use sctp_btl_proto::{Auth, Carrier, Config, Event, Host, Interface, Name, Time, Transport};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use std::alloc::System;
use std::hint::black_box;
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const NOW: Time = Time::ZERO;

struct End {
    transport: Transport,
    conn: ConnId,
    received: u64,
    completed: u64,
    spent: Duration,
}

impl End {
    fn new(transport: Transport, conn: ConnId) -> End {
        End { transport, conn, received: 0, completed: 0, spent: Duration::ZERO }
    }

    fn write(&mut self, wire: &mut Vec<u8>) {
        while let Some(offer) = self.transport.poll_transmit() {
            offer.slices().for_each(|slice| wire.extend_from_slice(slice));
            let size = offer.size();
            offer.sent(size);
        }
    }

    fn read(&mut self, wire: &mut Vec<u8>) -> Result<()> {
        let mut rest = &wire[..];
        while !rest.is_empty() {
            let mut buffer = self.transport.recv_buf(Link::Own(self.conn).socket())?;
            let mut filled = 0;
            for slice in buffer.slices() {
                filled += std::io::Read::read(&mut rest, slice)?;
            }
            buffer.filled(NOW, Origin::stream(self.conn), filled);
        }
        wire.clear();
        while let Some(event) = self.transport.poll_event() {
            match event {
                Event::Messages(batch) => {
                    self.received += batch.iter().map(black_box).count() as u64
                }
                Event::Sent { range, result, .. } => {
                    result?;
                    self.completed = range.end;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn transport(rank: u8) -> Result<Transport> {
    let loopback = Interface::new("lo", Ipv4Addr::LOCALHOST.into(), 8);
    let mut host = Host::new(Name::new(1, rank.into()), 7000 + u16::from(rank), vec![loopback]);
    host.id = 1;
    Ok(Transport::new(Config::default(), host, Auth::key("proto-alone"), [rank; 32])?)
}

fn main() -> Result<()> {
    let arguments: Vec<u64> =
        std::env::args().skip(1).map(|a| a.parse()).collect::<Result<_, _>>()?;
    let [batch @ (1..), messages @ (1..)] = arguments[..] else {
        bail!("usage: proto-alone BATCH MESSAGES")
    };
    let (mut first, mut second) = (transport(0)?, transport(1)?);
    let peer = first.add_peer(second.card())?;
    second.add_peer(first.card())?;
    first.connect(peer)?;
    let Action::Dial { conn, .. } = first.poll_action(NOW).context("no dial")? else {
        bail!("the first action is not a dial")
    };
    // As a driver on loopback would say, so that it is not sealed.
    let mut loopback = LinkInfo::new(Carrier::Tcp);
    loopback.remote = Some((Ipv4Addr::LOCALHOST, 7000).into());
    first.handle(NOW, Input::Up(Link::Own(conn), loopback))?;
    let accepted = second.accept(NOW, loopback);
    let (mut sender, mut receiver) = (End::new(first, conn), End::new(second, accepted));

    let (mut forth, mut back) = (Vec::new(), Vec::new());
    let mut run = |sender: &mut End, receiver: &mut End, rounds: u64| -> Result<()> {
        let mut clock = Instant::now();
        let mut lap = || {
            let before = std::mem::replace(&mut clock, Instant::now());
            clock - before
        };
        for _ in 0..rounds {
            sender.read(&mut back)?;
            for _ in 0..batch {
                sender.transport.send(peer.lane(0), 1, &[black_box(&[7; 8])])?;
            }
            sender.write(&mut forth);
            sender.spent += lap();
            receiver.read(&mut forth)?;
            receiver.transport.handle(NOW, Input::Idle)?;
            receiver.write(&mut back);
            receiver.spent += lap();
        }
        sender.read(&mut back)
    };

    let rounds = messages.div_ceil(batch);
    let warm_up = rounds / 4 + 8;
    run(&mut sender, &mut receiver, warm_up)?;
    (sender.spent, receiver.spent) = (Duration::ZERO, Duration::ZERO);
    let region = Region::new(ALLOCATOR);
    run(&mut sender, &mut receiver, rounds)?;
    let heap = region.change();

    let sent = (warm_up + rounds) * batch;
    ensure!(receiver.received == sent, "{} of {sent} messages arrived", receiver.received);
    ensure!(sender.completed == sent, "{} of {sent} sends completed", sender.completed);
    let each = |end: &End| end.spent.as_nanos() as f64 / (rounds * batch) as f64;
    let report = serde_json::json!({
        "sender_ns": each(&sender),
        "receiver_ns": each(&receiver),
        "allocations": heap.allocations + heap.reallocations,
    });
    println!("{report}");
    Ok(())
}

//! A stream of messages over loopback, through TLS 1.3 or QUIC, reported as `sctp-btl bench
//! bandwidth --json` reports its own.
//!
//! The sender and the receiver are a thread each, on processors 1 and 0. After a warm-up of a
//! quarter of the messages, the clock runs until the receiver says that it has them all.

mod credentials;
mod quic;
mod tls;

use anyhow::Result;
use clap::{Parser, ValueEnum, value_parser};
use credentials::{Credentials, Library};
use nix::sched::{CpuSet, sched_setaffinity};
use nix::time::ClockId;
use nix::unistd::Pid;
use quic::LARGEST_DATAGRAM;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};
use std::{process, thread};

/// With glibc's allocator, rustls's buffer for each record keeps growing and trimming the heap.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const LOOPBACK: &str = "127.0.0.1:0";

#[derive(Clone, Copy, ValueEnum)]
enum Contestant {
    Rustls,
    Quinn,
}

#[derive(Parser)]
struct Args {
    contestant: Contestant,
    /// Whose AES-GCM to use; the faster depends on the processor.
    #[arg(long, value_enum, default_value = "aws-lc")]
    library: Library,
    /// The bytes in a message.
    #[arg(long, default_value = "1048576")]
    size: NonZeroUsize,
    /// The messages that are timed.
    #[arg(long, default_value = "1000")]
    iters: NonZeroUsize,
    /// quinn's UDP payload. Its own default is at most 1452, which is slower on loopback.
    #[arg(long, default_value_t = LARGEST_DATAGRAM)]
    #[arg(value_parser = value_parser!(u16).range(1200..=LARGEST_DATAGRAM.into()))]
    datagram: u16,
}

trait Sender {
    /// Returns once the receiver has said that it has all `count` messages.
    fn send(&mut self, count: usize) -> Result<()>;
}

trait Receiver {
    /// Takes `count` messages, and says so with one byte.
    fn receive(&mut self, count: usize) -> Result<()>;
    /// Sees that the last of those bytes gets out.
    fn linger(&mut self) {}
}

fn main() -> Result<()> {
    let args = Args::parse();
    let (size, iters) = (args.size.get(), args.iters.get());
    let credentials = Credentials::new(args.library)?;
    let (carrier, driver, (elapsed, processor_time)) = match args.contestant {
        Contestant::Rustls => ("tcp", "rustls", time(tls::pair(credentials, size)?, iters)?),
        Contestant::Quinn => {
            ("udp", "quinn", time(quic::pair(credentials, size, args.datagram)?, iters)?)
        }
    };
    let msgs_per_s = iters as f64 / elapsed.as_secs_f64();
    let report = serde_json::json!({
        "bench": "bandwidth",
        "carrier": carrier,
        "driver": driver,
        "size": size,
        "iters": iters,
        "seconds": elapsed.as_secs_f64(),
        "cpu_seconds": processor_time.as_secs_f64(),
        "msgs_per_s": msgs_per_s,
        "bytes_per_s": msgs_per_s * size as f64,
    });
    println!("{report}");
    Ok(())
}

/// The time on the clock, and that of both processors.
fn time(
    (mut sender, mut receiver): (impl Sender, impl Receiver + Send + 'static),
    iters: usize,
) -> Result<(Duration, Duration)> {
    let warm_up = iters / 4 + 1;
    thread::spawn(move || {
        let received =
            pin(0).and_then(|()| receiver.receive(warm_up)).and_then(|()| receiver.receive(iters));
        if let Err(error) = received {
            eprintln!("Error in the receiver: {error:?}");
            process::exit(1);
        }
        receiver.linger();
    });
    pin(1)?;
    sender.send(warm_up)?;
    let (processor_start, start) = (processor_time()?, Instant::now());
    sender.send(iters)?;
    Ok((start.elapsed(), processor_time()? - processor_start))
}

fn pin(processor: usize) -> Result<()> {
    let mut set = CpuSet::new();
    set.set(processor)?;
    Ok(sched_setaffinity(Pid::from_raw(0), &set)?)
}

fn processor_time() -> Result<Duration> {
    Ok(ClockId::CLOCK_PROCESS_CPUTIME_ID.now()?.into())
}

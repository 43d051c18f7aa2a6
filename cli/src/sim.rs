//! `sim`: the seeded run of the simulator, over a range of seeds.

use crate::exit;
use crate::options::Common;
use crate::progress::Progress;
use anyhow::ensure;
use serde::Serialize;
use std::fmt;
use std::io::{self, Write};
use std::time::Instant;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The first seed. A seed picks the hosts, parameters, workload and faults
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// How many seeds to run
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    runs: u64,
    /// Print every event, fault and system call to standard error
    #[arg(long)]
    trace: bool,
}

#[derive(Default, Serialize)]
struct Summary {
    runs: u64,
    failures: u64,
    /// In hexadecimal, since JSON readers round large numbers.
    digest: String,
    messages: u64,
    transfers: u64,
    seconds: f64,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Summary { runs, failures, digest, messages, transfers, seconds } = self;
        write!(f, "{runs} runs, {failures} failures, digest {digest}: ")?;
        write!(f, "{messages} messages and {transfers} transfers in {seconds:.1} s")
    }
}

pub(crate) fn run(common: &Common, args: &Args) -> anyhow::Result<()> {
    let last = args.seed.checked_add(args.runs - 1);
    let last = last.ok_or_else(|| exit::usage("--seed and --runs go past the last 64-bit seed"))?;
    if !args.trace {
        // The simulated transports would warn of every fault that the simulator deals them.
        log::set_max_level(log::LevelFilter::Off);
    }
    let mut progress = Progress::new("runs", Some(args.runs));
    let (mut summary, mut digest, start) = (Summary::default(), 0u64, Instant::now());
    for seed in args.seed..=last {
        let outcome = match args.trace {
            true => sctp_btl_sim::run_traced(seed, |line| tell(line)),
            false => sctp_btl_sim::run(seed),
        };
        match outcome {
            Ok(report) => {
                digest = digest.rotate_left(1).wrapping_add(report.digest);
                summary.messages += report.messages;
                summary.transfers += report.transfers;
            }
            Err(violation) => {
                summary.failures += 1;
                progress.clear();
                tell(format_args!("{violation}\n  replay: sctp-btl sim --seed {seed} --trace"));
            }
        }
        summary.runs += 1;
        progress.set(summary.runs);
    }
    progress.clear();
    summary.digest = format!("{digest:016x}");
    summary.seconds = start.elapsed().as_secs_f64();
    common.print(&summary)?;
    ensure!(summary.failures == 0, "{} of {} runs failed", summary.failures, summary.runs);
    Ok(())
}

/// Standard error is often cut short by `head`, which must not look like a failed run.
fn tell(line: impl fmt::Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

//! `exchange`: every process sends to, puts to and gets from every other, and checks each byte.

mod memory;
mod pair;
mod plan;
mod rank;
mod tally;

use crate::options::{self, Common};
use crate::progress::Progress;
use crate::{job, local};
use anyhow::{Result, ensure};
use plan::Plan;
use sctp_btl_driver::{Readiness, survey};
use std::path::{Path, PathBuf};
use std::time::Duration;
use tally::{Summary, Tally};

const GOODBYE_AFTER_FAILURE: Duration = Duration::from_millis(500);

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// How many local processes to start
    #[arg(long, value_name = "N", default_value = "4", conflicts_with = "peers")]
    #[arg(value_parser = clap::value_parser!(u32).range(2..=1024))]
    procs: u32,
    /// How many messages each process sends to each other one
    #[arg(long, value_name = "M", default_value = "1000")]
    messages: u64,
    /// The size of every message, such as 200000 or 64k [default: mixed sizes]
    #[arg(long, value_name = "S", value_parser = options::size)]
    size: Option<u64>,
    /// Be one process of a job across hosts, whose `RANK ADDR` lines are in this file
    #[arg(long, value_name = "FILE", requires = "rank")]
    peers: Option<PathBuf>,
    /// This process's rank in the peers file
    #[arg(long, value_name = "R", requires = "peers")]
    rank: Option<u32>,
}

pub(crate) fn run(common: &Common, args: &Args) -> Result<()> {
    match (args.peers.as_deref().zip(args.rank), common.child) {
        (Some((path, rank)), _) => with_driver!(common, across_hosts(common, args, path, rank)),
        (None, Some(rank)) => with_driver!(common, child(common, args, rank)),
        (None, None) => parent(common, args),
    }
}

fn parent(common: &Common, args: &Args) -> Result<()> {
    Plan::new(args, common.config())?;
    survey(common.config()).map_err(job::bind_error)?;
    let pairs = u64::from(args.procs) * u64::from(args.procs - 1);
    let mut progress = Progress::new("messages", Some(pairs.saturating_mul(args.messages)));
    let mut tallies = vec![Tally::default(); args.procs as usize];
    let outcome = local::run(common, args.procs, |rank, tally| {
        tallies[rank as usize] = tally;
        progress.set(tallies.iter().map(|tally| tally.messages).sum());
        Ok(())
    });
    progress.clear();
    conclude(common, tallies.len(), tallies.into_iter().sum(), outcome)
}

fn child<R: Readiness>(common: &Common, args: &Args, rank: u32) -> Result<()> {
    let plan = Plan::new(args, common.config())?;
    let mut driver = job::bind::<R>(common, rank)?;
    let cards = local::all_gather(&driver.card().to_string())?;
    let cards: Vec<_> = cards.iter().map(|card| card.parse()).collect::<Result<_, _>>()?;
    let mut tally = Tally::default();
    let outcome = match rank::run(&mut driver, &cards, plan, &mut tally, local::report) {
        Ok(()) => rank::close(driver, &mut tally),
        Err(error) => {
            local::hold_until_exit(driver);
            Err(error)
        }
    };
    local::report(&tally)?;
    outcome
}

fn across_hosts<R: Readiness>(common: &Common, args: &Args, path: &Path, rank: u32) -> Result<()> {
    let cards = job::read_cards(path, rank)?;
    let plan = Plan::new(args, common.config())?;
    let mut driver = job::bind_card::<R>(common, &cards[rank as usize])?;
    let total = args.messages.saturating_mul(cards.len() as u64 - 1);
    let mut progress = Progress::new("messages", Some(total));
    let mut tally = Tally::default();
    let outcome = rank::run(&mut driver, &cards, plan, &mut tally, |tally| {
        progress.set(tally.messages);
        Ok(())
    });
    progress.clear();
    let outcome = match outcome {
        Ok(()) => rank::close(driver, &mut tally),
        // The goodbye spares the others a wait for peer_timeout.
        failed => failed.and(driver.close(GOODBYE_AFTER_FAILURE).map_err(Into::into)),
    };
    conclude(common, cards.len(), tally, outcome)
}

/// Prints what was done, also after a failure, unless no connection was ever made.
fn conclude(common: &Common, procs: usize, mut tally: Tally, outcome: Result<()>) -> Result<()> {
    let errors = tally.errors;
    tally.errors += u64::from(outcome.is_err());
    if tally.sctp_links + tally.tcp_links > 0 {
        common.print(&Summary::new(common.driver, common.config().if_11(), procs, tally))?;
    }
    outcome?;
    ensure!(errors == 0, "{errors} checks failed");
    Ok(())
}

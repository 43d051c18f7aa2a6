//! The transport's own test: a whole job from one seed, watched by checkers.

mod check;
mod job;
mod mishaps;
mod payload;
mod plan;
mod workload;

use crate::{Sim, Stats};
use check::Finding;
use job::Job;
use std::panic::{AssertUnwindSafe, catch_unwind};
use thiserror::Error;

/// What a run that passed did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// A hash of every event. A seed has one digest for each version of this crate and the core.
    pub digest: u64,
    /// Messages that arrived.
    pub messages: u64,
    /// Puts, gets and atomics that ended.
    pub transfers: u64,
    /// Operations that failed, each for a reason that a fault justified.
    pub failures: u64,
    /// What the network did.
    pub stats: Stats,
}

/// A guarantee that the transport broke.
#[derive(Clone, Debug, PartialEq, Eq, Error)]
#[error("seed {seed}: {checker}: {detail}")]
#[non_exhaustive]
pub struct Violation {
    /// The seed that shows it.
    pub seed: u64,
    /// Which checker objected, or `panic`.
    pub checker: &'static str,
    /// What it saw.
    pub detail: String,
}

/// Runs the job that `seed` picks: topology, carrier, wire, parameters, workload and faults. Then
/// it heals everything and demands that every operation ends and that every node closes.
///
/// ```
/// assert_eq!(sctp_btl_sim::run(1)?, sctp_btl_sim::run(1)?);
/// # Ok::<(), sctp_btl_sim::Violation>(())
/// ```
pub fn run(seed: u64) -> Result<Report, Violation> {
    run_in(Sim::new(seed), seed)
}

/// The same as [`run`], with a [trace](Sim::trace).
pub fn run_traced(
    seed: u64,
    tracer: impl FnMut(&str) + Send + 'static,
) -> Result<Report, Violation> {
    let mut sim = Sim::new(seed);
    sim.trace(tracer);
    run_in(sim, seed)
}

fn run_in(sim: Sim, seed: u64) -> Result<Report, Violation> {
    let outcome = catch_unwind(AssertUnwindSafe(|| Job::new(sim, seed).run()));
    let outcome = outcome.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied());
        Err(Finding { checker: "panic", detail: text.unwrap_or_default().into() })
    });
    outcome.map_err(|Finding { checker, detail }| Violation { seed, checker, detail })
}

//! The transport's own test: a whole job from one seed, watched by checkers.

mod calls;
mod check;
mod events;
mod job;
mod mishaps;
mod payload;
mod plan;
mod report;
mod seeded;
mod workload;
mod world;

pub use report::{Report, Violation};
pub use seeded::{run, run_traced, run_weighed};

//! A rig for tests across processes. A test makes [`Host`]s, starts a [`Node`] on each, which is
//! a process that runs a real driver, and tells it what to do while it breaks the network.

pub mod control;
mod crowd;
mod handle;
pub mod measure;
mod network;
pub mod node;
pub mod pattern;
mod running;
pub mod seccomp;
mod setup;
pub mod sockets;
mod switched;

pub use crowd::Crowd;
pub use handle::{Node, introduce, program};
pub use network::{Host, Network};
pub use running::{Launch, Running, scratch};
pub use setup::{Lack, Setup, Style};
pub use switched::Switched;

use std::time::{Duration, Instant};

/// How long anything may take before it counts as hung. No test asserts on time otherwise.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Tries `attempt` until it gives a value, and panics if [`PATIENCE`] runs out first.
#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep((start.elapsed() / 8).clamp(millis(2), millis(100)));
    }
}

/// That many milliseconds.
pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

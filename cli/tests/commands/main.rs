//! The commands, run as a user runs them, on loopback.

mod exchange;
mod join;
mod options;
mod pipe;
mod probe;
mod process;
mod relay;

//! sctp-btl, a message transport for parallel jobs over SCTP, for async and threaded programs.
#![deny(unsafe_code)]

pub mod progress;
#[allow(unsafe_code)]
mod sys;

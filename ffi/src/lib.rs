//! The C library. `ffi/header` makes `sctp_btl.h` from [`abi`], and `docs/c-library.md` is the manual.

pub mod abi;
mod beacon;
mod completions;
mod endpoint;
mod error;
mod logger;
mod mailbox;
mod pointers;
mod registry;
mod setup;
mod tokens;

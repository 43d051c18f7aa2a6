//! The sans-IO core of sctp-btl.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;
#[cfg(any(test, feature = "arbitrary"))]
extern crate std;

mod time;

pub use time::Time;

//! The sans-IO core of sctp-btl.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;
#[cfg(any(test, feature = "arbitrary"))]
extern crate std;

mod config;
mod time;

pub use config::{
    CarrierChoice, Config, ConfigError, InterfaceFilter, Parameter, Wire, parse_size,
};
pub use time::Time;

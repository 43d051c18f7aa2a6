//! A peer: the state machine that owns all connections to one process.

pub(crate) mod contact;
pub(crate) mod dialler;
mod joiner;
pub(crate) mod life;
pub(crate) mod machine;
mod matching;
pub(crate) mod outage;
mod paths;
pub(crate) mod rail;
pub(crate) mod roster;
pub(crate) mod scope;
mod stall;
pub(crate) mod state;
pub(crate) mod submit;

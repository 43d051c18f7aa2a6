//! A peer: the state machine that owns all connections to one process.

pub(crate) mod contact;
pub(crate) mod delivery;
pub(crate) mod dialler;
mod dials;
mod founding;
mod joiner;
pub(crate) mod life;
pub(crate) mod machine;
mod matching;
pub(crate) mod outage;
pub(crate) mod paths;
pub(crate) mod rail;
mod report;
pub(crate) mod roster;
pub(crate) mod scope;
mod stall;
pub(crate) mod state;
pub(crate) mod submit;

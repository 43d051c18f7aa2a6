//! What two processes share across connections: their lanes, counts and requests.

pub(crate) mod classic;
pub(crate) mod context;
pub(crate) mod lanes;
pub(crate) mod origin;
pub(crate) mod receive;
pub(crate) mod send;
pub(crate) mod state;
mod target;

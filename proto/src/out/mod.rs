//! What the parts want of the driver, and of time. It is their only way up.

pub(crate) mod acks;
pub(crate) mod links;
pub(crate) mod requests;
pub(crate) mod timers;

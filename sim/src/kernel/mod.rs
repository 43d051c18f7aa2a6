//! The kernels of all nodes, modelled on Linux's SCTP and TCP.

mod dial;
pub(crate) mod end;
mod flow;
mod outbox;
pub(crate) mod sockets;
mod stack;
pub(crate) mod system;

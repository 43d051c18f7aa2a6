//! One TCP connection or SCTP association. Everything here is lost with it; what must survive
//! belongs to the session.

pub(crate) mod classic;
pub(crate) mod flight;
#[cfg(test)]
mod flight_model;
pub(crate) mod frames;
pub(crate) mod gauge;
pub(crate) mod greeting;
pub(crate) mod handshake;
pub(crate) mod intake;
pub(crate) mod leases;
pub(crate) mod native;
pub(crate) mod outlet;
pub(crate) mod path;
pub(crate) mod plan;
pub(crate) mod rooms;
#[cfg(test)]
mod rooms_model;
pub(crate) mod share;
pub(crate) mod socket;
pub(crate) mod terms;
pub(crate) mod watch;
pub(crate) mod watchdog;

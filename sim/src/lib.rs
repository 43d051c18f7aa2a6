//! A deterministic network for [`Transport`](proto::Transport)s: no sockets, no threads and a
//! virtual clock, so that a seed replays a run exactly.
//!
//! You own the loop. Add nodes, call their transports, break things, and take what happens next
//! from [`Sim::step`].
//!
//! ```
//! use sctp_btl_sim::proto::{Config, Event};
//! use sctp_btl_sim::{Sim, Wake};
//! use std::time::Duration;
//!
//! let mut sim = Sim::new(7);
//! let a = sim.add_node(Config::default())?;
//! let b = sim.add_node(Config::default())?;
//! let peer = sim.introduce(a, b)?;
//! sim.introduce(b, a)?;
//!
//! sim.partition(a, b);
//! sim.set_timer(a, Duration::from_secs(10), 0);
//! sim.transport(a).send(peer.lane(0), 1, &[b"hello"])?;
//!
//! let mut received = Vec::new();
//! let end = sim.now() + Duration::from_secs(60);
//! while let Some((_node, wake)) = sim.step(end) {
//!     match wake {
//!         Wake::Timer(_) => sim.heal(),
//!         Wake::Event(Event::Messages(batch)) => {
//!             received.extend(batch.iter().map(|message| message.data.to_vec()));
//!         }
//!         _ => {}
//!     }
//! }
//! assert_eq!(received, [b"hello"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`run`] is the transport's own test: a whole job, with faults and checkers, from one seed.
#![forbid(unsafe_code)]

mod agenda;
mod dice;
mod driver;
mod ids;
mod journal;
mod kernel;
mod links;
mod network;
mod node;
mod routes;
mod run;
mod sim;
mod stats;
mod weather;

pub use ids::NodeId;
pub use run::{Report, Violation, run, run_traced, run_weighed};
pub use sctp_btl_proto as proto;
pub use sim::{Sim, Wake};
pub use stats::Stats;
pub use weather::Weather;

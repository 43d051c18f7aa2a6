//! The sans-IO core of sctp-btl, a message transport that joins the processes of a parallel job.
//!
//! A [`Transport`] makes every decision and no system call. It has no clock, thread or descriptor,
//! and the same inputs and seed give the same outputs. Most programs reach it through the
//! `sctp-btl-epoll` or `sctp-btl-poll` crate; `sctp-btl-sim` runs it on a simulated network, and
//! [`io`] is for writing a driver of your own. The `arbitrary` feature adds generators for its
//! inputs.
//!
//! ```
//! use sctp_btl_proto::io::Action;
//! use sctp_btl_proto::{Auth, Card, Config, Host, Interface, Name, Time, Transport};
//!
//! let host = Host::new(Name::new(1, 0), 5000, [Interface::new("eth0", "10.0.0.1".parse()?, 24)]);
//! let mut transport = Transport::new(Config::default(), host, Auth::key("secret"), [7; 32])?;
//! let peer = transport.add_peer(&Card::new(Name::new(1, 1), ["10.0.0.2:5000".parse()?]))?;
//!
//! transport.send(peer.lane(0), 9, &[b"hello"])?;
//! assert!(matches!(transport.poll_action(Time::ZERO), Some(Action::Dial { .. })));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;
#[cfg(any(test, feature = "arbitrary"))]
extern crate std;

mod auth;
mod config;
mod connection;
mod endpoint;
mod error;
mod event;
mod host;
mod ids;
pub mod io;
mod lane;
mod operations;
mod peers;
mod pool;
mod reassembly;
mod regions;
mod session;
mod time;
mod transport;
mod wire;

pub use auth::Auth;
pub use bytes::Bytes;
pub use config::{
    CarrierChoice, Config, ConfigError, InterfaceFilter, Parameter, Wire, parse_size,
};
pub use error::{Attempt, Cause, Failure, Fault, OpError, PeerError, Refusal, SendError, Stale};
pub use event::{Counters, Event, Path, PeerChange, PeerState, PeerStatus, Usage};
pub use host::{Host, Interface};
pub use ids::{Lane, OpId, PeerId, RegionId};
pub use lane::{Batch, Message};
pub use pool::Buffer;
pub use regions::{Memory, Remote, Rights, Span};
pub use time::Time;
pub use transport::Transport;
pub use wire::{ByteOrder, Card, CardError, Carrier, Name};

use wire::Header;

/// Pieces of the transport that work alone, to fuzz or reuse.
pub mod parts {
    pub use crate::endpoint::{EndpointMachine, Signal, Step, Verdict};
    pub use crate::peers::{AssocTable, ProcTable};
    pub use crate::reassembly::{Framing, Piece, Reassembler};
    pub use crate::wire::Header;
}

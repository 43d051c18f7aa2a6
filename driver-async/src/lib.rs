//! sctp-btl, a message transport for parallel jobs over SCTP, for async and threaded programs.
//!
//! A [`Node`] is one process of a job, and a [`Peer`] is any process as that node sees it. They
//! work under tokio, under any other executor, through [blocking calls](Node::block_on), and on the
//! simulator (the `sim` feature). A node talks only to other nodes, not to bare drivers.
//!
//! ```
#![doc = include_str!("../examples/hello_async.rs")]
//! ```
#![deny(unsafe_code)]

mod error;
mod incoming;
pub mod join;
mod members;
mod node;
mod peer;
mod platform;
mod pledge;
pub mod progress;
mod real;
mod receipt;
mod region;
#[cfg(feature = "sim")]
pub mod sim;
mod state;
mod stream;
#[allow(unsafe_code)]
mod sys;
mod task;
mod time;

pub use error::Error;
pub use incoming::{Call, Incoming, Message};
pub use members::Members;
pub use node::Node;
pub use peer::Peer;
pub use receipt::Receipt;
pub use region::Region;
pub use sctp_btl_driver::{BindError, settings};
pub use sctp_btl_proto as proto;
pub use sctp_btl_proto::{Auth, Bytes, Card, Config, Memory, Name, Remote, Rights, Span, Time};
pub use state::membership::Change;
pub use stream::Stream;
pub use task::Task;

/// Compiles the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../docs/embedding.md")]
#[doc = include_str!("../../docs/async.md")]
mod manual {}

//! Why an operation of the handle failed.

use sctp_btl_proto::{Cause, Failure, Name, OpError, PeerError, SendError};
use std::io::{self, ErrorKind};
use std::sync::Arc;

/// Why an operation failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No card of that name was added, and no such process is connected.
    #[error("{0} is not a peer")]
    UnknownPeer(Name),
    /// The card cannot be used.
    #[error(transparent)]
    Card(#[from] PeerError),
    /// The operation was not taken, and had no effect.
    #[error(transparent)]
    NotTaken(SendError),
    /// A put, get or atomic failed.
    #[error(transparent)]
    Operation(#[from] OpError),
    /// The peer's life ended, by its restart, close or removal. It may have acted first.
    #[error("peer {0}: {1}")]
    Ended(Name, Cause),
    /// The peer was given up, which ended its life. It may have acted first.
    #[error(transparent)]
    Failed(Arc<Failure>),
    /// The peer dropped the call without a reply.
    #[error("the peer dropped the call without a reply")]
    Unanswered,
    /// The peer dropped its end of the call or stream.
    #[error("the peer dropped its end")]
    Cancelled,
    /// The message, request or reply is over the receiver's limit.
    #[error("{size} bytes are over the receiver's limit of {limit} (btl_sctp_max_message_size)")]
    #[non_exhaustive]
    TooLarge {
        /// Its length.
        size: u64,
        /// The most that the receiver takes.
        limit: u64,
    },
    /// The limit of [`Node::timeout`](crate::Node::timeout) passed.
    #[error("the time limit passed")]
    TimedOut,
    /// This node is closing or closed.
    #[error("the node is closed")]
    Closed,
}

impl From<SendError> for Error {
    fn from(error: SendError) -> Error {
        match error {
            SendError::Closed => Error::Closed,
            _ => Error::NotTaken(error),
        }
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> io::Error {
        let kind = match error {
            Error::Cancelled => ErrorKind::BrokenPipe,
            Error::Ended(..) | Error::Failed(_) => ErrorKind::ConnectionReset,
            Error::TimedOut => ErrorKind::TimedOut,
            Error::Closed => ErrorKind::NotConnected,
            _ => ErrorKind::Other,
        };
        io::Error::new(kind, error)
    }
}

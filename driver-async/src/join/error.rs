//! Why a process could not join its job.

use sctp_btl_driver::BindError;
use sctp_btl_driver::settings::AddressError;
use sctp_btl_proto::{Failure, PeerError, SendError};
use std::io;

/// Why a process could not join its job.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JoinError {
    /// These ranks had not come within `peer_timeout`.
    #[error("{} did not join within btl_sctp_peer_timeout", list(.first, *.count))]
    #[non_exhaustive]
    Missing {
        /// The lowest of them, up to eight.
        first: Vec<u32>,
        /// How many they are.
        count: u32,
    },
    /// Two processes have this rank.
    #[error("rank {0} is doubled: two processes have it")]
    Doubled(u32),
    /// This process's rank is not below the number of ranks.
    #[error("there is no rank {rank} in a job of {ranks}")]
    #[non_exhaustive]
    NoSuchRank {
        /// Its rank.
        rank: u32,
        /// The number of ranks.
        ranks: u32,
    },
    /// Rank 0 was given another number of ranks.
    #[error("rank 0 expects {theirs} ranks, and this process {ours}")]
    #[non_exhaustive]
    OtherSize {
        /// What this process was given.
        ours: u32,
        /// What rank 0 was given.
        theirs: u32,
    },
    /// Rank 0 was not reached, or did not let this process in.
    #[error("cannot join rank 0: {0}")]
    Head(Box<Failure>),
    /// Rank 0 cannot listen on the job's address, perhaps because another rank 0 does.
    #[error("rank 0 is doubled, or another program has its address: {0}")]
    HeadAddress(BindError),
    /// The job's address is not rank 0's own.
    #[error("{0}")]
    OwnAddress(io::Error),
    /// The job's address is malformed or does not resolve.
    #[error(transparent)]
    Address(#[from] AddressError),
    /// This process cannot listen.
    #[error(transparent)]
    Bind(#[from] BindError),
    /// A rank's card cannot be used from here.
    #[error(transparent)]
    Card(#[from] PeerError),
    /// The transport has closed, or its parameters do not allow a message with every card.
    #[error("cannot send what joining needs: {0}")]
    Send(#[from] SendError),
    /// Waiting for the sockets failed.
    #[error("cannot poll the sockets: {0}")]
    Poll(#[from] io::Error),
}

fn list(first: &[u32], count: u32) -> String {
    let ranks: Vec<String> = first.iter().map(u32::to_string).collect();
    match (count, (count as usize).saturating_sub(first.len())) {
        (1, _) => format!("rank {}", ranks.concat()),
        (_, 0) => format!("ranks {}", ranks.join(", ")),
        (_, more) => format!("ranks {} and {more} more", ranks.join(", ")),
    }
}

//! What ties an operation to one life of a peer.

use crate::error::Error;
use event_listener::EventListener;
use sctp_btl_proto::{Name, PeerId};
use std::sync::{Arc, OnceLock};

/// This process's own place among its peers. The transport never gives out this id.
pub(crate) fn own_id() -> PeerId {
    PeerId::from_bits(u64::MAX)
}

/// One life of a peer, which can still say how it ended once its state is gone.
#[derive(Clone, Debug)]
pub(crate) struct Bond {
    pub(crate) id: PeerId,
    pub(crate) name: Name,
    end: Arc<OnceLock<End>>,
}

#[derive(Debug)]
pub(crate) struct End {
    pub(crate) error: Error,
    /// For each lane, the number below which messages were acknowledged.
    pub(crate) acknowledged: Vec<u64>,
}

impl Bond {
    pub(crate) fn new(id: PeerId, name: Name) -> Bond {
        Bond { id, name, end: Arc::default() }
    }

    pub(crate) fn is_own(&self) -> bool {
        self.id == own_id()
    }

    pub(crate) fn end(&self) -> Option<&End> {
        self.end.get()
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        self.end().map_or(Ok(()), |end| Err(end.error.clone()))
    }

    pub(crate) fn sever(&self, end: End) {
        self.end.get_or_init(|| end);
    }
}

/// Why an attempt did not succeed.
#[derive(Debug)]
pub(crate) enum Stall {
    /// It is worth another try after this.
    Until(EventListener),
    Failed(Error),
}

impl<E: Into<Error>> From<E> for Stall {
    fn from(error: E) -> Stall {
        Stall::Failed(error.into())
    }
}

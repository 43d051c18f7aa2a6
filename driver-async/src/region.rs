//! Memory that is open to puts, gets and atomics.

use crate::error::Error;
use crate::platform::Core;
use crate::state::transfers::{self, Client, Outcome};
use futures_channel::oneshot;
use sctp_btl_proto::{Memory, RegionId, Remote, Rights};
use std::any::Any;
use std::marker::PhantomData;

/// Registered memory. Dropping it voids its key.
#[derive(Debug)]
pub struct Region<M> {
    core: Core,
    id: RegionId,
    key: Remote,
    memory: PhantomData<fn() -> M>,
}

impl<M: Memory> Region<M> {
    pub(crate) fn new(core: Core, memory: M, rights: Rights) -> Region<M> {
        let (id, key) = core.with(|state, transport| {
            let (id, key) = transport.register(Box::new(memory), rights);
            state.own_regions.insert(key, id, rights);
            (id, key)
        });
        Region { core, id, key, memory: PhantomData }
    }

    /// What a peer needs in order to use the region.
    pub fn key(&self) -> Remote {
        self.key
    }

    /// Reads or writes the memory while no peer does. `access` must not use the node, and must not
    /// change the length.
    ///
    /// # Errors
    /// Only on the simulator, for a region of a process that has crashed.
    pub fn with<T>(&self, access: impl FnOnce(&mut M) -> T) -> Result<T, Error> {
        self.core.with(|_, transport| {
            let memory: &mut dyn Any = transport.region(self.id).or(Err(Error::Closed))?;
            Ok(access(memory.downcast_mut().expect("it was registered as this type")))
        })
    }

    /// Voids the key, and gives the memory back once nothing in flight uses it.
    ///
    /// # Errors
    /// As for [`with`](Self::with).
    pub async fn release(self) -> Result<M, Error> {
        let (caller, answer) = oneshot::channel();
        self.core.with(|state, transport| {
            let then = (Client::Caller(caller), Ok(Outcome::default()));
            state.transfers.release(transport, self.id, then);
        });
        answer.await.unwrap_or(Err(Error::Closed)).map(transfers::recover)
    }
}

impl<M> Drop for Region<M> {
    fn drop(&mut self) {
        self.core.with(|state, transport| {
            state.own_regions.remove(self.key);
            let _ = transport.deregister(self.id);
        });
    }
}

//! What peers send.

use crate::error::Error;
use crate::peer::Peer;
use crate::platform::{Core, answered};
use crate::pledge::Pledge;
use crate::state::bond::{Bond, Stall};
use crate::state::frame::{Frame, Key, Subject};
use crate::state::inbox::{Arrival, Item};
use crate::state::life::Sent;
use crate::stream::Stream;
use crate::time::race;
use bytes::Bytes;
use sctp_btl_proto::Name;

/// What [`Node::recv`](crate::Node::recv) gives.
#[derive(Debug)]
#[non_exhaustive]
pub enum Incoming {
    /// From [`Peer::send`].
    Message(Message),
    /// From [`Peer::call`].
    Call(Call),
    /// From [`Peer::open`].
    Stream(Stream),
}

impl Incoming {
    pub(crate) fn new(core: &Core, Arrival { bond, item, .. }: Arrival) -> Incoming {
        let from = bond.name;
        match item {
            Item::Message { lane, tag, data } => {
                Incoming::Message(Message { from, lane, tag, data })
            }
            Item::Call { key, data } => {
                Incoming::Call(Call { core: core.clone(), bond, key, data, is_over: false })
            }
            Item::Stream { index } => Incoming::Stream(Stream::new(core.clone(), from, index)),
        }
    }
}

/// A message. Those of one peer and lane come in order, if each send began after the last returned.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// Its sender.
    pub from: Name,
    /// Its lane.
    pub lane: u8,
    /// The sender's tag.
    pub tag: u8,
    /// Its bytes.
    pub data: Bytes,
}

/// A request that awaits its reply. Dropping it fails the call with [`Error::Unanswered`].
#[derive(Debug)]
pub struct Call {
    core: Core,
    bond: Bond,
    key: Key,
    data: Bytes,
    is_over: bool,
}

impl Call {
    /// The request.
    pub fn data(&self) -> &Bytes {
        &self.data
    }

    /// The caller, [pinned](Peer::pinned) to the life in which it called.
    pub fn caller(&self) -> Peer {
        Peer::bound(self.core.clone(), self.bond.clone())
    }

    /// Sends the reply. One of more than 1 MiB is waited for until the caller has fetched it.
    ///
    /// # Errors
    /// The caller has dropped the call, or its life has ended.
    pub async fn reply(mut self, data: impl Into<Bytes>) -> Result<(), Error> {
        let (data, key) = (data.into(), self.key);
        let sent = self.core.until(|state, transport| {
            let life = state.lives.bound(&self.bond)?;
            if !life.is_serving(key) {
                return Err(Error::Cancelled.into());
            }
            let sent = life.send(transport, None, (key, Subject::Reply), &data)?;
            life.stop_serving(key);
            Ok(sent)
        });
        let sent = sent.await?;
        self.is_over = true;
        if let Sent::Offered(fetched) = sent {
            let pledge = Pledge::new(&self.core, &self.bond, key);
            answered(fetched, &self.bond).await?;
            pledge.conclude(None);
        }
        Ok(())
    }

    /// Waits until the caller has dropped the call or its life has ended, so that work can stop.
    pub async fn cancelled(&self) {
        let waited = self.core.until(|state, _| {
            let life = state.lives.bound(&self.bond)?;
            if life.is_serving(self.key) { Err(Stall::Until(life.news.listen())) } else { Ok(()) }
        });
        let _ = waited.await;
    }

    /// Runs `work`, or drops it once the call is [cancelled](Self::cancelled).
    ///
    /// # Errors
    /// [`Error::Cancelled`].
    pub async fn unless_cancelled<F: IntoFuture>(&self, work: F) -> Result<F::Output, Error> {
        race(work.into_future(), self.cancelled()).await.ok_or(Error::Cancelled)
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if !self.is_over {
            self.core.with(|state, _| {
                if let Ok(life) = state.lives.bound(&self.bond)
                    && life.stop_serving(self.key)
                {
                    life.outlet.post(Frame::Unanswered(self.key));
                }
            });
        }
    }
}

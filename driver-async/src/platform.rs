//! The seam that real sockets and the simulator both fill.

use crate::error::Error;
use crate::state::State;
use crate::state::bond::{Bond, Stall};
use crate::state::life::Answer;
use sctp_btl_proto::{Time, Transport};
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

pub(crate) type BoxedTask = Pin<Box<dyn Future<Output = ()> + Send>>;

pub(crate) trait Platform: Send + Sync {
    /// Runs `work` once, under the lock, and sees to it that what it queued is sent.
    fn enter(&self, work: &mut dyn FnMut(&mut State, &mut Transport));

    fn now(&self) -> Time;

    fn spawn(self: Arc<Self>, task: BoxedTask);

    fn block_on(self: Arc<Self>, future: Pin<&mut dyn Future<Output = ()>>);
}

/// What each of a node's handles holds.
#[derive(Clone)]
pub(crate) struct Core(pub(crate) Arc<dyn Platform>);

impl Core {
    #[inline]
    pub(crate) fn with<T>(&self, work: impl FnOnce(&mut State, &mut Transport) -> T) -> T {
        let (mut work, mut result) = (Some(work), None);
        self.0.enter(&mut |state, transport| result = work.take().map(|it| it(state, transport)));
        result.expect("the platform runs the work")
    }

    /// Makes attempts until one does not stall.
    #[inline]
    pub(crate) async fn until<T>(
        &self,
        mut attempt: impl FnMut(&mut State, &mut Transport) -> Result<T, Stall>,
    ) -> Result<T, Error> {
        loop {
            match self.with(&mut attempt) {
                Ok(value) => return Ok(value),
                Err(Stall::Failed(error)) => return Err(error),
                Err(Stall::Until(change)) => change.await,
            }
        }
    }
}

/// An answer that never comes was lost with the life.
pub(crate) async fn answered<T>(answer: Answer<T>, bond: &Bond) -> Result<T, Error> {
    answer.await.unwrap_or_else(|_| Err(bond.check().err().unwrap_or(Error::Closed)))
}

impl fmt::Debug for Core {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Core").finish_non_exhaustive()
    }
}

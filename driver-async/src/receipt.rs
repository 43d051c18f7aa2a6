//! The acknowledgement of a message.

use crate::error::Error;
use crate::platform::Core;
use crate::state::bond::{Bond, Stall};

/// A message that was taken for sending. It is sent whether or not this is kept.
#[derive(Debug)]
pub struct Receipt {
    pub(crate) core: Core,
    pub(crate) bond: Bond,
    pub(crate) lane: u8,
    /// `None` if the peer has it already.
    pub(crate) number: Option<u64>,
}

impl Receipt {
    /// Waits until the peer's node has the message, which its application may not have read.
    ///
    /// # Errors
    /// The peer's life ended first. It may have the message all the same.
    pub async fn delivered(&self) -> Result<(), Error> {
        let Some(number) = self.number else { return Ok(()) };
        let has_it = |ends: &[u64]| ends.get(usize::from(self.lane)).is_some_and(|&it| number < it);
        let waited = self.core.until(|state, _| {
            if self.bond.end().is_some_and(|end| has_it(&end.acknowledged)) {
                return Ok(());
            }
            let life = state.lives.bound(&self.bond)?;
            if has_it(&life.acknowledged) { Ok(()) } else { Err(Stall::Until(life.news.listen())) }
        });
        waited.await
    }
}

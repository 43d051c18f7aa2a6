//! What makes dropping a future cancel it.

use crate::platform::Core;
use crate::state::bond::Bond;
use crate::state::frame::{Frame, Key};

/// A call or offer that the peer knows of. Dropping it tells the peer that it is over.
pub(crate) struct Pledge<'a> {
    pub(crate) core: &'a Core,
    pub(crate) bond: &'a Bond,
    pub(crate) key: Key,
    /// `None` once both sides know that it is over.
    pub(crate) last_word: Option<Frame>,
}

impl<'a> Pledge<'a> {
    pub(crate) fn new(core: &'a Core, bond: &'a Bond, key: Key) -> Pledge<'a> {
        Pledge { core, bond, key, last_word: Some(Frame::Cancel(key)) }
    }

    pub(crate) fn conclude(mut self, last_word: Option<Frame>) {
        self.last_word = last_word;
    }
}

impl Drop for Pledge<'_> {
    fn drop(&mut self) {
        let Some(last_word) = self.last_word else { return };
        self.core.with(|state, transport| {
            if let Ok(life) = state.lives.bound(self.bond) {
                life.withdraw(transport, self.key, last_word);
            }
        });
    }
}

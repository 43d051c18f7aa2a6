//! Encrypts and verifies what a connection carries. `docs/sealing.md` gives every byte.

mod keys;
pub(crate) mod record;
mod replay;
#[cfg(test)]
mod tests;

use alloc::boxed::Box;
use core::fmt;
use keys::Keys;
use record::{Opener, Sealer};
use x25519_dalek::{PublicKey, StaticSecret};

/// Names this construction in a hello, so that another can follow.
pub(crate) const CIPHER: u8 = 1;

/// Our half of one connection's key exchange. It is boxed so that a move leaves no copy.
// The crate's `EphemeralSecret` cannot be made from bytes; `agree` consumes this one instead.
pub(crate) struct Ephemeral(Box<(StaticSecret, PublicKey)>);

impl Ephemeral {
    /// `random` must be secret, and serve no other key. It costs a multiplication on the curve.
    pub(crate) fn new(random: [u8; 32]) -> Ephemeral {
        let mut pair = Box::new((StaticSecret::from(random), PublicKey::from([0; 32])));
        pair.1 = PublicKey::from(&pair.0);
        Ephemeral(pair)
    }

    pub(crate) fn public(&self) -> [u8; 32] {
        self.0.1.to_bytes()
    }

    /// Both directions of the connection, or `None` if `theirs` would make our secret irrelevant.
    ///
    /// `hellos` are the bodies, the lower name's first. `ordered` says that the carrier delivers
    /// records in the order in which they were sealed.
    pub(crate) fn agree(
        self,
        theirs: [u8; 32],
        psk: &[u8; 32],
        hellos: [&[u8]; 2],
        we_are_lower: bool,
        ordered: bool,
    ) -> Option<(Sealer, Opener)> {
        let shared = self.0.0.diffie_hellman(&theirs.into());
        if !shared.was_contributory() {
            return None;
        }
        let [lower, higher] = Keys::of_both_sides(psk, shared.as_bytes(), hellos);
        let (sending, receiving) = if we_are_lower { (lower, higher) } else { (higher, lower) };
        Some((Sealer::new(sending), Opener::new(receiving, ordered)))
    }
}

impl fmt::Debug for Ephemeral {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ephemeral").finish_non_exhaustive()
    }
}

use crate::wire::name::Name;
use alloc::vec::Vec;
use core::fmt;
use hmac::{Hmac, Mac};
use sha2::Sha256;
use zeroize::Zeroizing;

/// The job key that both ends of a native connection prove. The classic wire has none.
///
/// Anyone who can connect or listen in may test guesses at leisure, so use a long random key.
/// The keys that seal traffic derive from it. It is wiped when dropped.
#[derive(Clone)]
pub struct Auth(Secret);

#[derive(Clone)]
struct Secret {
    key: Zeroizing<Vec<u8>>,
    label: &'static [u8; 16],
}

impl Auth {
    /// Only processes with the same key may connect.
    pub fn key(key: impl AsRef<[u8]>) -> Auth {
        Auth::labelled(key.as_ref(), b"sctp-btl proof 1")
    }

    /// Any process that also goes without a key may connect, under any name.
    pub fn none() -> Auth {
        Auth::labelled(b"", b"sctp-btl keyless")
    }

    fn labelled(key: &[u8], label: &'static [u8; 16]) -> Auth {
        Auth(Secret { key: Zeroizing::new(key.to_vec()), label })
    }

    fn keyed(&self) -> Hmac<Sha256> {
        let mac = Hmac::new_from_slice(&self.0.key).expect("HMAC takes keys of any length");
        mac.chain_update(self.0.label)
    }

    /// The pre-shared key of the key schedule. No proof has so short an input.
    pub(crate) fn sealing_key(&self) -> Zeroizing<[u8; 32]> {
        Zeroizing::new(self.keyed().chain_update(b"seal").finalize().into_bytes().into())
    }

    /// The MAC of `prover` over both hellos, the lower name's first.
    pub(crate) fn mac(&self, prover: Name, hellos: [&[u8]; 2]) -> Hmac<Sha256> {
        let mac = self.keyed().chain_update(prover.to_bits().to_be_bytes());
        hellos.iter().fold(mac, |mac, hello| {
            mac.chain_update((hello.len() as u16).to_be_bytes()).chain_update(hello)
        })
    }
}

impl fmt::Debug for Auth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Auth").finish_non_exhaustive()
    }
}

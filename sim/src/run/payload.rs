//! Bytes that can be checked without being stored.

use crate::dice::Dice;
use sctp_btl_proto::Bytes;
use std::sync::{Arc, LazyLock, Weak};

/// The longest message or transfer.
pub(super) const LONGEST: usize = 400_000;
const OFFSETS: usize = 65_521;

static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut dice = Dice::new(0);
    (0..(2 * LONGEST + OFFSETS) / 8).flat_map(|_| dice.any().to_le_bytes()).collect()
});

/// `len` bytes that differ from those of other ids.
pub(super) fn noise(id: usize, len: usize) -> &'static [u8] {
    &NOISE[id % OFFSETS * 251 % OFFSETS..][..len]
}

struct Loan {
    bytes: &'static [u8],
    _alive: Arc<()>,
}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        self.bytes
    }
}

/// The bytes, and a way to see whether anything still holds them.
pub(super) fn lend(bytes: &'static [u8]) -> (Bytes, Weak<()>) {
    let alive = Arc::new(());
    let watch = Arc::downgrade(&alive);
    (Bytes::from_owner(Loan { bytes, _alive: alive }), watch)
}

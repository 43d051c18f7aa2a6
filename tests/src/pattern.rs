//! An endless sequence of bytes that every process can compute.

use sctp_btl_proto::Bytes;
use std::sync::LazyLock;
use xxhash_rust::xxh64::{Xxh64, xxh64};

/// A prime, so that data misplaced by a power of two differs.
const PERIOD: u64 = 262_139;

static ONE_PERIOD: LazyLock<Bytes> = LazyLock::new(|| {
    let mut bytes = Vec::new();
    for index in 0..PERIOD.div_ceil(8) {
        bytes.extend_from_slice(&xxh64(&[], index).to_le_bytes());
    }
    Bytes::from(bytes).slice(..PERIOD as usize)
});

/// Where in the sequence a node takes the message with this number from.
pub fn start_of_message(number: u64) -> u64 {
    number * 61
}

/// `len` bytes from position `start`, in pieces that share one buffer.
pub fn pieces(mut start: u64, len: u64) -> impl Iterator<Item = Bytes> {
    let end = start + len;
    std::iter::from_fn(move || {
        let offset = start % PERIOD;
        let len = (PERIOD - offset).min(end - start);
        start += len;
        (len > 0).then(|| ONE_PERIOD.slice(offset as usize..(offset + len) as usize))
    })
}

/// The same bytes in one piece.
pub fn bytes(start: u64, len: u64) -> Bytes {
    match &pieces(start, len).collect::<Vec<_>>()[..] {
        [only] => only.clone(),
        several => several.concat().into(),
    }
}

/// A digest of the pieces that does not depend on where they were cut.
pub fn digest(pieces: impl IntoIterator<Item = impl AsRef<[u8]>>) -> u64 {
    let mut hasher = Xxh64::new(0);
    pieces.into_iter().for_each(|piece| hasher.update(piece.as_ref()));
    hasher.digest()
}

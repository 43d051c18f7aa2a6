//! Buffers that are reused, in sizes that are powers of two.

mod receive;
mod send;

pub(crate) use receive::ReceivePool;
pub use send::Buffer;
pub(crate) use send::SendPool;

const SMALLEST: usize = 256;
const CLASSES: usize = 20;

/// The class that fits `len` bytes and its size, unless it is too large for a pool of `limit`.
#[inline]
fn class_of(len: usize, limit: usize) -> Option<(usize, usize)> {
    let size = len.max(SMALLEST).checked_next_power_of_two()?;
    let class = (size / SMALLEST).ilog2() as usize;
    (class < CLASSES && size <= limit).then_some((class, size))
}

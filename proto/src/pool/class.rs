const SMALLEST: usize = 256;
pub(super) const CLASSES: usize = 20;

/// The class that fits `len` bytes and its size, unless it is too large for a pool of `limit`.
#[inline]
pub(super) fn class_of(len: usize, limit: usize) -> Option<(usize, usize)> {
    if len <= SMALLEST {
        return (SMALLEST <= limit).then_some((0, SMALLEST));
    }
    let size = len.checked_next_power_of_two()?;
    let class = (size / SMALLEST).ilog2() as usize;
    (class < CLASSES && size <= limit).then_some((class, size))
}

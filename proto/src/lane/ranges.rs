use alloc::collections::VecDeque;
use core::ops::Range;

/// Adds `new` to ranges that are in order and apart, joining those that it touches.
pub(crate) fn add_range(ranges: &mut VecDeque<Range<u64>>, mut new: Range<u64>) {
    let first = ranges.partition_point(|range| range.end < new.start);
    let after = ranges.partition_point(|range| range.start <= new.end);
    for touched in ranges.drain(first..after) {
        new = new.start.min(touched.start)..new.end.max(touched.end);
    }
    ranges.insert(first, new);
}

/// Drops all that lies before `position`.
#[inline]
pub(crate) fn trim_ranges(ranges: &mut VecDeque<Range<u64>>, position: u64) {
    while let Some(first) = ranges.front_mut() {
        first.start = first.start.max(position);
        if first.start < first.end {
            return;
        }
        ranges.pop_front();
    }
}

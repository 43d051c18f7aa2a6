//! Which counters may still arrive.

use alloc::collections::VecDeque;
use core::ops::Range;

/// Each gap holds a record that is outstanding, so this many may be, however they lie.
const MAX_GAPS: usize = 1 << 16;
/// Room for this many stays allocated, so that everyday overtaking allocates nothing.
const KEPT_GAPS: usize = 8;

#[derive(Debug)]
pub(super) struct ReplayGuard {
    ordered: bool,
    /// One more than the highest counter seen.
    next: u64,
    /// The counters below `next` that have not been seen, in rising order.
    gaps: VecDeque<Range<u64>>,
}

impl ReplayGuard {
    #[inline]
    pub(super) fn has_gaps(&self) -> bool {
        !self.gaps.is_empty()
    }

    pub(super) fn new(ordered: bool) -> ReplayGuard {
        ReplayGuard { ordered, next: 0, gaps: VecDeque::new() }
    }

    #[inline]
    pub(super) fn allows(&self, counter: u64) -> bool {
        counter == self.next
            || !self.ordered && (counter > self.next || self.gap_of(counter).is_some())
    }

    /// Notes the counter of a verified record, which `allows` has passed.
    #[inline]
    pub(super) fn mark(&mut self, counter: u64) {
        if counter < self.next {
            return self.fill(counter);
        }
        if counter > self.next {
            self.insert(self.gaps.len(), self.next..counter);
        }
        self.next = counter + 1;
    }

    fn gap_of(&self, counter: u64) -> Option<usize> {
        let index = self.gaps.partition_point(|gap| gap.end <= counter);
        self.gaps.get(index)?.contains(&counter).then_some(index)
    }

    fn fill(&mut self, counter: u64) {
        let index = self.gap_of(counter).expect("the counter was allowed");
        let gap = &mut self.gaps[index];
        let (before, after) = (gap.start..counter, counter + 1..gap.end);
        match (before.is_empty(), after.is_empty()) {
            (true, true) => drop(self.gaps.remove(index)),
            (true, false) => *gap = after,
            (false, true) => *gap = before,
            (false, false) => {
                *gap = before;
                self.insert(index + 1, after);
            }
        }
        if self.gaps.is_empty() {
            self.gaps.shrink_to(KEPT_GAPS);
        }
    }

    /// At the limit the oldest gap is given up, which can refuse a record but never admit one.
    fn insert(&mut self, mut index: usize, gap: Range<u64>) {
        if self.gaps.len() == MAX_GAPS {
            self.gaps.pop_front();
            index -= 1;
        }
        self.gaps.insert(index, gap);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::collections::BTreeSet;
    use proptest::collection::vec;
    use proptest::prelude::*;

    fn admit(guard: &mut ReplayGuard, counter: u64) -> bool {
        guard.allows(counter).then(|| guard.mark(counter)).is_some()
    }

    proptest! {
        #[test]
        fn each_counter_is_admitted_once(counters in vec(0..60u64, 0..200)) {
            let (mut guard, mut seen) = (ReplayGuard::new(false), BTreeSet::new());
            for counter in counters {
                prop_assert_eq!(admit(&mut guard, counter), seen.insert(counter));
            }
        }
    }

    #[test]
    fn the_most_records_outstanding_all_arrive_and_their_memory_is_freed() {
        let mut guard = ReplayGuard::new(false);
        let late = (0..65_536).map(|n| 2 * n);
        assert!(late.clone().all(|counter| admit(&mut guard, counter + 1)));
        assert!((131_072..1_000_000).all(|counter| admit(&mut guard, counter)));
        assert!(late.clone().all(|counter| admit(&mut guard, counter)));
        assert!(!(0..1_000_000).any(|counter| guard.allows(counter)));
        assert!(guard.gaps.capacity() <= KEPT_GAPS);
    }

    #[test]
    fn beyond_the_limit_the_oldest_gap_is_refused_and_memory_stays() {
        let mut guard = ReplayGuard::new(false);
        assert!((0..=MAX_GAPS as u64).all(|n| admit(&mut guard, 4 * n + 3)));
        assert_eq!([2, 3, 4].map(|counter| guard.allows(counter)), [false, false, true]);
        assert!(admit(&mut guard, 5), "it splits the oldest gap");
        assert_eq!([4, 5, 6].map(|counter| guard.allows(counter)), [false, false, true]);
        assert_eq!(guard.gaps.capacity(), MAX_GAPS);
    }
}

//! Seeded choices.

use std::time::Duration;

#[derive(Debug)]
pub(crate) struct Dice(fastrand::Rng);

impl Dice {
    pub(crate) fn new(seed: u64) -> Dice {
        Dice(fastrand::Rng::with_seed(seed))
    }

    pub(crate) fn any(&mut self) -> u64 {
        self.0.u64(..)
    }

    pub(crate) fn chance(&mut self, probability: f64) -> bool {
        probability > 0.0 && self.0.f64() < probability
    }

    /// Draws 64 bits whatever the width of `usize`, so that every machine agrees.
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        self.0.u64(..bound as u64) as usize
    }

    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// From 1 to `most`, with every order of magnitude equally likely.
    pub(crate) fn scale(&mut self, most: usize) -> usize {
        let bits = 1 + self.below(most.ilog2() as usize + 1);
        1 + self.below(most.min(1 << bits))
    }

    /// From half of `typical` to one and a half times it, and never zero.
    pub(crate) fn around(&mut self, typical: Duration) -> Duration {
        typical / 2 + Duration::from_nanos(1 + self.0.u64(..=typical.as_nanos() as u64))
    }

    /// With this probability, a shorter length that is not zero.
    pub(crate) fn shorten(&mut self, probability: f64, len: usize) -> usize {
        match len > 1 && self.chance(probability) {
            false => len,
            true if self.chance(0.7) => self.scale(len - 1),
            true => len - self.scale(len - 1),
        }
    }

    pub(crate) fn seed(&mut self) -> [u8; 32] {
        std::array::from_fn(|_| self.0.u8(..))
    }
}

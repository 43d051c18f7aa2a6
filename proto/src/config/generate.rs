//! Configurations for fuzzers and property tests.

use super::store::Config;
use super::table::TABLE;
use super::value::{Kind, NO_NUMBER};
use arbitrary::{Arbitrary, Result, Unstructured};

/// Always passes [`Config::validate`]. Small sizes and counts are likely, since they reach the
/// limits soonest. The lists of interfaces keep their defaults.
impl<'a> Arbitrary<'a> for Config {
    fn arbitrary(u: &mut Unstructured<'a>) -> Result<Self> {
        let mut config = Config::default();
        for _ in 0..u.int_in_range(0..=24)? {
            let parameter = u.choose(&TABLE)?;
            let number = match parameter.kind {
                Kind::Size(min, max) => near_least(u, min, max, 20)?,
                Kind::Count(_, _, Some(_)) if u.ratio(1, 4)? => NO_NUMBER,
                Kind::Count(min, max, _) => near_least(u, min, max, 6)?,
                Kind::Millis(min, max) => near_least(u, min, max, 16)?,
                Kind::Switch => u.int_in_range(0..=1)?,
                Kind::Choice(words) => u.choose_index(words.len())? as u64,
                Kind::Flags | Kind::Interfaces => continue,
            };
            let slot = parameter.key as usize;
            let before = config.given[slot].replace(number);
            config.settle();
            if config.validate().is_err() {
                config.given[slot] = before;
            }
        }
        config.settle();
        Ok(config)
    }
}

/// Each power of two above `min`, up to `bits`, is as likely as the next.
fn near_least(u: &mut Unstructured<'_>, min: u64, max: u64, bits: u32) -> Result<u64> {
    let span = 1u64 << u.int_in_range(0..=bits)?;
    u.int_in_range(min..=max.min(min + span))
}

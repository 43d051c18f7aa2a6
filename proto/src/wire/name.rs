use crate::wire::card_error::CardError;
use core::fmt;
use core::str::FromStr;

/// A process's name, written `job.rank`. Names are ordered by job, then rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Name {
    /// The job.
    pub job: u32,
    /// The process within the job.
    pub rank: u32,
}

impl Name {
    /// Process `rank` of `job`.
    pub const fn new(job: u32, rank: u32) -> Name {
        Name { job, rank }
    }

    pub(crate) const fn to_bits(self) -> u64 {
        (self.job as u64) << 32 | self.rank as u64
    }

    pub(crate) const fn from_bits(bits: u64) -> Name {
        Name::new((bits >> 32) as u32, bits as u32)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.job, self.rank)
    }
}

impl FromStr for Name {
    type Err = CardError;

    fn from_str(text: &str) -> Result<Name, CardError> {
        text.split_once('.')
            .and_then(|(job, rank)| Some(Name::new(job.parse().ok()?, rank.parse().ok()?)))
            .ok_or(CardError::Invalid("name"))
    }
}

//! What two hellos agree on.

use crate::config::store::Config;
use crate::config::typed::Encrypt;
use crate::error::Fault;
use crate::wire::hello::feature::{CAN_SEAL, MUST_SEAL, NEAR, PATHS, WANTS_SEAL};
use crate::wire::hello::{Hello, MAX_RAILS};

/// What a connection is for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Intent {
    pub(crate) rail: u8,
    /// The session that a `JOIN` is for.
    pub(crate) session: u64,
    /// Its session is sealed, so it must be too.
    pub(crate) needs_seal: bool,
}

impl Intent {
    pub(crate) const fn rail(rail: u8) -> Intent {
        Intent { rail, session: 0, needs_seal: false }
    }

    /// The features to offer. `is_near` says that the connection's addresses are this host's.
    pub(crate) fn features(self, config: &Config, is_near: bool) -> u64 {
        let sealing = match config.encrypt() {
            Encrypt::Never => 0,
            Encrypt::Auto if is_near && !self.needs_seal => CAN_SEAL,
            Encrypt::Auto => CAN_SEAL | WANTS_SEAL,
            Encrypt::Always => CAN_SEAL | WANTS_SEAL | MUST_SEAL,
        };
        match self.rail {
            // Only version 1 has further rails.
            1..MAX_RAILS => sealing & MUST_SEAL,
            _ if sealing == 0 && config.paths() == 1 => 0,
            _ => PATHS | sealing | if is_near { NEAR } else { 0 },
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Terms {
    pub(crate) has_offsets: bool,
    pub(crate) most_paths: u8,
    /// The addresses and the host ids both say that it stays on this host.
    pub(crate) is_local: bool,
    pub(crate) is_sealed: bool,
    /// We would have sealed it, had the peer been able to.
    pub(crate) lacks_seal: bool,
}

impl Terms {
    pub(crate) fn new(ours: &Hello, theirs: &Hello, is_near: bool) -> Terms {
        let both = |feature| ours.has(feature) && theirs.has(feature);
        let is_one_host = ours.card.host != 0 && ours.card.host == theirs.card.host;
        let is_wanted = ours.has(WANTS_SEAL) || theirs.has(WANTS_SEAL) || !is_one_host;
        let is_sealed = both(PATHS) && both(CAN_SEAL) && is_wanted;
        // Within a host there is one path, and its slices need no offsets.
        let has_offsets = both(PATHS) && (is_sealed || !(both(NEAR) && is_one_host));
        Terms {
            has_offsets,
            most_paths: if has_offsets { ours.most_paths.min(theirs.most_paths).max(1) } else { 1 },
            is_local: is_near && is_one_host,
            is_sealed,
            lacks_seal: ours.has(CAN_SEAL) && is_wanted && !is_sealed,
        }
    }

    pub(crate) fn check(self, ours: &Hello, theirs: &Hello) -> Result<(), Fault> {
        let is_required = ours.has(MUST_SEAL) || theirs.has(MUST_SEAL);
        if is_required && !self.is_sealed { Err(Fault::Unsealed) } else { Ok(()) }
    }
}

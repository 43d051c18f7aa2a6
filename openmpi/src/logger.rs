//! Prints what the transport logs: warnings always, and the rest by `btl_base_verbose`.

use crate::shim;
use log::{Level, LevelFilter, Log, Metadata, Record};

struct Logger;

pub(crate) fn set(level: LevelFilter) {
    // It fails only once it is set.
    let _ = log::set_logger(&Logger);
    log::set_max_level(level);
}

impl Log for Logger {
    /// `links` tells of those with the names of hosts, and once for all the ranks of a node.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target() != "sctp_btl::link"
    }

    fn log(&self, record: &Record<'_>) {
        let verbosity = if record.level() <= Level::Warn { shim::ALWAYS } else { shim::VERBOSE };
        if self.enabled(record.metadata()) {
            shim::say(verbosity, &record.args().to_string());
        }
    }

    fn flush(&self) {}
}

//! Hands the transport's log to the caller.

use crate::error::c_text;
use log::{LevelFilter, Metadata, Record};
use std::ffi::{c_char, c_int};
use std::sync::{PoisonError, RwLock};

type Sink = unsafe extern "C" fn(c_int, *const c_char);

struct Logger(RwLock<Option<Sink>>);

static LOGGER: Logger = Logger(RwLock::new(None));

/// # Safety
/// Any thread may call `sink` with a C string, until it is replaced.
pub(crate) unsafe fn set(sink: Option<Sink>, level: LevelFilter) {
    *LOGGER.0.write().unwrap_or_else(PoisonError::into_inner) = sink;
    // It fails only once it is set.
    let _ = log::set_logger(&LOGGER);
    log::set_max_level(sink.map_or(LevelFilter::Off, |_| level));
}

impl log::Log for Logger {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &Record<'_>) {
        if let Some(sink) = *self.0.read().unwrap_or_else(PoisonError::into_inner) {
            // SAFETY: by the contract of `set`.
            unsafe { sink(record.level() as c_int, c_text(record.args()).as_ptr()) }
        }
    }

    fn flush(&self) {}
}

//! The checkers. Each keeps its own books, and sees only what an application could.

mod completions;
mod excuses;
pub(super) mod memory;
mod messages;
mod regions;

pub(super) use completions::Completions;
pub(super) use excuses::Excuses;
pub(super) use messages::Messages;
pub(super) use regions::{Regions, Transfer};

#[derive(Debug)]
pub(crate) struct Finding {
    pub(super) checker: &'static str,
    pub(super) detail: String,
}

pub(crate) type Verdict<T = ()> = Result<T, Finding>;

/// Returns a finding of this checker.
macro_rules! object {
    ($checker:literal, $($detail:tt)+) => {
        return Err($crate::run::check::Finding { checker: $checker, detail: format!($($detail)+) })
    };
}

/// Objects unless the condition holds.
macro_rules! demand {
    ($checker:literal, $condition:expr, $($detail:tt)+) => {
        if !$condition {
            $crate::run::check::object!($checker, $($detail)+);
        }
    };
}

pub(super) use {demand, object};

//! How a checker objects.

#[derive(Debug)]
pub(crate) struct Finding {
    pub(crate) checker: &'static str,
    pub(crate) detail: String,
}

pub(crate) type Verdict<T = ()> = Result<T, Finding>;

/// Returns a finding of this checker.
macro_rules! object {
    ($checker:literal, $($detail:tt)+) => {
        return Err($crate::run::check::verdict::Finding { checker: $checker, detail: format!($($detail)+) })
    };
}

/// Objects unless the condition holds.
macro_rules! demand {
    ($checker:literal, $condition:expr, $($detail:tt)+) => {
        if !$condition {
            $crate::run::check::verdict::object!($checker, $($detail)+);
        }
    };
}

pub(crate) use {demand, object};

//! Where a setting came from, and what is wrong with it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

/// Where a value was set.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// Nowhere.
    Default,
    /// In a file.
    #[non_exhaustive]
    File {
        /// The file.
        path: Arc<Path>,
        /// The line, counted from 1, unless the whole file is meant.
        line: Option<usize>,
    },
    /// By an `OMPI_MCA_` variable.
    Environment,
    /// By `--mca`.
    Flag,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Source::Default => f.write_str("default"),
            Source::File { path, line: None } => write!(f, "{}", path.display()),
            Source::File { path, line: Some(line) } => write!(f, "{}, line {line}", path.display()),
            Source::Environment => f.write_str("environment (OMPI_MCA_)"),
            Source::Flag => f.write_str("command line (--mca)"),
        }
    }
}

/// A setting or a file that cannot be used. It displays as the place, or the two places that
/// contradict each other, and then the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SettingsError {
    places: Vec<Source>,
    cause: String,
}

impl SettingsError {
    pub(super) fn at(place: &Source, cause: impl fmt::Display) -> SettingsError {
        SettingsError::between([place], cause)
    }

    pub(super) fn between<'a>(
        places: impl IntoIterator<Item = &'a Source>,
        cause: impl fmt::Display,
    ) -> SettingsError {
        let mut places: Vec<Source> = places.into_iter().cloned().collect();
        places.dedup();
        SettingsError { places, cause: cause.to_string() }
    }
}

impl fmt::Display for SettingsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places: Vec<String> = self.places.iter().map(Source::to_string).collect();
        write!(f, "{}: {}", places.join(" and "), self.cause)
    }
}

impl std::error::Error for SettingsError {}

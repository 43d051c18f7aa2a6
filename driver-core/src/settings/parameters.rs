//! The three sources of parameters, merged.

use super::text::{Text, excerpt, unquote, words};
use super::{SettingsError, Source};
use sctp_btl_proto::{Config, ConfigError};
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

const VARIABLE_PREFIX: &str = "OMPI_MCA_";

/// A valid [`Config`], and where each of its values was set.
///
/// Names may leave out `btl_sctp_`. Those of other Open MPI components are ignored, unless they
/// look like a misspelling of ours.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    config: Config,
    /// By name without the prefix.
    sources: BTreeMap<String, Source>,
}

impl Settings {
    /// Merges `flags`, this process's `OMPI_MCA_` variables and a file of `name = value` lines,
    /// or of `-mca name value` as in a tune file. A flag beats a variable, which beats the file,
    /// and within each the last setting wins.
    ///
    /// # Errors
    /// The file cannot be read, any source has a bad name or value, or two values contradict
    /// each other.
    pub fn load(
        flags: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
        file: Option<&Path>,
    ) -> Result<Settings, SettingsError> {
        let mut settings = Settings::default();
        if let Some(path) = file {
            settings.apply_file(&Text::read(path)?)?;
        }
        for (variable, value) in std::env::vars_os() {
            if let Some(name) = variable.to_string_lossy().strip_prefix(VARIABLE_PREFIX) {
                settings.apply(name, &value.to_string_lossy(), Source::Environment)?;
            }
        }
        for (name, value) in flags {
            settings.apply(name.as_ref(), value.as_ref(), Source::Flag)?;
        }
        settings.validated()
    }

    /// Reads the bytes of a parameter file, and nothing else.
    ///
    /// # Errors
    /// As for [`load`](Self::load).
    pub fn parse(bytes: &[u8]) -> Result<Settings, SettingsError> {
        let mut settings = Settings::default();
        settings.apply_file(&Text::unnamed(bytes)?)?;
        settings.validated()
    }

    /// The result.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Each parameter's name without the prefix, its value and its source. Those that were set
    /// for one interface come last.
    pub fn iter(&self) -> impl Iterator<Item = (&str, String, &Source)> {
        let table = || Config::parameters().iter().map(|parameter| parameter.name());
        let given = self.sources.keys().map(String::as_str);
        let per_interface = given.filter(move |name| table().all(|known| known != *name));
        let names = table().map(|name| -> &str { name }).chain(per_interface);
        names.filter_map(|name| Some((name, self.config.get(name)?, self.source(name))))
    }

    fn source(&self, name: &str) -> &Source {
        self.sources.get(name).unwrap_or(&Source::Default)
    }

    fn apply_file(&mut self, text: &Text) -> Result<(), SettingsError> {
        // Of equal lines only the last has an effect, and a file may hold a million.
        let last: HashMap<_, _> =
            text.lines().flatten().map(|(place, line)| (line, place)).collect();
        for line in text.lines() {
            let (place, line) = line?;
            if last[line] != place {
                continue;
            }
            let settings = if line.starts_with('-') {
                tune_options(line).ok_or("`-mca name value` or `-x NAME=value`")
            } else {
                assignment(line).map(|setting| vec![setting]).ok_or("`name = value`")
            };
            let malformed = |form| format!("expected {form}, found {}", excerpt(line));
            for (name, value) in
                settings.map_err(|form| SettingsError::at(&place, malformed(form)))?
            {
                self.apply(name, value, place.clone())?;
            }
        }
        Ok(())
    }

    fn apply(&mut self, name: &str, value: &str, source: Source) -> Result<(), SettingsError> {
        let short = name.strip_prefix(Config::PREFIX);
        match self.config.set(name, unquote(value)) {
            Ok(()) => drop(self.sources.insert(short.unwrap_or(name).into(), source)),
            Err(ConfigError::Unknown { suggestion, .. }) if short.is_none() => {
                if let Some(meant) = misspelling_of(name, suggestion) {
                    let cause =
                        format!("unknown parameter {}; did you mean {meant}?", excerpt(name));
                    return Err(SettingsError::at(&source, cause));
                }
            }
            Err(error) => return Err(SettingsError::at(&source, error)),
        }
        Ok(())
    }

    fn validated(self) -> Result<Settings, SettingsError> {
        let Err(error) = self.config.validate() else { return Ok(self) };
        let places = match &error {
            ConfigError::Contradiction { names, .. } => names.map(|name| self.source(name)),
            _ => [&Source::Default; 2],
        };
        Err(SettingsError::between(places, error))
    }
}

/// Also takes a line pasted from a shell script: `export OMPI_MCA_name=value`.
fn assignment(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.split_once('=')?;
    let name = unquote(name.strip_prefix("export ").unwrap_or(name));
    let name = name.strip_prefix(VARIABLE_PREFIX).unwrap_or(name);
    let is_plain = |c: char| c.is_alphanumeric() || "_-.:@+".contains(c);
    (!name.is_empty() && name.chars().all(is_plain)).then_some((name, value))
}

/// The parameters on a line of `mpirun -tune`'s files, which has any number of `-mca` and `-x`.
fn tune_options(line: &str) -> Option<Vec<(&str, &str)>> {
    let (mut words, mut settings) = (words(line), Vec::new());
    while let Some(option) = words.next() {
        match option {
            "-mca" | "--mca" => settings.push((unquote(words.next()?), words.next()?)),
            "-x" | "--x" => {
                let variable = unquote(words.next()?).strip_prefix(VARIABLE_PREFIX);
                settings.extend(variable.and_then(|variable| variable.split_once('=')));
            }
            _ => return None,
        }
    }
    Some(settings)
}

/// The full name that a name without our exact prefix was probably meant to be. `nearest` is the
/// parameter that it resembles as it stands.
fn misspelling_of(name: &str, nearest: Option<&str>) -> Option<String> {
    let plain = name.to_ascii_lowercase().replace(['-', '.'], "_");
    let mut words = plain.split('_').filter(|word| !word.is_empty());
    let (framework, component) = (words.next()?, words.next().unwrap_or(""));
    let mut letters = component.as_bytes().to_vec();
    letters.sort_unstable();
    let rest = if letters == b"cpst" {
        words.collect::<Vec<_>>().join("_")
    } else if let Some(rest) = plain.strip_prefix("sctp_").or(plain.strip_prefix("btl_sctp")) {
        rest.into()
    } else {
        nearest.filter(|_| framework != "btl")?.into()
    };
    Some(format!("{}{}", Config::PREFIX, rest.chars().take(60).collect::<String>()))
}

//! The parameters' values, by name.

use super::error::ConfigError;
use super::filter::{self, InterfaceFilter};
use super::table::{ASCENDING, COUNT, Key, Parameter, TABLE};
use super::value::Kind;
use alloc::collections::BTreeMap;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;

const PORTS: u64 = 1 << 16;
const FIRST_UNPRIVILEGED_PORT: u64 = 1024;

/// The parameters of one transport.
///
/// A default yields to what was set, so only two parameters that were both set can contradict
/// each other.
///
/// ```
/// use sctp_btl_proto::Config;
///
/// let mut config = Config::default();
/// config.set("btl_sctp_max_send_size", "16k")?;
/// assert_eq!(config.eager_limit(), 16 * 1024);
///
/// config.set("eager_limit", "32k")?;
/// assert!(config.validate().is_err());
/// # Ok::<(), sctp_btl_proto::ConfigError>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Config {
    pub(super) given: [Option<u64>; COUNT],
    /// What was given, else the default as it yields to the rest.
    numbers: [u64; COUNT],
    pub(super) include: Vec<InterfaceFilter>,
    pub(super) exclude: Vec<InterfaceFilter>,
    pub(super) exclude_given: bool,
    /// By whole name, such as `latency_eth0`.
    pub(super) per_interface: BTreeMap<String, u64>,
}

impl Default for Config {
    fn default() -> Config {
        let mut config = Config {
            given: [None; COUNT],
            numbers: [0; COUNT],
            include: Vec::new(),
            exclude: Vec::new(),
            exclude_given: false,
            per_interface: BTreeMap::new(),
        };
        config.settle();
        config
    }
}

impl Config {
    /// What a parameter's full name starts with.
    pub const PREFIX: &'static str = "btl_sctp_";

    /// Every parameter but the `bandwidth_<if>` and `latency_<if>` forms.
    pub fn parameters() -> &'static [Parameter] {
        &TABLE
    }

    /// Sets a parameter by its name, with or without the prefix.
    ///
    /// # Errors
    /// The name is unknown, or the value is malformed or out of range. Nothing has changed then.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), ConfigError> {
        let name = name.strip_prefix(Self::PREFIX).unwrap_or(name);
        let key = key_of(name).ok_or_else(|| ConfigError::unknown(name))?;
        let bad = || ConfigError::bad_value(name, key, value);
        match key {
            Key::IfInclude => {
                self.include = InterfaceFilter::parse_list(value, false).ok_or_else(bad)?;
            }
            Key::IfExclude => {
                self.exclude = InterfaceFilter::parse_list(value, true).ok_or_else(bad)?;
                self.exclude_given = true;
            }
            _ => {
                let number = key.parameter().kind.parse(value.trim()).ok_or_else(bad)?;
                if name != key.parameter().name() {
                    self.per_interface.insert(name.into(), number);
                    return Ok(());
                }
                self.given[key as usize] = Some(number);
            }
        }
        self.settle();
        Ok(())
    }

    /// The value in force, as text that [`set`](Self::set) takes; sizes are plain numbers.
    /// `None` if the name is unknown.
    pub fn get(&self, name: &str) -> Option<String> {
        let name = name.strip_prefix(Self::PREFIX).unwrap_or(name);
        let key = key_of(name)?;
        Some(self.per_interface.get(name).map_or_else(|| self.text(key), u64::to_string))
    }

    /// Checks the parameters against each other.
    ///
    /// # Errors
    /// The first two that contradict each other.
    pub fn validate(&self) -> Result<(), ConfigError> {
        let fail = |keys: [Key; 2], reason| {
            Err(ConfigError::contradiction(keys, keys.map(|key| self.text(key)), reason))
        };
        for (low, high) in ordered_pairs() {
            if self.given(low).zip(self.given(high)).is_some_and(|(low, high)| low > high) {
                return fail([low, high], "the first must not exceed the second");
            }
        }
        if !self.include.is_empty() && !self.exclude.is_empty() {
            return fail([Key::IfInclude, Key::IfExclude], "set only one of them");
        }
        if self.text(Key::Encrypt) == "always" && self.text(Key::Wire) == "classic" {
            return fail([Key::Encrypt, Key::Wire], "the classic wire cannot be encrypted");
        }
        let [first, range] = [Key::PortMin, Key::PortRange].map(|key| self.given(key).unwrap_or(0));
        if first + range > PORTS {
            return fail([Key::PortMin, Key::PortRange], "the last port would be past 65535");
        }
        Ok(())
    }

    fn given(&self, key: Key) -> Option<u64> {
        self.given[key as usize]
    }

    pub(super) fn number(&self, key: Key) -> u64 {
        self.numbers[key as usize]
    }

    fn text(&self, key: Key) -> String {
        let join = |list: &[InterfaceFilter]| {
            list.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
        };
        match key {
            Key::IfInclude => join(&self.include),
            Key::IfExclude => join(&self.exclude),
            _ => key.parameter().kind.format(self.number(key)),
        }
    }

    /// Works out each value that was not given.
    pub(super) fn settle(&mut self) {
        for parameter in TABLE.iter().filter(|parameter| parameter.kind != Kind::Interfaces) {
            let default = || parameter.kind.parse(parameter.default());
            self.numbers[parameter.key as usize] =
                self.given(parameter.key).or_else(default).expect("the table's defaults parse");
        }
        for (low, high) in ordered_pairs() {
            match (self.given(low), self.given(high)) {
                (None, Some(most)) => self.numbers[low as usize] = self.number(low).min(most),
                (Some(least), None) => self.numbers[high as usize] = self.number(high).max(least),
                _ => {}
            }
        }
        match (self.number(Key::PortMin), self.number(Key::PortRange)) {
            (0, 0) => {}
            (0, range) => {
                self.numbers[Key::PortMin as usize] = FIRST_UNPRIVILEGED_PORT.min(PORTS - range);
            }
            (first, 0) => self.numbers[Key::PortRange as usize] = PORTS - first,
            _ => {}
        }
        if !self.exclude_given {
            let text =
                if self.include.is_empty() { Key::IfExclude.parameter().default() } else { "" };
            self.exclude = InterfaceFilter::parse_list(text, true).expect("the default parses");
        }
    }
}

/// Shows what was set, which is all that it takes to make the same configuration again.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let was_set = |key| match key {
            Key::IfInclude => !self.include.is_empty(),
            Key::IfExclude => self.exclude_given,
            _ => self.given(key).is_some(),
        };
        let mut fields = f.debug_struct("Config");
        for parameter in TABLE.iter().filter(|parameter| was_set(parameter.key)) {
            fields.field(parameter.name(), &format_args!("{}", self.text(parameter.key)));
        }
        for (name, number) in &self.per_interface {
            fields.field(name, number);
        }
        fields.finish_non_exhaustive()
    }
}

fn key_of(name: &str) -> Option<Key> {
    let names_interface = |key: &Key| {
        let interface = name.strip_prefix(key.parameter().name()).and_then(|s| s.strip_prefix('_'));
        interface.is_some_and(filter::is_interface_name)
    };
    let exact = TABLE.iter().find(|parameter| parameter.name() == name);
    exact
        .map(|p| p.key)
        .or_else(|| [Key::Bandwidth, Key::Latency].into_iter().find(names_interface))
}

/// Each pair of which the first must not exceed the second.
fn ordered_pairs() -> impl Iterator<Item = (Key, Key)> {
    ASCENDING.into_iter().flat_map(|chain| {
        (1..chain.len()).flat_map(move |i| chain[..i].iter().map(move |&low| (low, chain[i])))
    })
}

//! Entries of `if_include` and `if_exclude`.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::net::IpAddr;

/// That of an alternative name; an interface's first has at most 15 bytes.
const LONGEST_NAME: usize = 127;

/// An interface name or a subnet, from `if_include` or `if_exclude`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InterfaceFilter(Pattern);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Pattern {
    Name { name: String, as_prefix: bool },
    Subnet { network: IpAddr, bits: u32 },
}

impl InterfaceFilter {
    /// Whether it covers this address of this interface. An excluded name matches as a prefix,
    /// an included one only whole.
    pub fn matches(&self, interface: &str, address: IpAddr) -> bool {
        match &self.0 {
            Pattern::Name { name, as_prefix: true } => interface.starts_with(name.as_str()),
            Pattern::Name { name, as_prefix: false } => interface == name,
            Pattern::Subnet { network, bits } => match (network, address) {
                (IpAddr::V4(a), IpAddr::V4(b)) => {
                    (a.to_bits() ^ b.to_bits()).leading_zeros() >= *bits
                }
                (IpAddr::V6(a), IpAddr::V6(b)) => {
                    (a.to_bits() ^ b.to_bits()).leading_zeros() >= *bits
                }
                _ => false,
            },
        }
    }

    pub(super) fn parse_list(text: &str, as_prefix: bool) -> Option<Vec<InterfaceFilter>> {
        let entries = text.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        entries.map(|entry| Pattern::parse(entry, as_prefix).map(InterfaceFilter)).collect()
    }
}

impl Pattern {
    fn parse(entry: &str, as_prefix: bool) -> Option<Pattern> {
        let (host, bits) = entry.split_once('/').map_or((entry, None), |(h, b)| (h, Some(b)));
        let bare = host.strip_prefix('[').and_then(|h| h.strip_suffix(']')).unwrap_or(host);
        let Ok(network) = bare.parse::<IpAddr>() else {
            return is_interface_name(entry)
                .then(|| Pattern::Name { name: entry.into(), as_prefix });
        };
        let width = if network.is_ipv4() { 32 } else { 128 };
        let bits = bits.map_or(Some(width), |bits| bits.parse().ok())?;
        (bits <= width).then_some(Pattern::Subnet { network, bits })
    }
}

/// Whether Linux could have an interface of this name. Mistyped addresses, wildcards and other
/// separators than the comma are turned away, since they would silently match nothing.
pub(super) fn is_interface_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_alphanumeric() || "-_.:@+".contains(c);
    name.len() <= LONGEST_NAME
        && name.chars().all(is_plain)
        && name.chars().any(char::is_alphabetic)
}

impl fmt::Display for InterfaceFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Pattern::Name { name, .. } => f.write_str(name),
            Pattern::Subnet { network, bits } => write!(f, "{network}/{bits}"),
        }
    }
}

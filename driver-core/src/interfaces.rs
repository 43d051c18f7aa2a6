//! Which of the host's addresses a process uses.

use crate::{BindError, sys};
use sctp_btl_proto::{Config, Host, Interface, InterfaceFilter, Name};
use socket2::{Domain, Socket, Type};
use std::fmt;
use std::net::{IpAddr, SocketAddr};

/// One address of the host, and what the parameters make of it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InterfaceChoice {
    /// The address and its interface.
    pub interface: Interface,
    /// Whether a driver would listen on it.
    pub selected: bool,
    /// Why.
    pub reason: Reason,
}

/// Why an address is selected or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// `if_include` names it.
    Included,
    /// There is no `if_include`, and `if_exclude` does not name it.
    NotExcluded,
    /// It is a loopback address, and no other remains.
    OnlyLoopback,
    /// `if_include` does not name it.
    NotIncluded,
    /// `if_exclude` names it.
    Excluded,
    /// `disable_family` names its family.
    FamilyDisabled,
    /// It is an IPv6 link-local address, which a card cannot carry.
    LinkLocal,
    /// Its interface is down.
    Down,
    /// It cannot be bound, as while IPv6 checks that it is unique.
    Unbindable,
}

impl Reason {
    fn selects(self) -> bool {
        matches!(self, Reason::Included | Reason::NotExcluded | Reason::OnlyLoopback)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Reason::Included => "in if_include",
            Reason::NotExcluded => "not in if_exclude",
            Reason::OnlyLoopback => "loopback, as no other address remains",
            Reason::NotIncluded => "not in if_include",
            Reason::Excluded => "in if_exclude",
            Reason::FamilyDisabled => "left out by disable_family",
            Reason::LinkLocal => "link-local",
            Reason::Down => "the interface is down",
            Reason::Unbindable => "tentative, or cannot be bound",
        })
    }
}

/// An address of the host, with what makes it useless under any filter.
type Candidate = (Interface, Option<Reason>);

/// Every address of the host, with whether [`Driver::bind`](crate::Driver::bind) would use it.
///
/// ```
/// for choice in sctp_btl_driver::survey(&Default::default())? {
///     println!("{}: {}", choice.interface.address, choice.reason);
/// }
/// # Ok::<(), sctp_btl_driver::BindError>(())
/// ```
///
/// # Errors
/// An entry of `if_include` matches nothing, or the system cannot list its interfaces.
pub fn survey(config: &Config) -> Result<Vec<InterfaceChoice>, BindError> {
    choose(config, &candidates(config)?)
}

/// The host as the core sees it, without its port and carriers. Addresses in `given` override
/// the filters.
pub(crate) fn host(config: &Config, name: Name, given: &[SocketAddr]) -> Result<Host, BindError> {
    let all = candidates(config)?;
    let mut host = Host::new(name, 0, select(config, &all, given)?);
    host.unselected = all.into_iter().map(|(interface, _)| interface.address).collect();
    host.unselected.retain(|&address| host.interfaces.iter().all(|ours| ours.address != address));
    host.id = sys::host::namespace_id().unwrap_or(0);
    host.descriptor_limit = sys::host::descriptor_limit().map_err(BindError::System)?;
    Ok(host)
}

fn candidates(config: &Config) -> Result<Vec<Candidate>, BindError> {
    let judge = |(interface, up): (Interface, bool)| {
        let address = interface.address;
        let flaw = obstacle(config, address, up)
            .or_else(|| is_unbindable(address).then_some(Reason::Unbindable));
        (interface, flaw)
    };
    Ok(sys::host::addresses().map_err(BindError::System)?.into_iter().map(judge).collect())
}

fn obstacle(config: &Config, address: IpAddr, up: bool) -> Option<Reason> {
    match address {
        _ if !up => Some(Reason::Down),
        IpAddr::V6(address) if address.is_unicast_link_local() => Some(Reason::LinkLocal),
        IpAddr::V4(_) if config.disable_family() == Some(4) => Some(Reason::FamilyDisabled),
        IpAddr::V6(_) if config.disable_family() == Some(6) => Some(Reason::FamilyDisabled),
        _ => None,
    }
}

fn is_unbindable(address: IpAddr) -> bool {
    let bind = |socket: Socket| socket.bind(&SocketAddr::new(address, 0).into());
    address.is_ipv6() && Socket::new(Domain::IPV6, Type::STREAM, None).and_then(bind).is_err()
}

fn choose(config: &Config, all: &[Candidate]) -> Result<Vec<InterfaceChoice>, BindError> {
    let covers = |filter: &InterfaceFilter, it: &Interface| filter.matches(&it.name, it.address);
    let (include, exclude) = (config.if_include(), config.if_exclude());
    if let Some(idle) = include.iter().find(|filter| !all.iter().any(|(it, _)| covers(filter, it)))
    {
        return Err(BindError::NoSuchInterface(idle.to_string()));
    }
    let judge = |(it, flaw): &Candidate| match flaw {
        Some(flaw) => *flaw,
        None if include.iter().any(|filter| covers(filter, it)) => Reason::Included,
        None if !include.is_empty() => Reason::NotIncluded,
        None if exclude.iter().any(|filter| covers(filter, it)) => Reason::Excluded,
        None => Reason::NotExcluded,
    };
    let nothing_remains = !all.iter().map(judge).any(Reason::selects);
    let choice = |candidate: &Candidate| {
        let interface = candidate.0.clone();
        let reason = match judge(candidate) {
            Reason::Excluded if nothing_remains && interface.address.is_loopback() => {
                Reason::OnlyLoopback
            }
            reason => reason,
        };
        InterfaceChoice { interface, selected: reason.selects(), reason }
    };
    Ok(all.iter().map(choice).collect())
}

fn select(
    config: &Config,
    all: &[Candidate],
    given: &[SocketAddr],
) -> Result<Vec<Interface>, BindError> {
    let mut selected = Vec::new();
    if given.is_empty() {
        selected = filtered(config, all, |choice| choice.selected)?;
    }
    for address in given.iter().map(|address| address.ip().to_canonical()) {
        if !address.is_unspecified() {
            selected.push(describe(all, address));
            continue;
        }
        // Whoever listens on a wildcard expects to be reached as localhost too.
        let is_covered = |InterfaceChoice { interface, selected, reason }: &InterfaceChoice| {
            let is_local = *reason == Reason::Excluded && interface.address.is_loopback();
            (*selected || is_local) && (address.is_ipv6() || interface.address.is_ipv4())
        };
        selected.extend(filtered(config, all, is_covered)?);
    }
    let mut seen = std::collections::HashSet::new();
    selected.retain(|interface| seen.insert(interface.address));
    Ok(selected)
}

/// The addresses that pass `keep`, the selected ones first. There is at least one.
fn filtered(
    config: &Config,
    all: &[Candidate],
    keep: impl Fn(&InterfaceChoice) -> bool,
) -> Result<Vec<Interface>, BindError> {
    let mut choices = choose(config, all)?;
    if !choices.iter().any(&keep) {
        let fate = |InterfaceChoice { interface, reason, .. }: &InterfaceChoice| {
            format!("{} on {} ({reason})", interface.address, interface.name)
        };
        let fates: Vec<String> = choices.iter().map(fate).collect();
        let text = if fates.is_empty() { "this host has none".into() } else { fates.join(", ") };
        return Err(BindError::NoAddress(text));
    }
    choices.sort_by_key(|choice| !choice.selected);
    Ok(choices.into_iter().filter(keep).map(|choice| choice.interface).collect())
}

/// The interface of an address that the user gave. Loopback has many that it does not list.
fn describe(all: &[Candidate], address: IpAddr) -> Interface {
    let interfaces = || all.iter().map(|(interface, _)| interface);
    let is_kin = |it: &&Interface| {
        address.is_loopback()
            && it.address.is_loopback()
            && it.address.is_ipv4() == address.is_ipv4()
    };
    match interfaces().find(|it| it.address == address).or_else(|| interfaces().find(is_kin)) {
        Some(it) => Interface::new(it.name.clone(), address, it.prefix),
        None => Interface::new(String::new(), address, if address.is_ipv4() { 32 } else { 128 }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOST: [(&str, &str, bool); 8] = [
        ("lo", "127.0.0.1", true),
        ("lo", "::1", true),
        ("eth0", "10.0.0.1", true),
        ("eth0", "fe80::1", true),
        ("eth1", "10.0.1.1", true),
        ("eth1", "fd00::1", true),
        ("eth2", "10.0.2.1", false),
        ("docker0", "172.17.0.1", true),
    ];

    /// The addresses that are selected, or the error.
    fn outcome(settings: &[(&str, &str)], given: &[&str]) -> String {
        let mut config = Config::default();
        settings.iter().for_each(|(name, value)| config.set(name, value).unwrap());
        let all = HOST.map(|(name, address, up)| {
            let address = address.parse().unwrap();
            (Interface::new(name.to_owned(), address, 24), obstacle(&config, address, up))
        });
        let given: Vec<SocketAddr> = given.iter().map(|text| text.parse().unwrap()).collect();
        match select(&config, &all, &given) {
            Ok(list) => list.iter().map(|it| it.address.to_string()).collect::<Vec<_>>().join(" "),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn the_default_leaves_out_loopback_link_local_and_what_is_down() {
        assert_eq!(outcome(&[], &[]), "10.0.0.1 10.0.1.1 fd00::1 172.17.0.1");
    }

    #[test]
    fn filters_go_by_name_and_by_subnet() {
        assert_eq!(outcome(&[("if_include", "10.0.0.0/16")], &[]), "10.0.0.1 10.0.1.1");
        assert_eq!(outcome(&[("if_include", "eth1")], &[]), "10.0.1.1 fd00::1");
        assert_eq!(outcome(&[("if_exclude", "lo,eth")], &[]), "172.17.0.1");
    }

    #[test]
    fn a_disabled_family_is_left_out() {
        assert_eq!(outcome(&[("disable_family", "4")], &[]), "fd00::1");
        assert_eq!(outcome(&[("disable_family", "6")], &[]), "10.0.0.1 10.0.1.1 172.17.0.1");
    }

    #[test]
    fn loopback_serves_when_nothing_else_remains() {
        assert_eq!(outcome(&[("if_exclude", "lo,eth,docker")], &[]), "127.0.0.1 ::1");
    }

    #[test]
    fn an_include_that_selects_nothing_is_an_error_and_no_fallback() {
        assert!(outcome(&[("if_include", "eth0,ib0")], &[]).contains("`ib0` matches no address"));
        let down = outcome(&[("if_include", "eth2")], &[]);
        assert!(down.starts_with("no usable") && down.contains("eth2 (the interface is down)"));
    }

    #[test]
    fn given_addresses_override_the_filters() {
        let given = ["127.0.0.9:1", "10.0.0.1:1", "[::ffff:10.0.0.1]:1"];
        assert_eq!(outcome(&[("if_include", "ib0")], &given), "127.0.0.9 10.0.0.1");
    }

    #[test]
    fn a_wildcard_means_the_selected_addresses_and_loopback() {
        assert_eq!(outcome(&[], &["0.0.0.0:1"]), "10.0.0.1 10.0.1.1 172.17.0.1 127.0.0.1");
        assert_eq!(outcome(&[("if_include", "eth1")], &["[::]:1"]), "10.0.1.1 fd00::1");
    }
}

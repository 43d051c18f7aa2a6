//! An address of the host, and how much use it is likely to be.

use crate::sys::host::netlink::Device;
use sctp_btl_proto::{Interface, InterfaceFilter};
use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

/// As many as a card holds.
const MOST_ADDRESSES: usize = 64;
/// On a crowded host, more of one interface's addresses only lengthen its peers' dials.
const MOST_OF_AN_INTERFACE: usize = 8;

#[derive(Clone, Debug)]
pub(super) struct Candidate {
    pub(super) interface: Interface,
    pub(super) device: Device,
    pub(super) is_up: bool,
    pub(super) has_carrier: bool,
    pub(super) is_bindable: bool,
}

impl Candidate {
    /// An alternative name matches only whole, or excluding `en` would also take most `eth0`s.
    pub(super) fn is_in(&self, filters: &[InterfaceFilter]) -> bool {
        filters.iter().any(|filter| {
            let names = [&self.interface.name, &self.device.name];
            names.iter().any(|name| filter.matches(name, self.interface.address))
                || self.device.alternative_names.iter().any(|name| *name == filter.to_string())
        })
    }

    /// Lower for an interface that is more likely to lead to other hosts.
    pub(super) fn remoteness(&self) -> u8 {
        let is_inward = matches!(self.device.kind.as_str(), "bridge" | "dummy");
        match self.has_carrier {
            false => 2,
            true => u8::from(is_inward && !self.device.has_default_route),
        }
    }

    /// `None` for an address that has a subnet to itself, as a service's has.
    fn subnet(&self) -> Option<(bool, u128)> {
        let (bits, width) = match self.interface.address {
            IpAddr::V4(address) => (address.to_bits().into(), 32),
            IpAddr::V6(address) => (address.to_bits(), 128),
        };
        let host_bits = width - u32::from(self.interface.prefix);
        (host_bits > 0).then(|| (width == 32, bits.checked_shr(host_bits).unwrap_or(0)))
    }
}

/// How many addresses a process may take, each of which may need two listeners.
pub(crate) fn room(descriptor_limit: usize) -> usize {
    (descriptor_limit / 8).clamp(2, MOST_ADDRESSES)
}

/// Those of `selected` to keep when there is `room` for only some: interfaces take turns, and each
/// gives one address of every subnet first.
pub(super) fn most_useful(mut selected: Vec<&Candidate>, room: usize) -> HashSet<IpAddr> {
    let mut subnets = HashSet::new();
    let mut turns = HashMap::new();
    let mut ranked = Vec::new();
    let adds_nothing: HashMap<_, _> = (selected.iter())
        .map(|it| {
            let is_new =
                it.subnet().is_some_and(|subnet| subnets.insert((&it.device.name, subnet)));
            (it.interface.address, !is_new)
        })
        .collect();
    selected.sort_by_key(|it| adds_nothing[&it.interface.address]);
    for it in selected {
        let turn = turns.entry(&it.device.name).and_modify(|turn| *turn += 1).or_insert(0);
        if *turn < MOST_OF_AN_INTERFACE {
            let (address, device) = (it.interface.address, &it.device);
            let doubts =
                [adds_nothing[&address], !device.has_default_route, !device.kind.is_empty()];
            ranked.push(((*turn > 0, it.remoteness(), *turn, doubts), address));
        }
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().take(room).map(|(_, address)| address).collect()
}

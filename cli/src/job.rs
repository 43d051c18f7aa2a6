//! How a process gets its sockets and learns of its peers.

use crate::exit::usage;
use crate::options::Common;
use anyhow::{Context, Result};
use sctp_btl_driver::settings::{Address, PeersFile};
use sctp_btl_driver::{BindError, Driver, Readiness};
use sctp_btl_poll::{Card, Config, Name, PeerId};
use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::path::Path;

/// The command line's processes are all of job 0; keys keep jobs apart.
pub(crate) fn name(rank: u32) -> Name {
    Name::new(0, rank)
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).context("cannot get random bytes")?;
    Ok(bytes)
}

/// Binds `rank` to the interfaces that the parameters select.
pub(crate) fn bind<R: Readiness>(common: &Common, rank: u32) -> Result<Driver<R>> {
    Driver::bind(common.config().clone(), name(rank), common.auth()?).map_err(bind_error)
}

/// Every rank's card, from a peers file that lists `rank` and at least one other.
pub(crate) fn read_cards(path: &Path, rank: u32) -> Result<Vec<Card>> {
    let file = PeersFile::read(path)?;
    let (last, path) = (file.addresses().len() - 1, path.display());
    if rank as usize > last {
        return Err(usage(format!("{path}: rank {rank} is missing; it lists ranks 0 to {last}")));
    }
    if last == 0 {
        return Err(usage(format!("{path}: it lists only rank 0, which has no peer")));
    }
    let ranks = file.resolve()?.into_iter().zip(0..);
    Ok(ranks.map(|(addresses, rank)| Card::new(name(rank), addresses)).collect())
}

/// Binds the addresses of a card, under its name.
pub(crate) fn bind_card<R: Readiness>(common: &Common, own: &Card) -> Result<Driver<R>> {
    let config = common.config();
    let mut addresses: Vec<_> = own.addresses().collect();
    // A name such as localhost also resolves to a family that may be turned off.
    if addresses.iter().any(|address| is_enabled(config, address)) {
        addresses.retain(|address| is_enabled(config, address));
    }
    Driver::bind_to(config.clone(), own.name(), common.auth()?, &addresses).map_err(bind_error)
}

fn is_enabled(config: &Config, address: &SocketAddr) -> bool {
    match address.ip() {
        IpAddr::V4(_) => config.disable_family() != Some(4),
        IpAddr::V6(_) if config.disable_family() == Some(6) => false,
        IpAddr::V6(ip) => !ip.is_loopback() || UdpSocket::bind((ip, 0)).is_ok(),
    }
}

/// Binds rank 0 to `address`, taking any dialler that proves the key.
pub(crate) fn listen<R: Readiness>(common: &Common, address: &Address) -> Result<Driver<R>> {
    let mut driver = bind_card(common, &Card::new(name(0), address.resolve()?))?;
    driver.transport().accept_any(true);
    let bound: Vec<_> = driver.card().addresses().map(|address| address.to_string()).collect();
    let text = format!("listening on {}", bound.join(","));
    // The user cannot know a port that the system chose.
    if address.has_port_zero() && common.child.is_none() {
        io::stderr().write_all(format!("sctp-btl: {text}\n").as_bytes())?;
    } else {
        log::info!("{text}");
    }
    Ok(driver)
}

/// Binds `rank` and starts to dial rank 0 at `address`.
pub(crate) fn connect<R: Readiness>(
    common: &Common,
    rank: u32,
    address: &Address,
) -> Result<(Driver<R>, PeerId)> {
    if address.has_port_zero() {
        return Err(usage(format!("cannot connect to {address}: port 0 cannot be dialled")));
    }
    let remote = address.resolve()?;
    // Loopback is reached only from loopback, which the default interfaces leave out.
    let mut driver = if remote.iter().all(|address| address.ip().is_loopback()) {
        bind_card(common, &Card::new(name(rank), loopback_like(&remote)))?
    } else {
        bind(common, rank)?
    };
    let peer = driver.transport().add_peer(&Card::new(name(0), remote))?;
    driver.transport().connect(peer)?;
    Ok((driver, peer))
}

fn loopback_like(remote: &[SocketAddr]) -> impl Iterator<Item = SocketAddr> {
    let own = [(Ipv4Addr::LOCALHOST, 0).into(), (Ipv6Addr::LOCALHOST, 0).into()];
    own.into_iter().filter(|own: &SocketAddr| remote.iter().any(|a| a.is_ipv4() == own.is_ipv4()))
}

/// Tells bad parameters from a host that lacks something.
pub(crate) fn bind_error(error: BindError) -> anyhow::Error {
    match error {
        BindError::Config(_) | BindError::NoSuchInterface(_) | BindError::MixedPorts(..) => {
            usage(error)
        }
        _ => error.into(),
    }
}

//! Regions, puts, gets and atomics.

use super::codes::{SCTP_BTL_ATOMIC, SCTP_BTL_READ, SCTP_BTL_WRITE};
use super::types::{Handle, Key, Peer, Region};
use crate::completions::Cookie;
use crate::error::{Error, Result};
use crate::pointers::lend;
use crate::pointers::required;
use crate::registry::locked;
use sctp_btl_epoll::{OpId, PeerId, RegionId, Remote, Rights, Stale, Transport};
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

fn rights_of(bits: u32) -> Result<Rights> {
    if bits & !(SCTP_BTL_READ | SCTP_BTL_WRITE | SCTP_BTL_ATOMIC) != 0 {
        return Err(Error::invalid(format!("unknown rights in {bits:#x}")));
    }
    let right = |bit, right| if bits & bit == 0 { Rights::NONE } else { right };
    Ok(right(SCTP_BTL_READ, Rights::READ)
        | right(SCTP_BTL_WRITE, Rights::WRITE)
        | right(SCTP_BTL_ATOMIC, Rights::ATOMIC))
}

/// `begin` gives the operation, and any region that is to end with it.
fn start(
    transport: *mut Handle,
    peer: Peer,
    key: Option<&Key>,
    cookie: *mut c_void,
    begin: impl FnOnce(&mut Transport, PeerId, Remote) -> Result<(OpId, Option<RegionId>)>,
) -> c_int {
    locked(transport, |endpoint| {
        let remote = Remote::from_bytes(required(key, "key")?.bytes);
        let peer = endpoint.mailbox.tokens.peer_id(peer);
        let (op, region) = begin(endpoint.transport(), peer, remote)?;
        endpoint.mailbox.completions.operations.insert(op, (Cookie(cookie), region));
        Ok(())
    })
}

/// Opens memory to the peers that are given `key`. It must stay valid until
/// SCTP_BTL_EVENT_RELEASED brings the cookie back, or until the close.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sctp_btl_register(
    transport: *mut Handle,
    base: *mut c_void,
    size: usize,
    rights: u32,
    cookie: *mut c_void,
    region: Option<&mut MaybeUninit<Region>>,
    key: Option<&mut MaybeUninit<Key>>,
) -> c_int {
    locked(transport, |endpoint| {
        let region = required(region, "the place for the region")?;
        let key = required(key, "the place for the key")?;
        // SAFETY: lent until it is released.
        let memory = Box::new(unsafe { lend(base, size, "base") }?);
        let (id, remote) = endpoint.transport().register(memory, rights_of(rights)?);
        endpoint.mailbox.completions.regions.insert(id, Cookie(cookie));
        region.write(endpoint.mailbox.tokens.region(id));
        key.write(Key { bytes: remote.to_bytes() });
        Ok(())
    })
}

/// Voids the region's key. SCTP_BTL_EVENT_RELEASED follows once nothing in flight uses it.
#[unsafe(no_mangle)]
pub extern "C" fn sctp_btl_deregister(transport: *mut Handle, region: Region) -> c_int {
    locked(transport, |endpoint| {
        let id = endpoint.mailbox.tokens.region_id(region);
        endpoint.mailbox.completions.regions.get(&id).ok_or(Stale)?;
        Ok(endpoint.transport().deregister(id)?)
    })
}

/// Writes `data` at `offset` of the peer's region. Leave it unchanged until SCTP_BTL_EVENT_DONE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sctp_btl_put(
    transport: *mut Handle,
    peer: Peer,
    key: Option<&Key>,
    offset: u64,
    data: *const c_void,
    size: usize,
    cookie: *mut c_void,
) -> c_int {
    start(transport, peer, key, cookie, |transport, peer, remote| {
        // SAFETY: lent until it is done.
        let data = unsafe { lend(data, size, "data") }?;
        Ok((data.put(transport, peer, (remote, offset))?, None))
    })
}

/// Reads from `offset` of the peer's region into `buffer`, which needs no registering. Leave it
/// alone until SCTP_BTL_EVENT_DONE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sctp_btl_get(
    transport: *mut Handle,
    peer: Peer,
    key: Option<&Key>,
    offset: u64,
    buffer: *mut c_void,
    size: usize,
    cookie: *mut c_void,
) -> c_int {
    start(transport, peer, key, cookie, |transport, peer, remote| {
        // SAFETY: lent, for writing, until it is done.
        let buffer = unsafe { lend(buffer, size, "buffer") }?;
        let (op, into) = buffer.get(transport, peer, (remote, offset))?;
        Ok((op, Some(into)))
    })
}

/// Adds to the 64-bit word at `offset` of the peer's region. The event's value is the old word.
#[unsafe(no_mangle)]
pub extern "C" fn sctp_btl_fetch_add(
    transport: *mut Handle,
    peer: Peer,
    key: Option<&Key>,
    offset: u64,
    value: u64,
    cookie: *mut c_void,
) -> c_int {
    start(transport, peer, key, cookie, |transport, peer, remote| {
        Ok((transport.fetch_add(peer, remote, offset, value)?, None))
    })
}

/// Stores `desired` in the 64-bit word at `offset` of the peer's region, if that holds `expected`.
/// The event's value is the old word.
#[unsafe(no_mangle)]
pub extern "C" fn sctp_btl_compare_swap(
    transport: *mut Handle,
    peer: Peer,
    key: Option<&Key>,
    offset: u64,
    expected: u64,
    desired: u64,
    cookie: *mut c_void,
) -> c_int {
    start(transport, peer, key, cookie, |transport, peer, remote| {
        Ok((transport.compare_swap(peer, remote, offset, expected, desired)?, None))
    })
}

//! What only the kernel's routing socket tells about interfaces.

use socket2::{Domain, Socket, Type};
use std::ffi::CStr;
use std::io::{self, ErrorKind, Read};
use std::iter;

const HEADER: usize = 16;
/// The lengths of `struct ifinfomsg` and `struct rtmsg`.
const LINK_HEADER: usize = 16;
const ROUTE_HEADER: usize = 12;
const IFLA_PROP_LIST: u16 = 52;
/// The kernel fills a datagram of a dump to 32 KiB at most.
const DATAGRAM: usize = 64 << 10;

/// A network interface.
#[derive(Clone, Debug, Default)]
pub(crate) struct Device {
    pub(crate) name: String,
    pub(crate) alternative_names: Vec<String>,
    /// Such as `bridge` or `veth`, and empty for hardware.
    pub(crate) kind: String,
    pub(crate) has_default_route: bool,
}

pub(crate) fn devices() -> io::Result<Vec<Device>> {
    let defaults = [libc::AF_INET, libc::AF_INET6].map(default_route);
    let links = ask(libc::RTM_GETLINK, libc::NLM_F_DUMP, &[0; LINK_HEADER])?;
    let describe = |link: &Vec<u8>| {
        let (header, rest) = link.split_at_checked(LINK_HEADER)?;
        let within = |kind| attribute(rest, kind).unwrap_or_default();
        Some(Device {
            name: text(attribute(rest, libc::IFLA_IFNAME)?),
            alternative_names: attributes(within(IFLA_PROP_LIST)).map(|a| text(a.1)).collect(),
            kind: attribute(within(libc::IFLA_LINKINFO), libc::IFLA_INFO_KIND)
                .map_or_else(String::new, text),
            has_default_route: defaults.iter().flatten().any(|index| *index == header[4..8]),
        })
    };
    Ok(links.iter().filter_map(describe).collect())
}

/// The index of the interface by which an address that no network has would be reached.
fn default_route(family: i32) -> Option<Vec<u8>> {
    let nowhere: &[u8] = match family {
        libc::AF_INET => &[192, 0, 2, 1],
        _ => &(0x2001_0db8_u128 << 96 | 1).to_be_bytes(),
    };
    let mut request = vec![0; ROUTE_HEADER];
    (request[0], request[1]) = (family as u8, nowhere.len() as u8 * 8);
    request.extend([4 + nowhere.len() as u16, libc::RTA_DST].map(u16::to_ne_bytes).as_flattened());
    request.extend(nowhere);
    let route = ask(libc::RTM_GETROUTE, libc::NLM_F_ACK, &request).ok()?.pop()?;
    attribute(route.get(ROUTE_HEADER..)?, libc::RTA_OIF).map(Vec::from)
}

/// The body of each answer. An error that the kernel reports leaves none.
fn ask(kind: u16, flags: i32, body: &[u8]) -> io::Result<Vec<Vec<u8>>> {
    let protocol = Some(libc::NETLINK_ROUTE.into());
    let mut socket = Socket::new(Domain::from(libc::AF_NETLINK), Type::DGRAM, protocol)?;
    let len = ((HEADER + body.len()) as u32).to_ne_bytes();
    let words = [kind, (libc::NLM_F_REQUEST | flags) as u16].map(u16::to_ne_bytes);
    socket.send(&[&len, words.as_flattened(), &[0; 8], body].concat())?;
    let (mut answers, mut buffer) = (Vec::new(), vec![0; DATAGRAM]);
    loop {
        let len = crate::sys::restart(|| socket.read(&mut buffer))?;
        let mut rest = &buffer[..len];
        while let Some(&[a, b, c, d, e, f, ..]) = rest.first_chunk::<HEADER>() {
            if matches!(u16::from_ne_bytes([e, f]).into(), libc::NLMSG_DONE | libc::NLMSG_ERROR) {
                return Ok(answers);
            }
            let len = u32::from_ne_bytes([a, b, c, d]) as usize;
            answers.push(rest.get(HEADER..len).ok_or(ErrorKind::InvalidData)?.to_vec());
            rest = rest.get(len.next_multiple_of(4)..).unwrap_or_default();
        }
    }
}

fn attributes(mut rest: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    iter::from_fn(move || {
        let &[a, b, c, d] = rest.first_chunk()?;
        let len = usize::from(u16::from_ne_bytes([a, b]));
        let value = rest.get(4..len)?;
        rest = rest.get(len.next_multiple_of(4)..).unwrap_or_default();
        Some((u16::from_ne_bytes([c, d]) & libc::NLA_TYPE_MASK as u16, value))
    })
}

fn attribute(all: &[u8], kind: u16) -> Option<&[u8]> {
    attributes(all).find(|attribute| attribute.0 == kind).map(|attribute| attribute.1)
}

fn text(value: &[u8]) -> String {
    CStr::from_bytes_until_nul(value).unwrap_or_default().to_string_lossy().into_owned()
}

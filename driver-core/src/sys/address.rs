//! Socket addresses as the bytes that SCTP's options and notifications hold.

use std::net::{IpAddr, SocketAddr};

/// A `sockaddr_storage`.
pub(crate) type Storage = [u8; 128];

const V4: u16 = libc::AF_INET as u16;
const V6: u16 = libc::AF_INET6 as u16;
const V4_LEN: usize = size_of::<libc::sockaddr_in>();
const V6_LEN: usize = size_of::<libc::sockaddr_in6>();

pub(crate) fn store(address: SocketAddr) -> Storage {
    let mut bytes = [0; 128];
    bytes[..2].copy_from_slice(&if address.is_ipv4() { V4 } else { V6 }.to_ne_bytes());
    bytes[2..4].copy_from_slice(&address.port().to_be_bytes());
    match address.ip() {
        IpAddr::V4(ip) => bytes[4..8].copy_from_slice(&ip.octets()),
        IpAddr::V6(ip) => bytes[8..24].copy_from_slice(&ip.octets()),
    }
    bytes
}

/// Lays addresses end to end, each at its own length.
pub(crate) fn pack(addresses: &[SocketAddr]) -> Vec<u8> {
    let len = |address: SocketAddr| if address.is_ipv4() { V4_LEN } else { V6_LEN };
    addresses.iter().flat_map(|&address| store(address).into_iter().take(len(address))).collect()
}

/// Undoes [`pack`], up to the first entry that is not an address. Mapped ones come out as IPv4.
pub(crate) fn unpack(mut bytes: &[u8]) -> impl Iterator<Item = SocketAddr> {
    std::iter::from_fn(move || {
        let (ip, len) = match u16::from_ne_bytes(*bytes.first_chunk()?) {
            V4 => (IpAddr::from(*bytes.get(4..)?.first_chunk::<4>()?), V4_LEN),
            V6 => (IpAddr::from(*bytes.get(8..)?.first_chunk::<16>()?), V6_LEN),
            _ => return None,
        };
        let port = u16::from_be_bytes([bytes[2], bytes[3]]);
        bytes = bytes.get(len..)?;
        Some(SocketAddr::new(ip.to_canonical(), port))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mixed_families_survive_packing_and_a_cut_list_ends_early() {
        let list = ["10.1.2.3:80", "[fd00::7]:513", "127.0.0.1:65535"].map(|a| a.parse().unwrap());
        let bytes = pack(&list);
        assert_eq!(bytes.len(), 16 + 28 + 16);
        assert_eq!(bytes[2..8], [0, 80, 10, 1, 2, 3]);
        assert!(unpack(&bytes).eq(list));
        assert_eq!(unpack(&bytes[..43]).count(), 1);
    }

    #[test]
    fn a_mapped_address_reads_as_ipv4() {
        let stored = store("[::ffff:10.0.0.1]:9".parse().unwrap());
        assert!(unpack(&stored).eq(["10.0.0.1:9".parse().unwrap()]));
    }
}

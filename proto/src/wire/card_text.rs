//! A card as one line: `sctp-btl:1;7.0;sctp+tcp;little;2a;10.0.0.1:5000/24@0,[fd00::1]:5000/64@0`.

use crate::wire::card::{Address, Card};
use crate::wire::card_error::{CARD_VERSION, CardError, MAX_ADDRESSES};
use crate::wire::header::ByteOrder;
use alloc::vec::Vec;
use core::fmt;
use core::net::SocketAddr;
use core::str::FromStr;

const SCHEME: &str = "sctp-btl:";
const CARRIERS: [&str; 4] = ["none", "sctp", "tcp", "sctp+tcp"];

impl fmt::Display for Card {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let carriers = CARRIERS[usize::from(self.sctp) + 2 * usize::from(self.tcp)];
        let order = if self.byte_order == ByteOrder::Big { "big" } else { "little" };
        write!(f, "{SCHEME}{CARD_VERSION};{};{carriers};{order};{:x};", self.name, self.host)?;
        for (i, address) in self.addresses.iter().enumerate() {
            write!(f, "{}{}", if i == 0 { "" } else { "," }, address.socket)?;
            if let Some(prefix) = address.prefix {
                write!(f, "/{prefix}")?;
            }
            write!(f, "@{}", address.interface)?;
        }
        Ok(())
    }
}

impl FromStr for Card {
    type Err = CardError;

    fn from_str(text: &str) -> Result<Card, CardError> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let text =
            text.strip_prefix(SCHEME).ok_or(CardError::Invalid("`sctp-btl:` at its start"))?;
        let mut fields = text.splitn(6, ';');
        let mut field = || fields.next().ok_or(CardError::Truncated);
        let version = field()?.parse().map_err(|_| CardError::Invalid("version"))?;
        if version != CARD_VERSION {
            return Err(CardError::Version(version));
        }
        let name = field()?.parse()?;
        let carriers = field()?;
        let carriers = CARRIERS.iter().position(|&known| known == carriers);
        let carriers = carriers.ok_or(CardError::Invalid("list of carriers"))?;
        let byte_order = match field()? {
            "little" => ByteOrder::Little,
            "big" => ByteOrder::Big,
            _ => return Err(CardError::Invalid("byte order")),
        };
        let host = u64::from_str_radix(field()?, 16).map_err(|_| CardError::Invalid("host id"))?;
        let mut addresses = Vec::new();
        for address in field()?.split_terminator(',') {
            if addresses.len() == MAX_ADDRESSES {
                return Err(CardError::TooManyAddresses);
            }
            addresses.push(parse_address(address).ok_or(CardError::Invalid("address"))?.checked()?);
        }
        let (sctp, tcp) = (carriers & 1 != 0, carriers & 2 != 0);
        Ok(Card { name, sctp, tcp, byte_order, host, addresses })
    }
}

fn parse_address(text: &str) -> Option<Address> {
    let (text, interface) = text.split_once('@')?;
    let (socket, prefix) = match text.split_once('/') {
        Some((socket, prefix)) => (socket, Some(prefix.parse().ok()?)),
        None => (text, None),
    };
    let socket: SocketAddr = socket.parse().ok()?;
    let socket = SocketAddr::new(socket.ip().to_canonical(), socket.port());
    Some(Address { socket, prefix, interface: interface.parse().ok()? })
}

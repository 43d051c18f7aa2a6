use crate::error::Fault;
use crate::wire::card::Card;
use crate::wire::control::SHORT_BODY;
use crate::wire::cursor::Cursor;
use crate::wire::name::Name;
use alloc::vec::Vec;
use bytes::BufMut;

const MAGIC: [u8; 4] = *b"SBTL";
const VERSION: u8 = 1;
/// In place of a rail: the connection ends after the proofs.
pub(crate) const PROBE: u8 = 255;
pub(crate) const MAX_RAILS: u8 = 16;

/// The first frame of a native connection, in each direction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Hello {
    pub(crate) rail: u8,
    pub(crate) to: Name,
    pub(crate) nonce: u128,
    pub(crate) max_message_size: u64,
    pub(crate) card: Card,
}

impl Hello {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let card = self.card.to_bytes();
        let mut out = Vec::new();
        out.put_slice(&MAGIC);
        out.put_slice(&[VERSION, VERSION, self.rail, 0]);
        let features = 0;
        out.put_u64(features);
        out.put_u64(self.to.to_bits());
        out.put_u128(self.nonce);
        out.put_u64(self.max_message_size);
        out.put_u16(card.len() as u16);
        out.put_slice(&card);
        out
    }

    /// Skips features and trailing bytes, which are room for later releases.
    pub(crate) fn decode(body: &[u8]) -> Result<Hello, Fault> {
        let mut body = Cursor::new(body, SHORT_BODY);
        if body.array()? != MAGIC {
            return Err(Fault::Malformed("the hello is not sctp-btl's"));
        }
        let [oldest, newest, rail, _] = body.array()?;
        if !(oldest..=newest).contains(&VERSION) {
            return Err(Fault::Version);
        }
        if rail >= MAX_RAILS && rail != PROBE {
            return Err(Fault::Malformed("no such rail"));
        }
        let _features = body.u64()?;
        let to = Name::from_bits(body.u64()?);
        let nonce = u128::from_be_bytes(body.array()?);
        let max_message_size = body.u64()?;
        let card_len = usize::from(body.u16()?);
        let card = body.rest.get(..card_len).and_then(|card| Card::from_bytes(card).ok());
        let card = card.ok_or(Fault::Malformed("the hello's card is invalid"))?;
        Ok(Hello { rail, to, nonce, max_message_size, card })
    }
}

/// The payload protocol id of SCTP records for the side that chose `nonce`. Never 0, which marks
/// records written before that nonce was known.
pub(crate) fn stamp(nonce: u128) -> u32 {
    (nonce >> 96) as u32 | 1 << 31
}

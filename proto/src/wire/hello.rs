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
/// In place of a rail: the connection joins a session as a further path.
pub(crate) const JOIN: u8 = 254;
pub(crate) const MAX_RAILS: u8 = 16;

/// The bits of a hello's features.
pub(crate) mod feature {
    /// Slices carry their offsets, so a session can have several paths.
    pub(crate) const PATHS: u64 = 1;
    pub(crate) const CAN_SEAL: u64 = 2;
    pub(crate) const WANTS_SEAL: u64 = 4;
    pub(crate) const MUST_SEAL: u64 = 8;
    /// The other end's address is this host's.
    pub(crate) const NEAR: u64 = 16;
}

/// The first frame of a native connection, in each direction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Hello {
    pub(crate) rail: u8,
    pub(crate) to: Name,
    pub(crate) nonce: u128,
    pub(crate) max_message_size: u64,
    pub(crate) card: Card,
    pub(crate) features: u64,
    /// The sender's `paths`.
    pub(crate) most_paths: u8,
    /// The session that a `JOIN` is for.
    pub(crate) session: u64,
    /// A cipher, and the sender's public key for this connection.
    pub(crate) sealing: Option<(u8, [u8; 32])>,
}

impl Hello {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let card = self.card.to_bytes();
        let mut out = Vec::new();
        out.put_slice(&MAGIC);
        out.put_slice(&[VERSION, VERSION, self.rail, 0]);
        out.put_u64(self.features);
        out.put_u64(self.to.to_bits());
        out.put_u128(self.nonce);
        out.put_u64(self.max_message_size);
        out.put_u16(card.len() as u16);
        out.put_slice(&card);
        if self.has(feature::PATHS) {
            out.put_u8(self.most_paths);
            out.put_u64(self.session);
        }
        if let Some((cipher, key)) = &self.sealing {
            out.put_u8(*cipher);
            out.put_slice(key);
        }
        out
    }

    pub(crate) fn has(&self, feature: u64) -> bool {
        self.features & feature != 0
    }

    /// Skips unknown features and trailing bytes, which are room for later releases.
    pub(crate) fn decode(body: &[u8]) -> Result<Hello, Fault> {
        let mut body = Cursor::new(body, SHORT_BODY);
        if body.array()? != MAGIC {
            return Err(Fault::Malformed("the hello is not sctp-btl's"));
        }
        let [oldest, newest, rail, _] = body.array()?;
        if !(oldest..=newest).contains(&VERSION) {
            return Err(Fault::Version);
        }
        if rail >= MAX_RAILS && rail != PROBE && rail != JOIN {
            return Err(Fault::Malformed("no such rail"));
        }
        let features = body.u64()?;
        let to = Name::from_bits(body.u64()?);
        let nonce = u128::from_be_bytes(body.array()?);
        let max_message_size = body.u64()?;
        let card_len = usize::from(body.u16()?);
        let card = body.rest.get(..card_len).and_then(|card| Card::from_bytes(card).ok());
        let card = card.ok_or(Fault::Malformed("the hello's card is invalid"))?;
        let mut hello = Hello {
            rail,
            to,
            nonce,
            max_message_size,
            card,
            features,
            most_paths: 1,
            session: 0,
            sealing: None,
        };
        body.rest = &body.rest[card_len..];
        if hello.has(feature::PATHS) {
            ([hello.most_paths], hello.session) = (body.array()?, body.u64()?);
            if let (true, Ok([cipher]), Ok(key)) =
                (hello.has(feature::CAN_SEAL), body.array(), body.array())
            {
                hello.sealing = Some((cipher, key));
            }
        }
        Ok(hello)
    }
}

/// The payload protocol id of SCTP records for the side that chose `nonce`. Never 0, which marks
/// records written before that nonce was known.
pub(crate) fn stamp(nonce: u128) -> u32 {
    (nonce >> 96) as u32 | 1 << 31
}

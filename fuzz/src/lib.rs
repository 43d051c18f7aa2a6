//! Frames that are nearly right, which reach further into a transport than random bytes do.

use arbitrary::Arbitrary;
use sctp_btl_proto::parts::Header;
use sctp_btl_proto::{ByteOrder, Card, Config, Name};

const HELLO: u8 = 16;
const DATA: u8 = 20;

/// Mostly a value that is plausible as a length or a count.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Number {
    Tiny(u8),
    Small(u16),
    /// Within one of a power of two.
    Edge(u8, i8),
    Any(u64),
}

impl Number {
    pub fn value(self) -> u64 {
        match self {
            Number::Tiny(value) => value.into(),
            Number::Small(value) => value.into(),
            Number::Edge(bits, side) => {
                1u64.unbounded_shl((bits % 65).into()).wrapping_add_signed(side.signum().into())
            }
            Number::Any(value) => value,
        }
    }
}

/// Part of a frame's body.
#[derive(Arbitrary, Debug)]
pub enum Field {
    Number(Number),
    Bytes(Vec<u8>),
    Filler(u16),
    /// The key of one of the receiver's regions.
    Key(u8),
}

/// A header and a body, whose size is true unless `lie` is set.
#[derive(Arbitrary, Debug)]
pub struct Plain {
    kind: u8,
    tag: u8,
    count: u8,
    spare: Number,
    lie: Option<Number>,
    body: Vec<Field>,
}

/// What a connection carries.
#[derive(Arbitrary, Debug)]
pub enum Frame {
    Junk(Vec<u8>),
    Plain(Plain),
    /// A lane's frames, of which the last may be cut short.
    Data {
        flags: u8,
        lane: u8,
        acknowledged: Number,
        frames: Vec<Plain>,
        cut: Option<u8>,
    },
    Hello {
        rail: u8,
        to: Option<Name>,
        nonce: u128,
        limit: Number,
        card: Option<Card>,
    },
}

/// What a frame may need to know of its receiver and its supposed sender.
pub struct Scene<'a> {
    pub receiver: Name,
    pub sender: &'a Card,
    pub keys: &'a [[u8; 16]],
    pub order: ByteOrder,
}

impl Scene<'_> {
    pub fn encode(&self, frame: &Frame) -> Vec<u8> {
        match frame {
            Frame::Junk(bytes) => bytes.clone(),
            Frame::Plain(plain) => self.plain(plain, 32),
            Frame::Data { flags, lane, acknowledged, frames, cut } => {
                let mut body: Vec<u8> = frames.iter().flat_map(|it| self.plain(it, 8)).collect();
                body.truncate(body.len().saturating_sub(cut.unwrap_or(0).into()));
                let (count, spare) = (u16::from(lane % 6), acknowledged.value() as u32);
                self.framed(Header { tag: flags % 4, kind: DATA, count, spare, size: 0 }, &body)
            }
            Frame::Hello { rail, to, nonce, limit, card } => {
                let to = to.unwrap_or(self.receiver);
                let card = card.as_ref().unwrap_or(self.sender).to_bytes();
                let fields: [&[u8]; 9] = [
                    b"SBTL",
                    &[1, 1, *rail, 0],
                    &[0; 8],
                    &to.job.to_be_bytes(),
                    &to.rank.to_be_bytes(),
                    &nonce.to_be_bytes(),
                    &limit.value().to_be_bytes(),
                    &(card.len() as u16).to_be_bytes(),
                    &card,
                ];
                self.framed(Header { kind: HELLO, ..Header::default() }, &fields.concat())
            }
        }
    }

    fn framed(&self, header: Header, body: &[u8]) -> Vec<u8> {
        [&Header { size: body.len() as u64, ..header }.encode(self.order), body].concat()
    }

    fn plain(&self, plain: &Plain, kinds: u8) -> Vec<u8> {
        let mut body = Vec::new();
        for field in &plain.body {
            match field {
                Field::Number(number) if self.order == ByteOrder::Big => {
                    body.extend(number.value().to_be_bytes());
                }
                Field::Number(number) => body.extend(number.value().to_le_bytes()),
                Field::Bytes(bytes) => body.extend(bytes),
                Field::Filler(len) => body.resize(body.len() + usize::from(len % 5000), 0xee),
                Field::Key(index) => {
                    body.extend(self.keys.get(usize::from(index % 2)).into_iter().flatten())
                }
            }
        }
        let header = Header {
            tag: plain.tag,
            kind: plain.kind % kinds,
            count: plain.count.into(),
            spare: plain.spare.value() as u32,
            size: plain.lie.map_or(body.len() as u64, Number::value),
        };
        [&header.encode(self.order)[..], &body].concat()
    }
}

/// The carrier and the wire.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Style {
    pub sctp: bool,
    one_to_one: bool,
    peel_off: bool,
    classic: (bool, bool),
}

impl Style {
    pub fn is_classic(self) -> bool {
        self.classic == (true, true)
    }

    pub fn order(self) -> ByteOrder {
        if self.is_classic() { ByteOrder::HOST } else { ByteOrder::Big }
    }

    /// Small limits, so that a short input reaches them.
    pub fn config(self) -> Config {
        let mut config = Config::default();
        for (name, value) in [
            ("carrier", if self.sctp { "sctp" } else { "tcp" }),
            ("if_11", if self.one_to_one { "1" } else { "0" }),
            ("peel_off", if self.peel_off { "8" } else { "0" }),
            ("wire", if self.is_classic() { "classic" } else { "native" }),
            ("lanes", "2"),
            ("window", "8k"),
            ("endpoint_cache", "2k"),
            ("memory_limit", "64k"),
            ("free_list_num", "1"),
            ("free_list_inc", "1"),
            ("peer_timeout", "5s"),
        ] {
            config.set(name, value).expect("these are valid");
        }
        config
    }
}

//! The frames of a native connection, other than the lane bytes inside `DATA`.

use crate::error::Fault;
use crate::wire::cursor::Cursor;
use crate::wire::header::{ByteOrder, Header, kind};
use crate::wire::lane::WireLane;
use crate::wire::name::Name;
use alloc::vec::Vec;
use bytes::{Buf, BufMut};

/// The longest body of any frame but `DATA`.
pub(crate) const MAX_BODY: u64 = 4096;
/// `DATA` flag: acknowledge without delay.
pub(crate) const PROMPT: u8 = 1;
/// `DATA` flag: this frame uses up a `GRANT`.
pub(crate) const GRANTED: u8 = 2;
pub(super) const SHORT_BODY: Fault = Fault::Malformed("the body is too short");
/// A `SLICE`'s offset and acknowledgement.
pub(crate) const SLICE_HEAD: usize = 16;
const PROOF_LEN: u64 = 32;
const COUNT_LEN: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Control<'a> {
    Hello(&'a [u8]),
    Proof(&'a [u8]),
    Resume { session: u64, counts: Counts<'a> },
    Refuse(Fault),
    Goodbye,
    Steer(Steer),
}

/// The frames that regulate a path's flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Steer {
    Ack { lane: WireLane, received: u32 },
    Credit { limit: u64 },
    Ask { spent: u64, need: u64 },
    Window { size: u32, on_demand: bool },
    Want(u32),
    Grant(u32),
    Received { lane: WireLane, count: u64 },
    Ping,
    Taken(u32),
    Room(u64),
    Retire,
}

impl Steer {
    #[inline(always)]
    pub(crate) fn append_to(self, out: &mut Vec<u8>) {
        Control::Steer(self).append_to(out);
    }
}

/// The bytes that one side has received on each lane; a lane that is not listed has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Counts<'a>(pub(crate) &'a [u8]);

/// A `RESUME` that has outlived its frame.
#[derive(Debug)]
pub(crate) struct Resume {
    pub(crate) session: u64,
    pub(crate) counts: Vec<u8>,
}

impl Counts<'_> {
    pub(crate) fn append(out: &mut Vec<u8>, lane: WireLane, received: u64) {
        out.put_u16(lane.0);
        out.put_u64(received);
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = (WireLane, u64)> {
        self.0.chunks_exact(COUNT_LEN).map(|mut entry| (WireLane(entry.get_u16()), entry.get_u64()))
    }
}

impl<'a> Control<'a> {
    #[inline(always)]
    pub(crate) fn append_to(self, out: &mut Vec<u8>) {
        let mut frame = |header: Header, numbers: &[u64], rest: &[u8]| {
            let size = (8 * numbers.len() + rest.len()) as u64;
            out.put_slice(&Header { size, ..header }.encode(ByteOrder::Big));
            numbers.iter().for_each(|&number| out.put_u64(number));
            out.put_slice(rest);
        };
        let header = |kind, tag, spare| Header { spare, ..Header::new(kind, tag, 0) };
        match self {
            Control::Hello(body) => frame(header(kind::HELLO, 0, 0), &[], body),
            Control::Proof(mac) => frame(header(kind::PROOF, 0, 0), &[], mac),
            Control::Resume { session, counts } => {
                frame(header(kind::RESUME, 0, 0), &[session], counts.0);
            }
            Control::Refuse(fault) => {
                let (code, detail) = refusal_code(fault);
                frame(header(kind::REFUSE, code, 0), &[detail], &[]);
            }
            Control::Steer(Steer::Ack { lane, received }) => {
                frame(Header { count: lane.0, ..header(kind::ACK, 0, received) }, &[], &[]);
            }
            Control::Steer(Steer::Credit { limit }) => {
                frame(header(kind::CREDIT, 0, 0), &[limit], &[])
            }
            Control::Steer(Steer::Ask { spent, need }) => {
                frame(header(kind::ASK, 0, 0), &[spent, need], &[])
            }
            Control::Steer(Steer::Window { size, on_demand }) => {
                frame(header(kind::WINDOW, on_demand.into(), size), &[], &[]);
            }
            Control::Steer(Steer::Want(size)) => frame(header(kind::WANT, 0, size), &[], &[]),
            Control::Steer(Steer::Grant(size)) => frame(header(kind::GRANT, 0, size), &[], &[]),
            Control::Steer(Steer::Received { lane, count }) => {
                frame(Header { count: lane.0, ..header(kind::RECEIVED, 0, 0) }, &[count], &[])
            }
            Control::Steer(Steer::Ping) => frame(header(kind::PING, 0, 0), &[], &[]),
            Control::Steer(Steer::Taken(cost)) => frame(header(kind::TAKEN, 0, cost), &[], &[]),
            Control::Steer(Steer::Room(size)) => frame(header(kind::ROOM, 0, 0), &[size], &[]),
            Control::Steer(Steer::Retire) => frame(header(kind::RETIRE, 0, 0), &[], &[]),
            Control::Goodbye => frame(header(kind::GOODBYE, 0, 0), &[], &[]),
        }
    }

    #[inline]
    pub(crate) fn decode(header: Header, body: &'a [u8]) -> Result<Control<'a>, Fault> {
        let mut body = Cursor::new(body, SHORT_BODY);
        Ok(match header.kind {
            kind::HELLO => Control::Hello(body.rest),
            kind::PROOF => Control::Proof(body.rest),
            kind::RESUME => {
                let session = body.u64()?;
                if !body.rest.len().is_multiple_of(COUNT_LEN) {
                    return Err(Fault::Malformed("a count is cut short"));
                }
                Control::Resume { session, counts: Counts(body.rest) }
            }
            kind::REFUSE => Control::Refuse(refusal_fault(header.tag, body.u64()?)),
            kind::ACK => Control::Steer(Steer::Ack {
                lane: WireLane::checked(header.count)?,
                received: header.spare,
            }),
            kind::CREDIT => Control::Steer(Steer::Credit { limit: body.u64()? }),
            kind::ASK => Control::Steer(Steer::Ask { spent: body.u64()?, need: body.u64()? }),
            kind::WINDOW => {
                Control::Steer(Steer::Window { size: header.spare, on_demand: header.tag & 1 != 0 })
            }
            kind::WANT => Control::Steer(Steer::Want(header.spare)),
            kind::GRANT => Control::Steer(Steer::Grant(header.spare)),
            kind::RECEIVED => Control::Steer(Steer::Received {
                lane: WireLane::checked(header.count)?,
                count: body.u64()?,
            }),
            kind::PING => Control::Steer(Steer::Ping),
            kind::TAKEN => Control::Steer(Steer::Taken(header.spare)),
            kind::ROOM => Control::Steer(Steer::Room(body.u64()?)),
            kind::RETIRE => Control::Steer(Steer::Retire),
            kind::GOODBYE => Control::Goodbye,
            unknown => return Err(Fault::UnknownFrame(unknown)),
        })
    }
}

/// How much of a frame's body is gathered before it is acted on. Judges the header first.
#[inline]
pub(crate) fn head_len(header: Header) -> Result<usize, Fault> {
    match header.kind {
        kind::DATA => Ok(0),
        // The other side may think itself done, so a damaged length must not be waited for.
        kind::PROOF if header.size != PROOF_LEN => {
            Err(Fault::Malformed("a proof of the wrong length"))
        }
        kind::SLICE if header.size >= SLICE_HEAD as u64 => Ok(SLICE_HEAD),
        kind::SLICE => Err(SHORT_BODY),
        kind::HELLO..=kind::RETIRE if header.size <= MAX_BODY => Ok(header.size as usize),
        kind::HELLO..=kind::RETIRE => Err(Fault::Oversized { size: header.size, limit: MAX_BODY }),
        unknown => Err(Fault::UnknownFrame(unknown)),
    }
}

fn refusal_code(fault: Fault) -> (u8, u64) {
    match fault {
        Fault::WrongKey => (1, 0),
        Fault::WrongName(name) => (2, name.to_bits()),
        Fault::UnknownName => (3, 0),
        Fault::Version => (4, 0),
        Fault::Gone => (5, 0),
        Fault::Duplicate => (6, 0),
        Fault::Busy => (7, 0),
        Fault::Damaged => (8, 0),
        Fault::Unsealed => (9, 0),
        _ => (0, 0),
    }
}

fn refusal_fault(code: u8, detail: u64) -> Fault {
    match code {
        1 => Fault::WrongKey,
        2 => Fault::WrongName(Name::from_bits(detail)),
        3 => Fault::UnknownName,
        4 => Fault::Version,
        5 => Fault::Gone,
        6 => Fault::Duplicate,
        7 => Fault::Busy,
        8 => Fault::Damaged,
        9 => Fault::Unsealed,
        _ => Fault::Rejected,
    }
}

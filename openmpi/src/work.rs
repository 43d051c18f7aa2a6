//! An operation that Open MPI asked for, and how it is given to the transport.

use sctp_btl_driver::Loan;
use sctp_btl_epoll::{Bytes, Lane, Memory, OpId, PeerId, RegionId, Remote, SendError, Transport};

/// ob1 delivers in the order of sending, so a second lane would only make it copy and sort.
pub(crate) const LANE: u8 = 0;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Work {
    Send { tag: u8, head: Loan, body: Loan },
    Put { at: (Remote, u64), from: Loan },
    Get { at: (Remote, u64), into: Loan },
    FetchAdd { at: (Remote, u64), value: u64 },
    CompareSwap { at: (Remote, u64), expected: u64, new: u64 },
}

/// How an operation that the transport took will end.
pub(crate) enum Taken {
    /// Once written: the program may then compute for as long as it likes.
    Copied(u64),
    /// Once acknowledged: until then the transport may need the bytes again.
    InPlace(u64),
    /// Once done, with the region that was made for it.
    OneSided(OpId, Option<RegionId>),
}

impl Work {
    /// About how many bytes it moves, headers included.
    pub(crate) fn size(self) -> usize {
        64 + match self {
            Work::Send { head, body, .. } => head.byte_len() + body.byte_len(),
            Work::Put { from: loan, .. } | Work::Get { into: loan, .. } => loan.byte_len(),
            Work::FetchAdd { .. } | Work::CompareSwap { .. } => 0,
        }
    }

    pub(crate) fn start(self, transport: &mut Transport, id: PeerId) -> Result<Taken, SendError> {
        let op = match self {
            Work::Send { tag, head, body } => {
                return send(transport, id.lane(LANE), tag, head.as_static(), body.as_static());
            }
            Work::Put { at, from } => from.put(transport, id, at),
            Work::Get { at, into } => {
                return into
                    .get(transport, id, at)
                    .map(|(op, region)| Taken::OneSided(op, Some(region)));
            }
            Work::FetchAdd { at: (remote, offset), value } => {
                transport.fetch_add(id, remote, offset, value)
            }
            Work::CompareSwap { at: (remote, offset), expected, new } => {
                transport.compare_swap(id, remote, offset, expected, new)
            }
        };
        op.map(|op| Taken::OneSided(op, None))
    }
}

fn send(
    transport: &mut Transport,
    lane: Lane,
    tag: u8,
    head: &'static [u8],
    body: &'static [u8],
) -> Result<Taken, SendError> {
    if head.len() + body.len() <= transport.config().eager_limit() {
        return transport.send(lane, tag, &[head, body]).map(Taken::Copied);
    }
    // A packed fragment is all head.
    let (head, body) = if body.is_empty() { (body, head) } else { (head, body) };
    transport.send_bytes(lane, tag, head, &Bytes::from_static(body)).map(Taken::InPlace)
}

//! An operation that Open MPI asked for, and how it is given to the transport.

use crate::memory::Loan;
use sctp_btl_epoll::{
    Bytes, Lane, OpId, PeerId, RegionId, Remote, Rights, SendError, Span, Transport,
};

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
            Work::Send { head, body, .. } => head.len() + body.len(),
            Work::Put { from: loan, .. } | Work::Get { into: loan, .. } => loan.len(),
            Work::FetchAdd { .. } | Work::CompareSwap { .. } => 0,
        }
    }

    pub(crate) fn start(self, transport: &mut Transport, id: PeerId) -> Result<Taken, SendError> {
        let span = |offset, loan: Loan| [Span::new(offset, loan.len() as u64)];
        let op = match self {
            Work::Send { tag, head, body } => {
                return send(transport, id.lane(LANE), tag, head.as_static(), body.as_static());
            }
            Work::Put { at: (remote, offset), from } => {
                let data = [Bytes::from_static(from.as_static())];
                transport.put(id, remote, &span(offset, from), &data)
            }
            Work::Get { at: (remote, offset), into } => {
                let (region, _) = transport.register(Box::new(into), Rights::NONE);
                return transport
                    .get(id, remote, &span(offset, into), region, &span(0, into))
                    .map(|op| Taken::OneSided(op, Some(region)))
                    .inspect_err(|_| _ = transport.deregister(region));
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

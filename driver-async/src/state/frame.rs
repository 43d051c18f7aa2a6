//! What nodes say to each other. Each frame is one message of the transport, whose tag is the
//! frame's kind.

use bytes::{Buf, BufMut, TryGetError};
use sctp_btl_proto::Remote;

/// Names a call, stream or offer within one life. Ours are even and the peer's odd, so each side
/// flips the low bit of what it reads.
pub(crate) type Key = u64;

pub(crate) const LONGEST_HEAD: usize = 34;

/// What a body is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Subject {
    Message { tag: u8 },
    Call,
    Reply,
}

/// A body too large to send unasked, which waits in a region for the receiver's gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Offer {
    pub(crate) len: u64,
    pub(crate) remote: Remote,
}

/// Returns `taken` to a window, and says how large that is now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Credit {
    pub(crate) taken: u64,
    pub(crate) size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Frame {
    /// Its body follows. A message has no key.
    Whole(Key, Subject),
    Offer(Key, Subject, Offer),
    Fetched(Key),
    TooLarge(Key, u64),
    Cancel(Key),
    Unanswered(Key),
    Credit(Credit),
    Open(Key),
    /// Its bytes follow.
    Data(Key),
    /// The sender writes no more.
    End(Key),
    /// The sender reads no more.
    Stop(Key),
    StreamCredit(Key, Credit),
}

impl Frame {
    /// The kind and the head.
    #[inline]
    pub(crate) fn encode(self, head: &mut [u8; LONGEST_HEAD]) -> (u8, &[u8]) {
        let mut out = &mut head[..];
        let mut words = |kind: u8, words: &[u64]| {
            words.iter().for_each(|&word| out.put_u64(word));
            kind
        };
        let kind = match self {
            Frame::Whole(_, Subject::Message { tag }) => {
                out.put_u8(tag);
                0
            }
            Frame::Whole(key, Subject::Call) => words(1, &[key]),
            Frame::Whole(key, Subject::Reply) => words(2, &[key]),
            Frame::Offer(key, subject, Offer { len, remote }) => {
                let (kind, tag) = match subject {
                    Subject::Message { tag } => (3, tag),
                    Subject::Call => (4, 0),
                    Subject::Reply => (5, 0),
                };
                words(kind, &[key, len]);
                out.put_slice(&remote.to_bytes());
                out.put_u8(tag);
                kind
            }
            Frame::Fetched(key) => words(6, &[key]),
            Frame::TooLarge(key, limit) => words(7, &[key, limit]),
            Frame::Cancel(key) => words(8, &[key]),
            Frame::Unanswered(key) => words(9, &[key]),
            Frame::Credit(Credit { taken, size }) => words(10, &[taken, size]),
            Frame::Open(key) => words(11, &[key]),
            Frame::Data(key) => words(12, &[key]),
            Frame::End(key) => words(13, &[key]),
            Frame::Stop(key) => words(14, &[key]),
            Frame::StreamCredit(key, Credit { taken, size }) => words(15, &[key, taken, size]),
        };
        let len = LONGEST_HEAD - out.len();
        (kind, &head[..len])
    }

    /// Leaves the body in `data`. A kind that a later release may add gives `None`.
    #[inline]
    pub(crate) fn decode(kind: u8, data: &mut &[u8]) -> Result<Option<Frame>, TryGetError> {
        let key = |data: &mut &[u8]| data.try_get_u64().map(|key| key ^ 1);
        let credit = |data: &mut &[u8]| -> Result<Credit, TryGetError> {
            Ok(Credit { taken: data.try_get_u64()?, size: data.try_get_u64()? })
        };
        Ok(Some(match kind {
            0 => Frame::Whole(0, Subject::Message { tag: data.try_get_u8()? }),
            1 => Frame::Whole(key(data)?, Subject::Call),
            2 => Frame::Whole(key(data)?, Subject::Reply),
            3..=5 => {
                let (key, len) = (key(data)?, data.try_get_u64()?);
                let remote = Remote::from_bytes(data.try_get_u128()?.to_be_bytes());
                let message = Subject::Message { tag: data.try_get_u8()? };
                let subject = [message, Subject::Call, Subject::Reply][usize::from(kind - 3)];
                Frame::Offer(key, subject, Offer { len, remote })
            }
            6 => Frame::Fetched(key(data)?),
            7 => Frame::TooLarge(key(data)?, data.try_get_u64()?),
            8 => Frame::Cancel(key(data)?),
            9 => Frame::Unanswered(key(data)?),
            10 => Frame::Credit(credit(data)?),
            11 => Frame::Open(key(data)?),
            12 => Frame::Data(key(data)?),
            13 => Frame::End(key(data)?),
            14 => Frame::Stop(key(data)?),
            15 => Frame::StreamCredit(key(data)?, credit(data)?),
            _ => return Ok(None),
        }))
    }

    /// A stream's frames keep to one lane, so that none overtakes its opening.
    pub(crate) fn is_of_stream(self) -> bool {
        use Frame::{Data, End, Open, Stop, StreamCredit};
        matches!(self, Open(_) | Data(_) | End(_) | Stop(_) | StreamCredit(..))
    }
}

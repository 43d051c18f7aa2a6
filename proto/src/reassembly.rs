//! Finds frames in a sequence of bytes, however it was split or packed.

use crate::error::Fault;
use crate::wire::classic::Descriptor;
use crate::wire::header::{ByteOrder, Header, kind};

/// How headers are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub enum Framing {
    /// Network byte order, and `size` is the whole body.
    Native,
    /// This byte order, and a put's descriptors come on top of `size`.
    Classic(ByteOrder),
}

impl Framing {
    #[inline]
    pub(crate) fn order(self) -> ByteOrder {
        match self {
            Framing::Native => ByteOrder::Big,
            Framing::Classic(order) => order,
        }
    }
}

/// The next part of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    /// A frame begins.
    Header(Header),
    /// Some of its body, never empty.
    Body(&'a [u8]),
}

/// Cuts bytes into headers and pieces of bodies. It keeps no body, so it never allocates; what a
/// header may announce is for the caller to judge.
///
/// ```
/// use sctp_btl_proto::ByteOrder;
/// use sctp_btl_proto::parts::{Framing, Header, Piece, Reassembler};
///
/// let header = Header { tag: 7, kind: 1, size: 2, ..Header::default() };
/// let bytes = [&header.encode(ByteOrder::Big)[..], b"hi"].concat();
/// let (mut first, mut second) = bytes.split_at(5);
///
/// let mut reassembler = Reassembler::new(Framing::Native);
/// assert_eq!(reassembler.next(&mut first), None);
/// assert_eq!(reassembler.next(&mut second), Some(Piece::Header(header)));
/// assert_eq!(reassembler.next(&mut second), Some(Piece::Body(b"hi")));
/// assert_eq!(reassembler.finish(), Ok(()));
/// ```
#[derive(Clone, Debug)]
pub struct Reassembler {
    framing: Framing,
    partial: [u8; Header::LEN],
    partial_len: u8,
    remaining: u64,
}

impl Reassembler {
    /// One that stands before a frame.
    pub const fn new(framing: Framing) -> Reassembler {
        Reassembler { framing, partial: [0; Header::LEN], partial_len: 0, remaining: 0 }
    }

    /// Takes the next piece off the front of `input`; `None` once that is used up.
    #[inline]
    pub fn next<'a>(&mut self, input: &mut &'a [u8]) -> Option<Piece<'a>> {
        if self.remaining > 0 {
            let len = self.remaining.min(input.len() as u64) as usize;
            self.remaining -= len as u64;
            return input.split_off(..len).filter(|body| !body.is_empty()).map(Piece::Body);
        }
        let header = Header::decode(&self.take_header(input)?, self.framing.order());
        self.remaining = header.size;
        if self.framing != Framing::Native && header.kind == kind::PUT {
            let descriptors = u64::from(header.count) * Descriptor::LEN as u64;
            self.remaining = header.size.saturating_add(descriptors);
        }
        Some(Piece::Header(header))
    }

    #[inline]
    fn take_header(&mut self, input: &mut &[u8]) -> Option<[u8; Header::LEN]> {
        let have = usize::from(self.partial_len);
        if let (0, Some((header, rest))) = (have, input.split_first_chunk()) {
            *input = rest;
            return Some(*header);
        }
        let more = input.split_off(..input.len().min(Header::LEN - have))?;
        self.partial[have..][..more.len()].copy_from_slice(more);
        self.partial_len = ((have + more.len()) % Header::LEN) as u8;
        (have + more.len() == Header::LEN).then_some(self.partial)
    }

    /// Bytes of the current body that are still to come: 0 after a frame's last piece.
    #[inline]
    pub const fn remaining(&self) -> u64 {
        self.remaining
    }

    /// Checks that the bytes may end here, between two frames.
    #[inline]
    pub const fn finish(&self) -> Result<(), Fault> {
        if self.remaining == 0 && self.partial_len == 0 { Ok(()) } else { Err(Fault::Truncated) }
    }

    /// Counts body bytes that were read straight to their destination.
    pub(crate) fn skip(&mut self, len: usize) {
        self.remaining -= len as u64;
    }
}

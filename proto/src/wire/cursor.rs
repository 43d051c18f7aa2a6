/// Reads big-endian numbers off the front of bytes, failing with `short` where they run out.
#[derive(Debug)]
pub(super) struct Cursor<'a, E> {
    pub(super) rest: &'a [u8],
    short: E,
}

impl<'a, E: Copy> Cursor<'a, E> {
    pub(super) fn new(bytes: &'a [u8], short: E) -> Self {
        Cursor { rest: bytes, short }
    }

    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N], E> {
        let (array, rest) = self.rest.split_first_chunk().ok_or(self.short)?;
        self.rest = rest;
        Ok(*array)
    }

    pub(super) fn u16(&mut self) -> Result<u16, E> {
        self.array().map(u16::from_be_bytes)
    }

    pub(super) fn u64(&mut self) -> Result<u64, E> {
        self.array().map(u64::from_be_bytes)
    }
}

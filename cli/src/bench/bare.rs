//! The patterns on a bare socket: the floor.
//!
//! Messages have no header, so an empty one travels as one byte. As in the transport, each side
//! has one buffer of a whole message, and small messages are packed unless the step flushes.

use super::channel::{Channel, Handle, Note, Pattern, Step};
use super::socket::Socket;
use super::{Side, Wait};
use anyhow::{Context, Result, ensure};
use bytes::BytesMut;
use sctp_btl_poll::{Carrier, Config};

/// No longer than the first words of either wire, whose dialler then waits for an answer.
const GREETING: [u8; 8] = *b"btl raw\n";
const NOT_RAW: &str = "the other side is not sctp-btl bench --raw";

const PAGE: usize = 4096;
const NOTE_SIZE: usize = 512;
const TCP_PACK: usize = 256 << 10;
/// The most that fits one chunk on loopback, rounded down.
const SCTP_RECORD: usize = 60_000;

pub(super) struct Bare {
    socket: Socket,
    pattern: Pattern,
    size: usize,
    per_write: u64,
    outgoing: BytesMut,
    incoming: BytesMut,
}

/// A buffer that starts on a page. Some processors copy several times slower to a place just past
/// the source's offset in its page, which is where the allocator puts a large buffer.
fn aligned(len: usize) -> BytesMut {
    let mut bytes = BytesMut::zeroed(len + PAGE);
    let mut bytes = bytes.split_off(bytes.as_ptr().align_offset(PAGE));
    bytes.truncate(len);
    bytes.fill(b'x');
    bytes
}

impl Bare {
    pub(super) fn open(config: &Config, side: &Side, wait: Wait) -> Result<Bare> {
        let socket = Socket::open(config, side, wait)?;
        if let Side::Dialler(_) = side {
            socket.write_all(&GREETING)?;
        } else {
            let mut heard = [0; GREETING.len()];
            socket.read_exact(&mut heard)?;
            ensure!(heard == GREETING, NOT_RAW);
        }
        let (outgoing, incoming) = (aligned(1), aligned(1));
        Ok(Bare { socket, pattern: Pattern::Latency, size: 1, per_write: 1, outgoing, incoming })
    }
}

impl Channel for Bare {
    fn carrier(&self) -> Carrier {
        self.socket.carrier
    }

    fn tell(&mut self, note: &Note) -> Result<()> {
        let mut text = serde_json::to_vec(note)?;
        text.resize(NOTE_SIZE, b' ');
        self.socket.write_all(&text)
    }

    fn hear(&mut self) -> Result<Note> {
        let mut text = [0; NOTE_SIZE];
        self.socket.read_exact(&mut text)?;
        serde_json::from_slice(&text).ok().context(NOT_RAW)
    }

    fn prepare(&mut self, step: Step) -> Result<Handle> {
        let pack = if self.carrier().is_sctp() { SCTP_RECORD } else { TCP_PACK };
        (self.pattern, self.size) = (step.pattern, step.size.max(1));
        let packed = (pack / self.size).max(1);
        self.per_write = if step.flush { 1 } else { packed as u64 };
        self.outgoing = aligned(packed * self.size);
        self.incoming = aligned(packed * self.size);
        Ok(Handle::default())
    }

    fn send(&mut self, mut count: u64) -> Result<()> {
        let record = if self.carrier().is_sctp() { SCTP_RECORD } else { usize::MAX };
        while count > 0 {
            let messages = count.min(self.per_write);
            let mut records = self.outgoing[..messages as usize * self.size].chunks(record);
            records.try_for_each(|bytes| self.socket.write_all(bytes))?;
            count -= messages;
        }
        Ok(())
    }

    fn receive(&mut self, count: u64) -> Result<()> {
        let mut left = count.saturating_mul(self.size as u64);
        while left > 0 {
            let len = left.min(self.incoming.len() as u64);
            self.socket.read_exact(&mut self.incoming[..len as usize])?;
            left -= len;
        }
        Ok(())
    }

    fn access(&mut self, _target: Handle, count: u64) -> Result<()> {
        if self.pattern == Pattern::Get { self.receive(count) } else { self.send(count) }
    }

    fn serve(&mut self, count: u64) -> Result<()> {
        if self.pattern == Pattern::Get { self.send(count) } else { self.receive(count) }
    }

    fn close(self) -> Result<()> {
        Ok(())
    }
}

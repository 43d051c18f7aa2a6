//! Bytes on their way in.

use crate::driving::{Link, Origin, Socket};
use crate::error::Stale;
use crate::ids::{ConnId, PeerId};
use crate::out::links::Owner;
use crate::router::Router;
use crate::session::receive::Source;
use crate::time::Time;
use bytes::{Bytes, BytesMut};
use core::fmt;

/// After bulk bytes, only the next headers are read ahead, so that the next bulk bytes also go
/// straight to their place.
const BULK_READ_AHEAD: usize = 256;
/// Waiting batches may pin this many buffers that a driver has handed in, whose sizes are unknown.
const MOST_PINNED: u8 = 16;

/// The buffers that reads leave behind.
#[derive(Default)]
pub(crate) struct Inlet {
    spare: Option<BytesMut>,
    /// A driver's own buffers that were handed in since no batch was waiting.
    handed_in: u8,
}

impl Inlet {
    #[inline]
    pub(crate) fn buffers<'a>(
        &'a mut self,
        router: &'a mut Router,
        socket: Socket,
    ) -> Result<RecvBuf<'a>, Stale> {
        let cache = router.shared.config.endpoint_cache();
        let (mut direct, mut read_ahead) = (None, cache);
        if let Socket::Own(conn) = socket
            && let Owner::Peer(peer) = router.out.links.get(conn).ok_or(Stale)?.owner
            && let Some((len, is_bulk)) = router.peers.owner(peer).direct_len(conn)
        {
            direct = Some(Direct { peer, conn, len });
            read_ahead = if is_bulk { cache.min(BULK_READ_AHEAD) } else { cache };
        }
        if self.spare.is_none() {
            self.spare = Some(router.shared.cx.store.receive_pool.take(cache));
        }
        Ok(RecvBuf { router, buffer: &mut self.spare, direct, read_ahead })
    }

    pub(crate) fn receive(
        &mut self,
        router: &mut Router,
        origin: Origin,
        bytes: &Bytes,
    ) -> Result<(), Stale> {
        self.handed_in =
            if router.shared.cx.untaken == 0 { 0 } else { self.handed_in.saturating_add(1) };
        let least_pinned = if self.handed_in < MOST_PINNED { 0 } else { usize::MAX };
        router.read(origin, bytes, Source { bytes, least_pinned })
    }
}

/// Where the next read of a socket should go. If it is dropped, nothing was read.
#[must_use]
pub struct RecvBuf<'a> {
    router: &'a mut Router,
    buffer: &'a mut Option<BytesMut>,
    direct: Option<Direct>,
    read_ahead: usize,
}

#[derive(Clone, Copy, Debug)]
struct Direct {
    peer: PeerId,
    conn: ConnId,
    len: usize,
}

impl RecvBuf<'_> {
    /// Fill them in order. The first is the final place of bulk bytes; it is often empty, and
    /// always for SCTP, whose next record may be of any stream. The second is never empty.
    #[inline]
    pub fn slices(&mut self) -> [&mut [u8]; 2] {
        let Router { peers, shared, .. } = &mut *self.router;
        let direct = self.direct.map(|Direct { peer, conn, len }| {
            peers.owner(peer).direct_space(conn, len, &mut shared.cx.store)
        });
        let buffer = self.buffer.as_mut().expect("it was taken for this read");
        [direct.unwrap_or_default(), &mut buffer[..self.read_ahead]]
    }

    /// `len` bytes were read. The end of a connection is not a read of none, but
    /// [`Input::Down`](crate::io::Input::Down).
    #[inline]
    pub fn filled(self, now: Time, origin: Origin, len: usize) {
        let router = self.router;
        router.set_time(now);
        let direct_len = self.direct.map_or(0, |direct| direct.len.min(len));
        if let Some(direct) = self.direct.filter(|_| direct_len > 0) {
            if origin.link != Link::Own(direct.conn) {
                return;
            }
            router.read_direct(direct.peer, direct.conn, direct_len);
        }
        let len = (len - direct_len).min(self.read_ahead);
        let Some(buffer) = self.buffer.take_if(|_| len > 0) else { return };
        let bytes = buffer.freeze();
        let is_crowded = router.shared.cx.store.receive_pool.is_crowded(bytes.len());
        let least_pinned = if is_crowded { bytes.len() / 2 } else { 0 };
        // Bytes for a connection that has ended are of no use to anyone.
        _ = router.read(origin, &bytes[..len], Source { bytes: &bytes, least_pinned });
        match bytes.try_into_mut() {
            Ok(buffer) => *self.buffer = Some(buffer),
            Err(pinned) => router.shared.cx.store.receive_pool.give(pinned),
        }
    }
}

/// Leaves out the buffer, which still holds earlier messages.
impl<'a> fmt::Debug for RecvBuf<'a> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RecvBuf").field("direct", &self.direct).finish_non_exhaustive()
    }
}

//! Byte streams.

use crate::error::Error;
use crate::platform::Core;
use crate::state::bond::Stall;
use bytes::{Buf, Bytes};
use event_listener::EventListener;
use sctp_btl_proto::Name;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

/// Bytes in both directions, in order, within one life of a peer.
///
/// It has futures' `AsyncRead`, `AsyncBufRead` and `AsyncWrite`, and tokio's. One that is not read
/// holds up only its own writer. What is written needs no flush. Dropping it ends what the peer
/// reads, after all that was written, and fails the peer's later writes.
#[derive(Debug)]
pub struct Stream {
    core: Core,
    peer: Name,
    index: usize,
    chunk: Bytes,
    room: Option<EventListener>,
}

impl Stream {
    pub(crate) fn new(core: Core, peer: Name, index: usize) -> Stream {
        Stream { core, peer, index, chunk: Bytes::new(), room: None }
    }

    /// The process at the other end.
    pub fn peer(&self) -> Name {
        self.peer
    }

    fn poll_chunk(&mut self, cx: &Context<'_>) -> Poll<io::Result<&[u8]>> {
        if self.chunk.is_empty() {
            self.chunk = ready!(self.core.with(|state, _| {
                let pipe = &mut state.intake.pipes[self.index];
                let outlet = state.lives.bound(&pipe.bond).ok().map(|life| &mut life.outlet);
                pipe.poll_chunk(cx, &mut state.intake.budget, outlet)
            }))?;
        }
        Poll::Ready(Ok(&self.chunk))
    }

    fn poll_copy(
        &mut self,
        cx: &Context<'_>,
        room: usize,
        put: impl FnOnce(&[u8]),
    ) -> Poll<io::Result<usize>> {
        if room == 0 {
            return Poll::Ready(Ok(0));
        }
        let len = ready!(self.poll_chunk(cx))?.len().min(room);
        put(&self.chunk[..len]);
        self.chunk.advance(len);
        Poll::Ready(Ok(len))
    }

    fn poll_send(&mut self, cx: &mut Context<'_>, data: &[u8]) -> Poll<io::Result<usize>> {
        while !data.is_empty() {
            if let Some(room) = &mut self.room {
                ready!(Pin::new(room).poll(cx));
                self.room = None;
            }
            let written = self.core.with(|state, transport| {
                let pipe = &mut state.intake.pipes[self.index];
                pipe.write(transport, &mut state.lives.bound(&pipe.bond)?.outlet, data)
            });
            match written {
                Ok(len) => return Poll::Ready(Ok(len)),
                Err(Stall::Failed(error)) => return Poll::Ready(Err(error.into())),
                Err(Stall::Until(room)) => self.room = Some(room),
            }
        }
        Poll::Ready(Ok(0))
    }

    fn shut(&mut self) -> Poll<io::Result<()>> {
        let shut = self.core.with(|state, _| {
            let pipe = &mut state.intake.pipes[self.index];
            pipe.shut(state.lives.bound(&pipe.bond).map(|life| &mut life.outlet))
        });
        Poll::Ready(shut.map_err(Error::into))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.core.with(|state, _| {
            let pipe = state.intake.pipes.remove(self.index);
            let outlet = state.lives.bound(&pipe.bond).ok().map(|life| {
                life.forget_pipe(pipe.key);
                &mut life.outlet
            });
            pipe.close(&mut state.intake.budget, outlet);
        });
    }
}

impl futures_io::AsyncRead for Stream {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        self.get_mut().poll_copy(cx, buffer.len(), |it| buffer[..it.len()].copy_from_slice(it))
    }
}

#[cfg(feature = "tokio")]
impl tokio::io::AsyncRead for Stream {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut tokio::io::ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.get_mut().poll_copy(cx, buffer.remaining(), |it| buffer.put_slice(it)).map_ok(drop)
    }
}

/// The two families of traits differ only in the name of the call that ends the writing.
macro_rules! buffered_and_writable {
    ($($family:ident)::+, $shut:ident) => {
        impl $($family)::+::AsyncBufRead for Stream {
            fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
                self.get_mut().poll_chunk(cx)
            }

            fn consume(self: Pin<&mut Self>, len: usize) {
                self.get_mut().chunk.advance(len);
            }
        }

        impl $($family)::+::AsyncWrite for Stream {
            fn poll_write(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                data: &[u8],
            ) -> Poll<io::Result<usize>> {
                self.get_mut().poll_send(cx, data)
            }

            fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
                Poll::Ready(Ok(()))
            }

            fn $shut(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
                self.get_mut().shut()
            }
        }
    };
}

buffered_and_writable!(futures_io, poll_close);
#[cfg(feature = "tokio")]
buffered_and_writable!(tokio::io, poll_shutdown);

//! One end of a byte stream.

use super::bond::{Bond, Stall};
use super::frame::{Credit, Frame, Key, LONGEST_HEAD};
use super::outlet::{Body, Outlet};
use super::window::{Budget, FIRST_STREAM, Overrun, ReceiveWindow, SendWindow};
use crate::error::Error;
use bytes::Bytes;
use event_listener::Event;
use sctp_btl_proto::Transport;
use std::collections::VecDeque;
use std::task::{Context, Poll, Waker};

/// It outlasts its life, so that what has arrived can still be read.
#[derive(Debug)]
pub(crate) struct Pipe {
    pub(crate) bond: Bond,
    pub(crate) key: Key,
    chunks: VecDeque<Bytes>,
    receiving: ReceiveWindow,
    reader: Option<Waker>,
    has_ended: bool,
    sending: SendWindow,
    room: Event,
    is_shut: bool,
    is_stopped: bool,
}

impl Pipe {
    pub(crate) fn new(bond: Bond, key: Key) -> Pipe {
        Pipe {
            bond,
            key,
            chunks: VecDeque::new(),
            receiving: ReceiveWindow::new(FIRST_STREAM),
            reader: None,
            has_ended: false,
            sending: SendWindow::new(FIRST_STREAM),
            room: Event::new(),
            is_shut: false,
            is_stopped: false,
        }
    }

    pub(crate) fn receive(&mut self, chunk: Bytes) -> Result<(), Overrun> {
        if self.has_ended || chunk.is_empty() {
            return Err(Overrun);
        }
        self.receiving.charge(chunk.len() as u64)?;
        self.chunks.push_back(chunk);
        self.reader.take().into_iter().for_each(Waker::wake);
        Ok(())
    }

    pub(crate) fn receive_end(&mut self) {
        self.has_ended = true;
        self.wake();
    }

    pub(crate) fn receive_stop(&mut self) {
        self.is_stopped = true;
        self.wake();
    }

    pub(crate) fn refill(&mut self, credit: Credit) {
        self.sending.refill(credit);
        self.room.notify(usize::MAX);
    }

    pub(crate) fn wake(&mut self) {
        self.reader.take().into_iter().for_each(Waker::wake);
        self.room.notify(usize::MAX);
    }

    /// The next chunk, which is empty at the end. `outlet` is `None` once the life has ended.
    pub(crate) fn poll_chunk(
        &mut self,
        cx: &Context<'_>,
        budget: &mut Budget,
        outlet: Option<&mut Outlet>,
    ) -> Poll<Result<Bytes, Error>> {
        let chunk = self.chunks.pop_front();
        let returned = chunk.as_ref().and_then(|chunk| self.receiving.take(chunk.len() as u64));
        if let Some(outlet) = outlet.filter(|_| !self.has_ended) {
            for credit in returned.into_iter().chain(self.receiving.widen(budget)) {
                outlet.post(Frame::StreamCredit(self.key, credit));
            }
        }
        if chunk.is_some() || self.has_ended {
            return Poll::Ready(Ok(chunk.unwrap_or_default()));
        }
        self.bond.check()?;
        self.reader = Some(cx.waker().clone());
        Poll::Pending
    }

    /// Sends the start of `data`, which is not empty, and says how much that was.
    pub(crate) fn write(
        &mut self,
        transport: &mut Transport,
        outlet: &mut Outlet,
        data: &[u8],
    ) -> Result<usize, Stall> {
        if self.is_stopped || self.is_shut {
            return Err(Error::Cancelled.into());
        }
        if !self.sending.is_open() {
            return Err(Stall::Until(self.room.listen()));
        }
        let fragment = transport.config().max_send_size() - LONGEST_HEAD;
        let len = self.sending.size.min(data.len().min(fragment) as u64);
        let (frame, body) = (Frame::Data(self.key), Body::Borrowed(&data[..len as usize]));
        outlet.send(transport, outlet.lane_for(frame), frame, body)?;
        self.sending.spend(len);
        Ok(len as usize)
    }

    pub(crate) fn shut(&mut self, outlet: Result<&mut Outlet, Error>) -> Result<(), Error> {
        if !self.is_shut && !self.is_stopped {
            outlet?.post(Frame::End(self.key));
        }
        self.is_shut = true;
        Ok(())
    }

    pub(crate) fn close(mut self, budget: &mut Budget, outlet: Option<&mut Outlet>) {
        self.receiving.release(budget);
        if let Some(outlet) = outlet {
            let _ = self.shut(Ok(outlet));
            if !self.has_ended {
                outlet.post(Frame::Stop(self.key));
            }
        }
    }
}

//! Standard input and output, each on a thread of its own: either may block for ever, and the
//! transport must go on acknowledging and redialling meanwhile.

use crate::blocking::Blocking;
use anyhow::{Context, Result};
use sctp_btl_driver::Waker;
use sctp_btl_poll::Bytes;
use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

const READ_SIZE: usize = 256 << 10;
const READS_AHEAD: usize = 8;

pub(super) struct Input(Receiver<io::Result<Bytes>>);

impl Input {
    pub(super) fn start(waker: Waker) -> Result<Input> {
        let (sender, chunks) = mpsc::sync_channel(READS_AHEAD);
        thread::Builder::new().spawn(move || {
            let mut more = true;
            while more {
                let chunk = Blocking(io::stdin()).read_up_to(READ_SIZE).map(Bytes::from);
                more = chunk.as_ref().is_ok_and(|chunk| !chunk.is_empty());
                more &= sender.send(chunk).is_ok();
                waker.wake();
            }
        })?;
        Ok(Input(chunks))
    }

    /// The next chunk if there is one yet. An empty one is the end.
    pub(super) fn next(&self) -> Result<Option<Bytes>> {
        self.0.try_recv().ok().transpose().context("cannot read standard input")
    }
}

pub(super) struct Output {
    chunks: Sender<Bytes>,
    results: Receiver<io::Result<usize>>,
    backlog: usize,
}

impl Output {
    pub(super) fn start(waker: Waker) -> Result<Output> {
        let (chunks, queue) = mpsc::channel::<Bytes>();
        let (sender, results) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            for chunk in queue {
                let result = Blocking(io::stdout()).write_all(&chunk).map(|()| chunk.len());
                let failed = result.is_err();
                let heard = sender.send(result).is_ok();
                waker.wake();
                if failed || !heard {
                    break;
                }
            }
        })?;
        Ok(Output { chunks, results, backlog: 0 })
    }

    pub(super) fn write(&mut self, chunk: Bytes) {
        if chunk.is_empty() {
            return;
        }
        self.backlog += chunk.len();
        // The thread ends only after a failed write, which `take_results` reports.
        let _ = self.chunks.send(chunk);
    }

    /// Bytes that waited to be written at the last `take_results`, and those given since.
    pub(super) fn backlog(&self) -> usize {
        self.backlog
    }

    pub(super) fn take_results(&mut self) -> Result<()> {
        for result in self.results.try_iter() {
            self.backlog -= result.context("cannot write standard output")?;
        }
        Ok(())
    }
}

//! Standard input and output, each on a thread of its own: either may block for ever, and the
//! transport must go on acknowledging and redialling meanwhile.

use anyhow::{Context, Result};
use sctp_btl_driver::Waker;
use sctp_btl_poll::Bytes;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

const READ_SIZE: usize = 256 << 10;
const READS_AHEAD: usize = 8;

pub(super) struct Input(Receiver<io::Result<Bytes>>);

impl Input {
    pub(super) fn start(waker: Waker) -> Result<Input> {
        let (sender, chunks) = mpsc::sync_channel(READS_AHEAD);
        thread::Builder::new().spawn(move || {
            let mut buffer = vec![0; READ_SIZE];
            let mut more = true;
            while more {
                let chunk = match io::stdin().read(&mut buffer) {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                    read => read.map(|len| Bytes::copy_from_slice(&buffer[..len])),
                };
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
    chunks: Sender<Vec<u8>>,
    results: Receiver<io::Result<usize>>,
    backlog: usize,
}

impl Output {
    pub(super) fn start(waker: Waker) -> Result<Output> {
        // `Stdout` itself would hold back the end of a chunk that has no newline.
        let mut stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let (chunks, queue) = mpsc::channel::<Vec<u8>>();
        let (sender, results) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            for chunk in queue {
                let result = stdout.write_all(&chunk).map(|()| chunk.len());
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

    pub(super) fn write(&mut self, chunk: Vec<u8>) {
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

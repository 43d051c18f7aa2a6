//! The sending end.

use super::stdio::Input;
use super::{DATA, GOODBYE_LIMIT, RECEIPT, TAKEN, Totals};
use crate::events::log_event;
use crate::job;
use crate::options::Common;
use crate::paths::Pace;
use crate::progress::Progress;
use anyhow::{Context, Result, anyhow, bail, ensure};
use sctp_btl_driver::settings::Address;
use sctp_btl_driver::{Driver, Readiness};
use sctp_btl_poll::{Bytes, Event, PeerChange, PeerId, SendError, Transport, Wire};
use std::time::{Duration, Instant};

const CLASSIC_PATIENCE: Duration = Duration::from_secs(2);
const FIRST_PIECE: usize = 2 << 10;
const TAKEN_ADVICE: &str = "the listener serves one dialler, and another came first; if that one \
    has died, its copy cannot be continued: start the listener again";

struct Dialler {
    listener: PeerId,
    input: Input,
    /// Read, and not yet taken by the transport.
    held: Option<Bytes>,
    /// The listener's limit is known once it has answered, so nothing is sent before.
    connected: bool,
    largest: usize,
    sent_end: bool,
    in_flight: u64,
    has_receipt: bool,
    listener_closed: bool,
    trouble: Option<anyhow::Error>,
    totals: Totals,
}

pub(super) fn run<R: Readiness>(common: &Common, address: &Address) -> Result<Totals> {
    let classic = common.config().wire() == Wire::Classic;
    // A name of its own lets the listener tell a second dialler from a restart of the first.
    let rank = if classic { 1 } else { u32::from_ne_bytes(job::random()?).max(1) };
    let (mut driver, listener) = job::connect::<R>(common, rank, address)?;
    let mut dialler = Dialler {
        listener,
        input: Input::start(driver.waker())?,
        held: None,
        connected: false,
        largest: usize::MAX,
        sent_end: false,
        in_flight: 0,
        has_receipt: false,
        listener_closed: false,
        trouble: None,
        totals: Totals::default(),
    };
    let outcome = dialler.send_all(&mut driver, classic);
    driver.close(GOODBYE_LIMIT)?;
    outcome.map(|()| dialler.totals)
}

impl Dialler {
    fn send_all<R: Readiness>(&mut self, driver: &mut Driver<R>, classic: bool) -> Result<()> {
        let mut progress = Progress::new("bytes", None);
        let mut pace = Pace::start();
        loop {
            driver.turn(None)?;
            let was_connected = self.connected;
            self.take_events(driver)?;
            let is_delivered = self.sent_end && self.in_flight == 0;
            if self.connected != was_connected || is_delivered || self.has_receipt || pace.is_due()
            {
                self.totals.paths.update(driver.transport(), self.listener);
            }
            if self.has_receipt {
                return Ok(());
            }
            if classic && is_delivered {
                return self.await_classic_close(driver);
            }
            self.trouble.take().map_or(Ok(()), Err)?;
            self.submit(driver.transport())?;
            progress.set(self.totals.bytes);
        }
    }

    /// The classic wire has no receipt. Our listener resets the connection if it fails and closes
    /// it when done, but another may be waiting for us to close.
    fn await_classic_close<R: Readiness>(&mut self, driver: &mut Driver<R>) -> Result<()> {
        let start = Instant::now();
        while self.trouble.is_none() {
            let Some(left) = CLASSIC_PATIENCE.checked_sub(start.elapsed()) else { break };
            driver.turn(Some(left))?;
            self.take_events(driver)?;
        }
        self.trouble.take().filter(|_| !self.listener_closed).map_or(Ok(()), Err)
    }

    fn submit(&mut self, transport: &mut Transport) -> Result<()> {
        while self.connected && !self.sent_end {
            if self.held.is_none() {
                self.held = self.input.next()?;
            }
            let Some(held) = &self.held else { break };
            // A message is written only once all of it has come, and a new connection is slow.
            let brisk =
                usize::try_from(self.totals.bytes / 4).unwrap_or(usize::MAX).max(FIRST_PIECE);
            let piece = held.slice(..held.len().min(self.largest).min(brisk));
            match transport.send_bytes(self.listener.lane(0), DATA, &[], &piece) {
                Ok(_) => {
                    self.held = Some(held.slice(piece.len()..)).filter(|rest| !rest.is_empty());
                    self.sent_end = piece.is_empty();
                    self.in_flight += 1;
                    self.totals.bytes += piece.len() as u64;
                }
                Err(SendError::TooLarge { limit, .. })
                    if (1..piece.len() as u64).contains(&limit) =>
                {
                    self.largest = limit as usize;
                }
                Err(SendError::WouldBlock) => break,
                Err(error) => return Err(error).context("the listener takes no more data"),
            }
        }
        Ok(())
    }

    fn take_events<R: Readiness>(&mut self, driver: &mut Driver<R>) -> Result<()> {
        while let Some(event) = driver.poll_event() {
            log_event(&event);
            self.totals.count(&event);
            match event {
                Event::Messages(batch) => {
                    for message in batch.iter() {
                        ensure!(message.tag != TAKEN, TAKEN_ADVICE);
                        ensure!(message.tag == RECEIPT, "the other end is not `pipe --listen`");
                        if !self.sent_end || message.data != self.totals.bytes.to_be_bytes() {
                            bail!("the listener's receipt does not match what was sent");
                        }
                        self.has_receipt = true;
                    }
                }
                Event::Sent { range, result: Ok(()), .. } => {
                    self.in_flight -= range.end - range.start
                }
                Event::Sent { result: Err(error), .. } => {
                    self.trouble.get_or_insert(error.into());
                }
                Event::Peer { change, .. } => match change {
                    PeerChange::Connected { .. } => self.connected = true,
                    PeerChange::Failed(failure) => self.trouble = Some((*failure).into()),
                    PeerChange::Closed => {
                        self.listener_closed = true;
                        self.trouble = Some(anyhow!("the listener closed early"));
                    }
                    PeerChange::Restarted => self.trouble = Some(anyhow!("the listener restarted")),
                    _ => {}
                },
                _ => {}
            }
        }
        Ok(())
    }
}

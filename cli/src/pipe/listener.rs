//! The receiving end.

use super::stdio::Output;
use super::{DATA, GOODBYE_LIMIT, RECEIPT, TAKEN, Totals};
use crate::events::log_event;
use crate::job;
use crate::options::Common;
use crate::paths::Pace;
use crate::progress::Progress;
use anyhow::{Context, Result, anyhow, ensure};
use sctp_btl_driver::settings::Address;
use sctp_btl_driver::{Driver, Readiness};
use sctp_btl_poll::{Batch, Event, PeerChange, PeerId, Transport, Wire};
use std::mem;
use std::time::{Duration, Instant};

/// Deliveries pause while more than this waits for standard output.
const MAX_BACKLOG: usize = 4 << 20;

/// Smaller messages are copied, as each would pin a buffer many times its size.
const SMALLEST_IN_PLACE: usize = 32 << 10;

/// How long a dialler that may lack the receipt has to dial again.
const LINGER: Duration = Duration::from_secs(5);

struct Listener {
    dialler: Option<PeerId>,
    output: Output,
    paused: bool,
    has_end: bool,
    /// Why the dialler has gone, if it has.
    gone: Option<anyhow::Error>,
    receipt_ended: bool,
    last_news: Instant,
    totals: Totals,
}

pub(super) fn run<R: Readiness>(common: &Common, address: &Address) -> Result<Totals> {
    let mut driver = job::listen::<R>(common, address)?;
    let mut listener = Listener {
        dialler: None,
        output: Output::start(driver.waker())?,
        paused: false,
        has_end: false,
        gone: None,
        receipt_ended: false,
        last_news: Instant::now(),
        totals: Totals::default(),
    };
    let outcome = listener.receive_all(&mut driver);
    if outcome.is_ok() && common.config().wire() == Wire::Native {
        listener.deliver_receipt(&mut driver)?;
    } else if let Some(dialler) = listener.dialler.filter(|_| outcome.is_err()) {
        // Unlike a goodbye, this is not taken for success on either wire. It may have gone.
        let _ = driver.transport().remove_peer(dialler);
    }
    driver.close(GOODBYE_LIMIT)?;
    outcome.map(|()| listener.totals)
}

impl Listener {
    /// Returns once all that arrived is written, whether or not that is all there was.
    fn receive_all<R: Readiness>(&mut self, driver: &mut Driver<R>) -> Result<()> {
        let mut progress = Progress::new("bytes", None);
        let mut pace = Pace::start();
        loop {
            driver.turn(None)?;
            let before = (self.dialler, self.has_end);
            self.take_events(driver)?;
            let is_news = before != (self.dialler, self.has_end) || pace.is_due();
            if let Some(dialler) = self.dialler.filter(|_| is_news) {
                self.totals.paths.update(driver.transport(), dialler);
            }
            progress.set(self.totals.bytes);
            if self.output.backlog() > 0 {
                continue;
            }
            if self.has_end {
                return Ok(());
            }
            if let Some(cause) = self.gone.take() {
                return Err(
                    cause.context(format!("the data ends after {} bytes", self.totals.bytes))
                );
            }
        }
    }

    /// Stays until the dialler is known to have the receipt, has left, or has been quiet for
    /// [`LINGER`]: its acknowledgement and its goodbye can both be lost.
    fn deliver_receipt<R: Readiness>(&mut self, driver: &mut Driver<R>) -> Result<()> {
        let lane = self.dialler.context("the data came from nobody")?.lane(0);
        if driver.transport().send(lane, RECEIPT, &[&self.totals.bytes.to_be_bytes()]).is_err() {
            return Ok(());
        }
        self.last_news = Instant::now();
        while !self.receipt_ended && self.gone.is_none() {
            let Some(left) = LINGER.checked_sub(self.last_news.elapsed()) else { break };
            driver.turn(Some(left))?;
            self.take_events(driver)?;
        }
        Ok(())
    }

    fn take_events<R: Readiness>(&mut self, driver: &mut Driver<R>) -> Result<()> {
        loop {
            self.regulate(driver.transport())?;
            let Some(event) = driver.poll_event() else { return Ok(()) };
            log_event(&event);
            self.handle(driver.transport(), event)?;
        }
    }

    fn regulate(&mut self, transport: &mut Transport) -> Result<()> {
        self.output.take_results()?;
        let full = self.output.backlog() > MAX_BACKLOG;
        if let Some(dialler) = self.dialler.filter(|_| full != self.paused) {
            self.paused = full;
            // A dialler that has gone sends no more, paused or not.
            let _ = if full { transport.pause(dialler) } else { transport.unpause(dialler) };
        }
        Ok(())
    }

    fn handle(&mut self, transport: &mut Transport, event: Event) -> Result<()> {
        let peer = match &event {
            Event::Messages(batch) => batch.peer(),
            Event::Sent { lane, .. } => lane.peer,
            Event::Peer { peer, .. } => *peer,
            _ => return Ok(()),
        };
        if *self.dialler.get_or_insert(peer) != peer {
            turn_away(transport, peer, &event);
            return Ok(());
        }
        self.totals.count(&event);
        self.last_news = Instant::now();
        match event {
            Event::Messages(batch) => self.write(&batch)?,
            Event::Sent { .. } => self.receipt_ended = true,
            Event::Peer { change, .. } => match change {
                PeerChange::Closed => self.gone = Some(anyhow!("the dialler closed early")),
                PeerChange::Restarted => self.gone = Some(anyhow!("the dialler restarted")),
                PeerChange::Failed(failure) => self.gone = Some((*failure).into()),
                _ => {}
            },
            _ => {}
        }
        Ok(())
    }

    fn write(&mut self, batch: &Batch) -> Result<()> {
        let mut small = Vec::new();
        for message in batch.iter() {
            let is_data = message.tag == DATA && batch.lane().index == 0 && !self.has_end;
            ensure!(is_data, "the other end is not `pipe --connect`: it sent tag {}", message.tag);
            self.has_end = message.data.is_empty();
            self.totals.bytes += message.data.len() as u64;
            if message.data.len() < SMALLEST_IN_PLACE {
                small.extend_from_slice(message.data);
            } else {
                self.output.write(mem::take(&mut small).into());
                self.output.write(batch.keep(message.data));
            }
        }
        self.output.write(small.into());
        Ok(())
    }
}

/// Tells a second dialler why, and removes it once it knows.
fn turn_away(transport: &mut Transport, peer: PeerId, event: &Event) {
    let is_done = match event {
        Event::Peer { change: PeerChange::Connected { resumed: false, .. }, .. } => {
            log::warn!("turned away a second dialler");
            transport.send(peer.lane(0), TAKEN, &[]).is_err()
        }
        other => matches!(other, Event::Sent { .. }),
    };
    if is_done {
        // It may have left already.
        let _ = transport.remove_peer(peer);
    }
}

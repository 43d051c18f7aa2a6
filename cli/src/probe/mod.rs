//! `probe`: the round trip to each address of each peer, or why there is none.
//!
//! Every rank dials each address until it answers, and stays so that the others can do the same.

mod route;

use crate::events::log_event;
use crate::exit::usage;
use crate::job;
use crate::options::Common;
use crate::paths::Paths;
use crate::progress::Progress;
use anyhow::{Result, ensure};
use route::{Routes, Row};
use sctp_btl_driver::{Driver, Readiness};
use sctp_btl_poll::{Card, Event, PeerChange, Transport, Wire};
use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// The sender has finished probing the receiver.
const FINISHED: u8 = 4;

const TICK: Duration = Duration::from_millis(50);
const GOODBYE_LIMIT: Duration = Duration::from_millis(500);

/// How long to stay for a peer that is running but cannot be told when we have finished.
const LINGER: Duration = Duration::from_secs(2);

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The job's `RANK ADDR` lines
    #[arg(long, value_name = "FILE")]
    peers: PathBuf,
    /// This process's rank in the peers file
    #[arg(long, value_name = "R")]
    rank: u32,
}

pub(crate) fn run(common: &Common, args: &Args) -> Result<()> {
    if common.config().wire() == Wire::Classic {
        return Err(usage("probe needs btl_sctp_wire = native: the classic wire has no probes"));
    }
    with_driver!(common, probe(common, args))
}

struct Prober<R: Readiness> {
    driver: Driver<R>,
    routes: Routes,
    /// Dials with the carrier that the parameters rule out, to tell a peer that has only that one
    /// from a peer that is not running.
    spare: Option<Driver<R>>,
    /// Ranks that have finished with us, or have left.
    finished: BTreeSet<u32>,
    told: BTreeSet<u32>,
}

fn probe<R: Readiness>(common: &Common, args: &Args) -> Result<()> {
    let deadline = Instant::now() + common.config().peer_timeout();
    let mut cards = job::cards(common, &args.peers, args.rank)?;
    let own = cards.remove(args.rank as usize);
    let mut driver = job::bind_card::<R>(common, &own)?;
    let mut spare = bind_spare::<R>(common, driver.card())?;
    let mut routes = Routes::default();
    for card in &cards {
        routes.add(driver.transport(), card, false);
        spare.iter_mut().for_each(|spare| routes.add(spare.transport(), card, true));
    }
    let (finished, told) = Default::default();
    let mut prober = Prober { driver, routes, spare, finished, told };

    let mut progress = Progress::new("peers probed", Some(cards.len() as u64));
    let ranks = || cards.iter().map(|card| card.name().rank);
    while ranks().any(|rank| !prober.routes.is_settled(rank)) && Instant::now() < deadline {
        prober.turn(deadline)?;
        progress.set(ranks().filter(|rank| prober.routes.is_settled(*rank)).count() as u64);
    }
    let patience = deadline.min(Instant::now() + LINGER);
    while ranks().any(|rank| prober.routes.awaits_session(rank)) && Instant::now() < patience {
        prober.turn(patience)?;
    }
    progress.clear();
    let rows = prober.routes.rows();
    print(common, &rows)?;

    let linger = Instant::now() + LINGER;
    let needs_us = |prober: &Prober<R>, rank| {
        let can_tell = prober.routes.reached(rank).is_some();
        !prober.finished.contains(&rank) && (can_tell || Instant::now() < linger)
    };
    while ranks().any(|rank| needs_us(&prober, rank)) && Instant::now() < deadline {
        prober.turn(deadline)?;
    }
    prober.driver.close(GOODBYE_LIMIT.min(deadline.saturating_duration_since(Instant::now())))?;

    let all: BTreeSet<_> = rows.iter().map(Row::target).collect();
    let reached: BTreeSet<_> = rows.iter().filter(|row| row.is_ok()).map(Row::target).collect();
    ensure!(
        reached == all,
        "{} of {} addresses were not reached",
        all.len() - reached.len(),
        all.len()
    );
    Ok(())
}

fn bind_spare<R: Readiness>(common: &Common, own: &Card) -> Result<Option<Driver<R>>> {
    if own.has_sctp() && own.has_tcp() {
        return Ok(None);
    }
    let mut config = common.config().clone();
    config.set("carrier", if own.has_tcp() { "sctp" } else { "tcp" })?;
    config.set("port_min", "0")?;
    config.set("port_range", "0")?;
    let addresses: Vec<_> =
        own.addresses().map(|address| SocketAddr::new(address.ip(), 0)).collect();
    // It fails where the kernel lacks that carrier.
    Ok(Driver::bind_to(config, own.name(), common.auth()?, &addresses).ok())
}

fn print(common: &Common, rows: &[Row]) -> Result<()> {
    if !common.json {
        common.print(&Row::heading())?;
    }
    rows.iter().try_for_each(|row| common.print(row))
}

impl<R: Readiness> Prober<R> {
    fn turn(&mut self, deadline: Instant) -> Result<()> {
        if let Some(spare) = &mut self.spare {
            self.routes.dial(spare.transport(), true);
            spare.turn(Some(Duration::ZERO))?;
            while let Some(event) = spare.poll_event() {
                self.routes.record(&event, true);
            }
        }
        self.routes.dial(self.driver.transport(), false);
        self.driver.turn(Some(TICK.min(deadline.saturating_duration_since(Instant::now()))))?;
        while let Some(event) = self.driver.poll_event() {
            log_event(&event);
            self.routes.record(&event, false);
            match event {
                Event::Messages(batch) => drop(self.finished.insert(batch.name().rank)),
                Event::Peer { peer, name, change: PeerChange::Connected { .. }, .. } => {
                    let paths = Paths::of(self.driver.transport(), peer);
                    if paths.count() > 0 {
                        self.routes.note_session(name.rank, &paths);
                    }
                }
                Event::Peer {
                    name, change: PeerChange::Closed | PeerChange::Failed(_), ..
                } => {
                    self.finished.insert(name.rank);
                }
                _ => {}
            }
        }
        tell_finished(self.driver.transport(), &self.routes, &mut self.told);
        Ok(())
    }
}

fn tell_finished(transport: &mut Transport, routes: &Routes, told: &mut BTreeSet<u32>) {
    for rank in routes.ranks().filter(|rank| routes.is_settled(*rank)) {
        if let Some(peer) = routes.reached(rank).filter(|_| !told.contains(&rank))
            && transport.send(peer.lane(0), FINISHED, &[]).is_ok()
        {
            told.insert(rank);
        }
    }
}

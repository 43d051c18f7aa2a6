//! What standard error says about connections.

use crate::options::Flags;
use crate::progress::ERASE_LINE;
use log::{Level, LevelFilter, info, warn};
use sctp_btl_poll::{Event, Fault, PeerChange};
use std::io::{self, IsTerminal, Write};

pub(crate) fn start_logging(flags: &Flags) {
    let levels = [LevelFilter::Warn, LevelFilter::Info, LevelFilter::Debug];
    let filter = levels.get(usize::from(flags.verbose)).copied().unwrap_or(LevelFilter::Trace);
    let erase = if io::stderr().is_terminal() { ERASE_LINE } else { "" };
    let rank = flags.child.map_or(String::new(), |rank| format!("rank {rank}: "));
    // Local processes share a host, so one warning about it is enough.
    let is_echo = flags.verbose == 0 && flags.child.is_some_and(|rank| rank > 0);
    env_logger::Builder::new()
        .filter_level(if is_echo { LevelFilter::Error } else { filter })
        .format(move |out, record| {
            let level = match record.level() {
                Level::Error => "error: ",
                Level::Warn => "warning: ",
                _ => "",
            };
            writeln!(out, "{erase}sctp-btl: {rank}{level}{}", record.args())
        })
        .init();
}

/// Logs an event about a peer, a path or a stranger, and ignores the others.
pub(crate) fn log_event(event: &Event) {
    match event {
        Event::Peer { name, change, .. } => match change {
            PeerChange::Connected { carrier, resumed, .. } => {
                let verb = if *resumed { "resumed" } else { "connected" };
                info!("peer {name}: {verb} over {carrier}");
            }
            PeerChange::Lost(fault) => info!("peer {name}: {fault}; dialling again"),
            PeerChange::Restarted => info!("peer {name} restarted"),
            PeerChange::Closed => info!("peer {name} closed"),
            PeerChange::Failed(failure) => info!("{failure}"),
            _ => {}
        },
        Event::Path { address, state, .. } => info!("path to {address}: {state:?}"),
        Event::Rejected { fault: Fault::WrongKey, remote: Some(remote), .. } => {
            warn!("turned away a dialler at {remote} with the wrong job key");
        }
        Event::Rejected { remote: Some(remote), fault, .. } => info!("rejected {remote}: {fault}"),
        Event::Rejected { fault, .. } => info!("rejected a connection: {fault}"),
        _ => {}
    }
}

//! Messages, puts, gets and round trips through a driver at each end.

use crate::meter::{Meter, Recorder};
use crate::options::{Contestant, Options};
use anyhow::{Result, bail, ensure};
use sctp_btl_driver::{Driver, Readiness};
use sctp_btl_proto::{Auth, Bytes, Config, Event, Name, PeerChange, PeerId};
use sctp_btl_proto::{Remote, Rights, SendError, Span};
use sctp_btl_tests::Host;
use std::time::Duration;

const PING: u8 = 1;
const BULK: u8 = 2;
/// Pings keep to the clock, answered or not, so that a stall counts for as long as it lasts.
const PING_INTERVAL: Duration = Duration::from_millis(10);
const BYTES_IN_FLIGHT: usize = 64 << 20;

pub(crate) fn start(options: &Options, hosts: &[Host; 2], meter: &Meter) -> Result<()> {
    match options.driver.as_str() {
        "poll" => start_with::<sctp_btl_poll::Poll>(options, hosts, meter),
        _ => start_with::<sctp_btl_epoll::Epoll>(options, hosts, meter),
    }
}

fn start_with<R: Readiness + Send + 'static>(
    options: &Options,
    hosts: &[Host; 2],
    meter: &Meter,
) -> Result<()> {
    let mut config = Config::default();
    for pair in options.mca.chunks(2) {
        config.set(&pair[0], &pair[1])?;
    }
    // The data of a get travels towards its origin.
    let origin = usize::from(options.contestant == Contestant::Gets);
    let bind = |host: usize| {
        let name = Name::new(1, host as u32);
        hosts[host].enter(|| Driver::<R>::bind(config.clone(), name, Auth::key("links")))
    };
    let (mut active, mut passive) = (bind(origin)?, bind(1 - origin)?);
    let peer = active.transport().add_peer(passive.card())?;
    passive.transport().add_peer(active.card())?;
    let (_, remote) = passive.transport().register(Box::new(vec![7; options.size]), Rights::ALL);
    let options = options.clone();
    meter.spawn(&hosts[1 - origin], "passive", move |recorder| serve(passive, &recorder))?;
    meter.spawn(&hosts[origin], "active", move |recorder| {
        drive(active, peer, remote, &options, &recorder)
    })
}

fn serve<R: Readiness>(mut driver: Driver<R>, recorder: &Recorder) -> Result<()> {
    loop {
        driver.turn(None)?;
        while let Some(event) = driver.poll_event() {
            let Event::Messages(batch) = event else {
                observe(event)?;
                continue;
            };
            for message in batch.iter() {
                if message.tag == PING {
                    driver.transport().send(batch.lane(), PING, &[message.data])?;
                } else {
                    recorder.arrived(message.data.len());
                }
            }
        }
    }
}

fn drive<R: Readiness>(
    mut driver: Driver<R>,
    peer: PeerId,
    remote: Remote,
    options: &Options,
    recorder: &Recorder,
) -> Result<()> {
    let (body, whole) = ([Bytes::from(vec![7; options.size])], [Span::new(0, options.size as u64)]);
    let (region, _) = driver.transport().register(Box::new(vec![0; options.size]), Rights::ALL);
    let mut room = options.in_flight.unwrap_or(BYTES_IN_FLIGHT.div_ceil(options.size) as u64);
    let mut ping_due = (options.contestant == Contestant::Pings).then(|| recorder.now());
    loop {
        let transport = driver.transport();
        while let Some(due) = ping_due.filter(|&due| due <= recorder.now()) {
            // A ping that has to wait for room is timed from when it was due.
            let stamp = (due.as_nanos() as u64).to_ne_bytes();
            if !is_taken(transport.send(peer.lane(1), PING, &[&stamp]))? {
                break;
            }
            ping_due = Some(due + PING_INTERVAL);
        }
        while room > 0 {
            let begun = match options.contestant {
                Contestant::Puts => transport.put(peer, remote, &whole, &body).map(drop),
                Contestant::Gets => transport.get(peer, remote, &whole, region, &whole).map(drop),
                _ => transport.send_bytes(peer.lane(0), BULK, &[], &body[0]).map(drop),
            };
            if !is_taken(begun)? {
                break;
            }
            room -= 1;
        }
        let soonest = Duration::from_micros(100);
        driver.turn(ping_due.map(|due| due.saturating_sub(recorder.now()).max(soonest)))?;
        while let Some(event) = driver.poll_event() {
            match event {
                Event::Messages(batch) => {
                    for reply in batch.iter() {
                        let stamp = u64::from_ne_bytes(reply.data.try_into()?);
                        recorder.answered(Duration::from_nanos(stamp));
                    }
                }
                Event::Sent { lane, range, result, .. } => {
                    result?;
                    room += if lane.index == 0 { range.end - range.start } else { 0 };
                }
                Event::Done { result, .. } => {
                    ensure!(result? == options.size as u64, "an operation moved too little");
                    recorder.arrived(options.size);
                    room += 1;
                }
                other => observe(other)?,
            }
        }
    }
}

fn is_taken<T>(result: Result<T, SendError>) -> Result<bool> {
    match result {
        Err(SendError::WouldBlock) => Ok(false),
        result => Ok(result.map(|_| true)?),
    }
}

fn observe(event: Event) -> Result<()> {
    match event {
        Event::Peer { change: PeerChange::Failed(failure), .. } => bail!(failure),
        Event::Peer { .. } | Event::Path { .. } | Event::Rejected { .. } => log::info!("{event:?}"),
        _ => {}
    }
    Ok(())
}

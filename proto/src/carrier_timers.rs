//! The timers that a carrier's kernel should run.

use crate::config::store::Config;
use crate::config::typed::Wire;
use crate::wire::card::Carrier;
use core::time::Duration;

/// Keepalives and heartbeats slow down as connections grow in number, by a second for each this
/// many. A path that is in use is found dead by its data, not by them.
const PROBES_A_SECOND: u32 = 256;
/// An idle TCP connection outlives this many lost keepalives in a row, less one.
const KEEPALIVES: u32 = 5;
const SECOND: Duration = Duration::from_secs(1);
/// Until it is measured, a round trip may be that of two satellite hops.
const FIRST_RTO: Duration = Duration::from_millis(1250);

/// What a driver should set on a new socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CarrierTimers {
    /// SCTP: the least, the first and the longest retransmission time-out.
    pub rto: [Duration; 3],
    /// SCTP: how long an acknowledgement may be delayed.
    pub sack_delay: Duration,
    /// How long a connection is idle before a heartbeat or keepalive probes it.
    pub probe_after: Duration,
    /// TCP: the time between keepalives that go unanswered.
    pub probe_every: Duration,
    /// How many time-outs of SCTP, or keepalives of TCP, in a row end a connection.
    pub retries: u16,
}

impl CarrierTimers {
    /// For a process that has this many connections.
    pub fn new(config: &Config, carrier: Carrier, connections: usize) -> CarrierTimers {
        let [least, longest] = rto_bounds(config, Duration::ZERO);
        let crowded = SECOND * u32::try_from(connections).unwrap_or(u32::MAX) / PROBES_A_SECOND;
        // What cannot resume lasts as long as its peer may.
        let can_resume = config.wire() == Wire::Native;
        let (idle, retries) = match carrier {
            Carrier::Tcp if can_resume => (config.path_timeout() / 2, KEEPALIVES.into()),
            Carrier::Tcp => (config.peer_timeout(), KEEPALIVES.into()),
            _ if !can_resume => (longest, config.peer_timeout().as_millis() / longest.as_millis()),
            // It has one path, so leaving the path is ending the association.
            Carrier::SctpOneToOne => (longest, 5),
            Carrier::SctpOneToMany => (longest, 10),
        };
        CarrierTimers {
            rto: if can_resume {
                [least, FIRST_RTO, longest.max(2 * FIRST_RTO)]
            } else {
                [least, least, longest]
            },
            sack_delay: (least / 8).min(Duration::from_millis(20)),
            probe_after: idle.max(crowded),
            probe_every: (config.path_timeout() / 8).max(SECOND),
            retries: retries.clamp(5, u16::MAX.into()) as u16,
        }
    }
}

/// The least and the longest time-out. A failover within an association stalls for one each way.
/// One below the peer's SACK delay would send lone records twice, and a classic peer keeps the
/// kernel's 200 ms.
pub(crate) fn rto_bounds(config: &Config, round_trip: Duration) -> [Duration; 2] {
    let floor = Duration::from_millis(if config.wire() == Wire::Classic { 250 } else { 10 });
    let least = (config.path_timeout() / 10).clamp(floor, SECOND).max(2 * round_trip);
    [least, (config.path_timeout() / 3).max(least).max(4 * round_trip)]
}

//! A peer's life and its outages, alone, with one dial at a time.

use crate::peer::life::{Life, Signal, Verdict};
use crate::peer::outage::{FIRST_BACKOFF, Outage, Timeouts};
use crate::status::PeerState;
use crate::time::Time;
use core::time::Duration;

/// What to do about a [`Signal`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step {
    /// Dial the route with this index.
    Dial(usize),
    /// Signal [`Due`](Signal::Due) after at most this long.
    Wait(Duration),
    /// Fail the session.
    GiveUp,
}

/// The states of the connection to one peer over one rail, and when to dial, wait and give up.
///
/// Only failed dials count against a peer. While the carrier is up, the clock stands still: the
/// peer may be computing. It nearly does so while this process computes. The lengths of the waits
/// are tuning, and may differ between releases.
///
/// ```
/// use core::time::Duration;
/// use sctp_btl_proto::parts::{EndpointMachine, Signal, Step, Verdict};
/// use sctp_btl_proto::{PeerState, Time};
///
/// let mut machine = EndpointMachine::new(Duration::from_secs(2), Duration::from_secs(60));
/// assert_eq!(machine.handle(Time::ZERO, Signal::Needed), Some(Step::Dial(0)));
/// let refused = Signal::Down { verdict: Verdict::Next, routes: 2 };
/// assert_eq!(machine.handle(Time::ZERO, refused), Some(Step::Dial(1)));
/// assert_eq!(machine.handle(Time::ZERO, Signal::CarrierUp), None);
/// assert_eq!(machine.state(), PeerState::AwaitingHello);
/// ```
#[derive(Clone, Debug)]
pub struct EndpointMachine {
    life: Life,
    timeouts: Timeouts,
    outage: Option<Outage>,
    route: usize,
    hopeless: bool,
}

impl EndpointMachine {
    /// A closed endpoint.
    pub fn new(dial_timeout: Duration, peer_timeout: Duration) -> EndpointMachine {
        let timeouts = Timeouts { dial: dial_timeout, peer: peer_timeout };
        EndpointMachine { life: Life::default(), timeouts, outage: None, route: 0, hopeless: false }
    }

    /// Its state.
    #[inline]
    pub fn state(&self) -> PeerState {
        self.life.state()
    }

    /// Makes a legal move; any other signal changes nothing.
    pub fn handle(&mut self, now: Time, signal: Signal) -> Option<Step> {
        let before = self.life.state();
        if !self.life.handle(signal) {
            return None;
        }
        let mut step = None;
        if self.life.is_in_outage() {
            let outage = self.outage.get_or_insert(Outage::new(now, self.timeouts));
            outage.catch_up(now, signal == Signal::CarrierUp);
            step = match (before, signal) {
                (_, Signal::Needed | Signal::Due) => {
                    outage.begin_round(now);
                    Some(Step::Dial(self.route))
                }
                (PeerState::Connected | PeerState::Draining, Signal::Down { .. }) => {
                    Some(Step::Wait(FIRST_BACKOFF))
                }
                (_, Signal::Down { verdict, routes }) => {
                    self.hopeless |= verdict == Verdict::Hopeless;
                    let moves_on = verdict != Verdict::Again;
                    self.route += usize::from(moves_on);
                    if moves_on && self.route < routes {
                        return Some(Step::Dial(self.route));
                    }
                    self.route = if moves_on { 0 } else { self.route };
                    let is_hopeless = core::mem::take(&mut self.hopeless) && moves_on;
                    Some(outage.end_round(now, is_hopeless).map_or(Step::GiveUp, Step::Wait))
                }
                _ => None,
            };
        }
        if step == Some(Step::GiveUp) {
            self.life.handle(Signal::Failed);
        }
        if !self.life.is_in_outage() {
            (self.outage, self.route, self.hopeless) = (None, 0, false);
        }
        step
    }
}

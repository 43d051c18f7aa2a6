use crate::{PeerState, Time};
use core::time::Duration;

const FIRST_BACKOFF: Duration = Duration::from_millis(10);
const LONGEST_BACKOFF: Duration = Duration::from_millis(500);

/// What a failed dial says about where to dial next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub enum Verdict {
    /// The peer seems to be there: wait, and take the same route.
    Again,
    /// Take the next route.
    Next,
    /// Take the next route, but give up if this round finds none that works.
    Hopeless,
}

/// Something that happened to an endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub enum Signal {
    /// There is something to send.
    Needed,
    /// The wait of a [`Step::Wait`] is over.
    Due,
    /// The carrier has a connection, ours or the peer's.
    CarrierUp,
    /// The handshake is done.
    Ready,
    /// One side has begun to close.
    Draining,
    /// The dial or connection ended.
    Down {
        /// Where to dial next.
        verdict: Verdict,
        /// How many routes there are.
        routes: usize,
    },
    /// No connection is needed any more.
    Closed,
    /// The session was given up.
    Failed,
}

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

/// The time from the first dial until a connection is ready. A round tries each route once.
#[derive(Clone, Copy, Debug)]
struct Outage {
    deadline: Time,
    round: u32,
    round_began: Time,
    route: usize,
    /// The time of the last signal.
    since: Time,
    hopeless: bool,
    /// A failure of this round was seen late, so it may no longer be true.
    stale: bool,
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
    state: PeerState,
    patience: Duration,
    /// A dial that is seen to fail later than this was not watched.
    watched: Duration,
    /// The most that one gap between signals counts: for the rest, this process was computing.
    longest_gap: Duration,
    outage: Option<Outage>,
}

impl EndpointMachine {
    /// A closed endpoint.
    pub fn new(dial_timeout: Duration, peer_timeout: Duration) -> EndpointMachine {
        let one_dial = dial_timeout.saturating_add(dial_timeout / 4);
        EndpointMachine {
            state: PeerState::Closed,
            patience: peer_timeout,
            watched: one_dial.min(peer_timeout / 2),
            longest_gap: one_dial.max(peer_timeout / 8).max(2 * LONGEST_BACKOFF),
            outage: None,
        }
    }

    /// Its state.
    #[inline]
    pub fn state(&self) -> PeerState {
        self.state
    }

    /// Rounds of dials that have failed since the last connection.
    pub(crate) fn failed_rounds(&self) -> u32 {
        self.outage.map_or(0, |outage| outage.round)
    }

    /// Every legal move; any other signal changes nothing.
    pub fn handle(&mut self, now: Time, signal: Signal) -> Option<Step> {
        use PeerState::{AwaitingHello, Closed, Connected, Connecting, Draining, Failed};
        let (state, step) = match (self.state, signal) {
            (Closed | Failed, Signal::Needed) | (Connecting, Signal::Due) => {
                let outage = self.outage(now);
                (outage.round_began, outage.stale) = (now, false);
                (Connecting, Some(Step::Dial(outage.route)))
            }
            (AwaitingHello, Signal::CarrierUp) => (AwaitingHello, None),
            (_, Signal::CarrierUp) => {
                self.outage(now);
                (AwaitingHello, None)
            }
            (AwaitingHello, Signal::Ready) => (Connected, None),
            (Connected, Signal::Draining) => (Draining, None),
            (Connected | Draining, Signal::Down { .. }) => {
                self.outage(now);
                (Connecting, Some(Step::Wait(FIRST_BACKOFF)))
            }
            (Connecting | AwaitingHello, Signal::Down { verdict, routes }) => {
                let step = self.dial_failed(now, verdict, routes);
                (if step == Step::GiveUp { Failed } else { Connecting }, Some(step))
            }
            (_, Signal::Closed) => (Closed, None),
            (_, Signal::Failed) => (Failed, None),
            (state, _) => (state, None),
        };
        self.state = state;
        if !matches!(state, Connecting | AwaitingHello) {
            self.outage = None;
        }
        step
    }

    /// The present outage, brought up to `now`.
    fn outage(&mut self, now: Time) -> &mut Outage {
        let outage = self.outage.get_or_insert(Outage {
            deadline: now + self.patience,
            round: 0,
            round_began: now,
            route: 0,
            since: now,
            hopeless: false,
            stale: false,
        });
        let gap = now.since(core::mem::replace(&mut outage.since, now));
        let is_up = self.state == PeerState::AwaitingHello;
        let counted = if is_up { Duration::ZERO } else { gap.min(self.longest_gap) };
        outage.deadline = outage.deadline + (gap - counted);
        outage.stale |= gap > self.watched;
        outage
    }

    fn dial_failed(&mut self, now: Time, verdict: Verdict, routes: usize) -> Step {
        let outage = self.outage(now);
        outage.hopeless |= verdict == Verdict::Hopeless;
        if verdict != Verdict::Again {
            outage.route += 1;
            if outage.route < routes {
                return Step::Dial(outage.route);
            }
            outage.route = 0;
        }
        let fresh = !outage.stale || outage.round_began >= outage.deadline;
        let hopeless = core::mem::take(&mut outage.hopeless) && verdict != Verdict::Again;
        if hopeless || (now >= outage.deadline && fresh) {
            return Step::GiveUp;
        }
        let backoff = (FIRST_BACKOFF * (1 << outage.round.min(8))).min(LONGEST_BACKOFF);
        outage.round = outage.round.saturating_add(1);
        Step::Wait(backoff.min(outage.deadline.since(now).max(FIRST_BACKOFF)))
    }
}

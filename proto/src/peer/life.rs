//! Each state of a peer, and each legal move.

use crate::error::Cause;
use crate::status::PeerState;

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
    /// The wait of a [`Step::Wait`](crate::parts::Step::Wait) is over.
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

/// Where the connections of one rail stand.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Life(PeerState);

impl Default for Life {
    fn default() -> Life {
        Life(PeerState::Closed)
    }
}

impl Life {
    /// Returns false, and changes nothing, if the move is not legal.
    pub(crate) fn handle(&mut self, signal: Signal) -> bool {
        use PeerState::{AwaitingHello, Closed, Connected, Connecting, Draining, Failed};
        self.0 = match (self.0, signal) {
            (Closed | Failed, Signal::Needed) | (Connecting, Signal::Due) => Connecting,
            (_, Signal::CarrierUp) => AwaitingHello,
            (AwaitingHello, Signal::Ready) => Connected,
            (Connected, Signal::Draining) => Draining,
            (Connecting | AwaitingHello | Connected | Draining, Signal::Down { .. }) => Connecting,
            (_, Signal::Closed) => Closed,
            (_, Signal::Failed) => Failed,
            _ => return false,
        };
        true
    }

    #[inline]
    pub(crate) fn state(self) -> PeerState {
        self.0
    }

    pub(crate) fn is_in_outage(self) -> bool {
        matches!(self.0, PeerState::Connecting | PeerState::AwaitingHello)
    }

    /// It has no connection, and seeks none.
    #[inline]
    pub(crate) fn is_at_rest(self) -> bool {
        matches!(self.0, PeerState::Closed | PeerState::Failed)
    }
}

/// How far a peer is from being done with. It moves down this list, and goes back to the top when
/// its session ends, unless it is finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Parting {
    Staying,
    /// It has said goodbye in this session.
    Leaving,
    /// Our close has nothing more to do with it.
    Finished,
}

/// Why a session ends. A part returns this, and its owner acts on it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Ending {
    /// Goodbyes were said.
    Closed,
    Failed(Cause),
    /// The application asked for it, or never knew of the peer.
    Quiet(Cause),
}

impl Ending {
    pub(crate) fn cause(self) -> Cause {
        match self {
            Ending::Closed => Cause::PeerClosed,
            Ending::Failed(cause) | Ending::Quiet(cause) => cause,
        }
    }

    pub(crate) fn signal(self) -> Signal {
        if let Ending::Failed(_) = self { Signal::Failed } else { Signal::Closed }
    }
}

/// What the table is to do with a peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub(crate) enum Fate {
    Keep,
    Forget,
}

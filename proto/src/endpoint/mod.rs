//! One peer over one rail: a session, and at most one connection at a time.

mod machine;

pub use machine::{EndpointMachine, Signal, Step, Verdict};

use crate::ids::ConnId;
use crate::reassembly::Framing;
use crate::session::Session;
use crate::{Attempt, Carrier, Config, Fault, Time};
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::net::{IpAddr, SocketAddr};

/// A connection that comes up and ends without a word gets this many rounds before the other
/// routes do: it may be a relay, or a peer that is short of descriptors.
const ROUNDS_OF_TRUST: u32 = 8;
const MOST_ATTEMPTS: usize = 256;

/// One way to dial a peer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Route {
    pub(crate) carrier: Carrier,
    pub(crate) local: Option<IpAddr>,
    pub(crate) remote: Vec<SocketAddr>,
}

/// What an endpoint remembers until it has a connection again.
#[derive(Debug, Default)]
pub(crate) struct Search {
    pub(crate) routes: Vec<Route>,
    pub(crate) current: Option<usize>,
    pub(crate) attempts: Vec<Attempt>,
    /// The addresses of a connection that fell silent, whose routes go last.
    pub(crate) avoid: [Option<IpAddr>; 2],
    /// SCTP has had a second chance since TCP was found to work.
    pub(crate) rechecked: bool,
}

impl Search {
    pub(crate) fn record(&mut self, fault: Fault) {
        let Some(route) = self.current.take().and_then(|index| self.routes.get(index)) else {
            return;
        };
        // Of several addresses dialled at once, any one may have answered.
        if route.remote.len() > 1 && matches!(fault, Fault::WrongName(_)) {
            return;
        }
        for &address in &route.remote {
            let attempt = Attempt { address, carrier: route.carrier, fault };
            let same =
                |other: &&mut Attempt| (other.address, other.carrier) == (address, route.carrier);
            if let Some(earlier) = self.attempts.iter_mut().find(same) {
                *earlier = attempt;
            } else if self.attempts.len() < MOST_ATTEMPTS {
                self.attempts.push(attempt);
            }
        }
    }

    fn is_someone_else_everywhere(&self) -> bool {
        self.routes.iter().flat_map(|route| &route.remote).all(|&address| {
            self.attempts
                .iter()
                .any(|a| a.address == address && matches!(a.fault, Fault::WrongName(_)))
        })
    }
}

/// How far a connection got before it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    Dialling,
    Up,
    /// The peer's hello came.
    Greeted,
    Ready,
}

#[derive(Debug)]
pub(crate) struct Endpoint {
    pub(crate) machine: EndpointMachine,
    pub(crate) session: Session,
    pub(crate) conn: Option<ConnId>,
    /// The end of a dial, of a backoff, or of waiting for the peer's goodbye.
    pub(crate) timer: Option<Time>,
    pub(crate) search: Option<Box<Search>>,
    /// Which of the transport's adoptions was this endpoint's last.
    pub(crate) adoption: u64,
    /// It is in the transport's queue of endpoints that may need a dial.
    pub(crate) listed: bool,
    /// The application asked for a connection, with or without something to send.
    pub(crate) insisted: bool,
}

impl Endpoint {
    pub(crate) fn new(config: &Config, framing: Framing) -> Endpoint {
        Endpoint {
            machine: EndpointMachine::new(config.dial_timeout(), config.peer_timeout()),
            session: Session::new(framing),
            conn: None,
            timer: None,
            search: None,
            adoption: 0,
            listed: false,
            insisted: false,
        }
    }

    /// Records how a dial or connection ended, and tells the machine.
    pub(crate) fn went_down(
        &mut self,
        now: Time,
        fault: Fault,
        progress: Progress,
    ) -> Option<Step> {
        let search = self.search.get_or_insert_default();
        search.record(fault);
        let trusted = self.machine.failed_rounds() < ROUNDS_OF_TRUST;
        let verdict = match (fault, progress) {
            (Fault::WrongKey | Fault::Version | Fault::Gone, _) => Verdict::Hopeless,
            (Fault::WrongName(_), _) if search.is_someone_else_everywhere() => Verdict::Hopeless,
            (Fault::UnknownName | Fault::Duplicate, _) => Verdict::Again,
            (Fault::Reset | Fault::Ended | Fault::Truncated | Fault::Busy, Progress::Greeted) => {
                Verdict::Again
            }
            (Fault::Reset | Fault::Ended | Fault::Truncated, Progress::Up) if trusted => {
                Verdict::Again
            }
            _ => Verdict::Next,
        };
        self.machine.handle(now, Signal::Down { verdict, routes: search.routes.len() })
    }

    /// Whether TCP may have come up only because the peer started, or the network healed, just
    /// after SCTP was tried. True once in an outage.
    pub(crate) fn owes_sctp_a_recheck(&mut self) -> bool {
        let Some(search) = &mut self.search else { return false };
        let doubtful = |attempt: &Attempt| {
            attempt.carrier.is_sctp()
                && (attempt.fault != Fault::TimedOut || self.machine.failed_rounds() > 0)
        };
        let prefers_sctp = search.routes.first().is_some_and(|route| route.carrier.is_sctp());
        prefers_sctp
            && search.attempts.iter().any(doubtful)
            && !core::mem::replace(&mut search.rechecked, true)
    }
}

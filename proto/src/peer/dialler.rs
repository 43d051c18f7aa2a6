//! Finds a connection for a rail that has none: which routes to dial, when, and when to give up.

use crate::connection::greeting::{Greeting, Progress, Proof};
use crate::connection::socket::Connection;
use crate::connection::terms::Intent;
use crate::driving::LinkInfo;
use crate::error::{Attempt, Fault};
use crate::ids::ConnId;
use crate::out::links::{Owner, Route};
use crate::out::requests::{Exit, Loss};
use crate::peer::outage::{Outage, Timeouts};
use crate::peer::scope::Scope;
use crate::session::state::Session;
use crate::time::Time;
use crate::wire::card::Carrier;
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::net::{IpAddr, SocketAddr};
use core::time::Duration;

/// A connection that comes up and ends unproven gets this many rounds before the other routes do:
/// it may be a relay, or a peer that is short of descriptors.
const ROUNDS_OF_TRUST: u32 = 8;
/// From this round on, one-to-one dials may stand in for one-to-many ones.
const ROUNDS_OF_SHARING: u32 = 2;
const MOST_ATTEMPTS: usize = 256;
/// The next address is dialled beside one that has not answered for this long (RFC 8305).
const STAGGER: Duration = Duration::from_millis(250);

#[derive(Debug)]
struct Dial {
    greeting: Greeting,
    route: Route,
    began: Time,
    /// When to give it up, or once it is up, when to stop counting on it. After that it is *mute*:
    /// either the peer computes, or this is some other service. So it is kept, and the search goes on.
    deadline: Option<Time>,
    /// The addresses that are known to lead to it.
    reached: Vec<SocketAddr>,
}

impl Dial {
    fn is_up(&self) -> bool {
        self.greeting.progress() > Progress::Dialling
    }

    /// Whether dialling `route` would only meet the same process again, over no better carrier.
    fn covers(&self, route: &Route) -> bool {
        if self.greeting.is_binding() {
            // It must not get a second, and it listens on one port at all its addresses.
            return route
                .remote
                .iter()
                .any(|to| self.reached.iter().any(|it| it.port() == to.port()));
        }
        (self.route.carrier.is_sctp() || !route.carrier.is_sctp())
            && route.remote.iter().any(|address| self.reached.contains(address))
    }
}

/// It lives from the start of an outage until a connection is ready.
#[derive(Debug)]
pub(crate) struct Dialler {
    intent: Intent,
    /// A session exists, so no failed handshake is a reason to give up early.
    has_session: bool,
    pub(crate) outage: Outage,
    routes: Vec<Route>,
    next: usize,
    dials: Vec<Dial>,
    /// The end of a wait between rounds.
    resumes: Option<Time>,
    /// The next round begins with route `next`, where the peer seems to be.
    repeats: bool,
    /// The route of the connection that the rail has adopted.
    adopted: Option<Route>,
    attempts: Vec<Attempt>,
    /// The addresses of a connection that fell silent, whose routes go last.
    avoid: [Option<IpAddr>; 2],
    /// The first carrier has had a second chance since another was found to work.
    rechecked: bool,
    /// A dial took so long to come up that one of SCTP would not have.
    is_link_long: bool,
    /// The peer itself has said that it is gone.
    is_turned_away: bool,
}

impl Dialler {
    /// `spent` is the part of `peer_timeout` that has passed without progress.
    pub(crate) fn new(
        rail: u8,
        session: &Session,
        spent: Duration,
        wait: Duration,
        avoid: [Option<IpAddr>; 2],
        scope: &Scope<'_>,
    ) -> Box<Dialler> {
        let timeouts = Timeouts {
            dial: scope.shared.config.dial_timeout(),
            peer: scope.profile.timeout.saturating_sub(spent),
        };
        Box::new(Dialler {
            intent: Intent { needs_seal: session.is_sealed, ..Intent::rail(rail) },
            has_session: session.id != 0,
            outage: Outage::new(scope.shared.now, timeouts),
            routes: Vec::new(),
            next: 0,
            dials: Vec::new(),
            resumes: Some(scope.shared.now + wait),
            repeats: false,
            adopted: None,
            attempts: Vec::new(),
            avoid,
            rechecked: false,
            is_link_long: false,
            is_turned_away: false,
        })
    }

    pub(crate) fn greetings(&self) -> impl Iterator<Item = &Greeting> {
        self.dials.iter().map(|dial| &dial.greeting)
    }

    pub(crate) fn greeting(&mut self, id: ConnId) -> &mut Greeting {
        let index = self.index_of(id);
        &mut self.dials[index].greeting
    }

    fn index_of(&self, id: ConnId) -> usize {
        self.greetings().position(|greeting| greeting.conn.id == id).expect("the dial is ours")
    }

    pub(crate) fn has_carrier(&self) -> bool {
        self.dials.iter().any(Dial::is_up)
    }

    fn open_route(&self, from: usize) -> Option<usize> {
        (from..self.routes.len())
            .find(|&index| !self.dials.iter().any(|dial| dial.covers(&self.routes[index])))
    }

    /// When the next route may be dialled beside those that are awaited, if ever. A carrier gets
    /// its whole time, and the kernel itself tries all addresses of a one-to-many dial.
    fn next_dial_at(&self) -> Option<Time> {
        let carrier = self.routes[self.open_route(self.next).filter(|_| !self.repeats)?].carrier;
        let mut awaited = self.dials.iter().filter(|dial| dial.deadline.is_some());
        awaited.try_fold(Time::ZERO, |at, dial| {
            let may_race =
                dial.route.carrier == carrier && carrier != Carrier::SctpOneToMany && !dial.is_up();
            may_race.then(|| at.max(dial.began + STAGGER))
        })
    }

    pub(crate) fn deadline(&self) -> Option<Time> {
        let next = self.resumes.or_else(|| self.next_dial_at());
        self.dials.iter().filter_map(|dial| dial.deadline).chain(next).min()
    }

    pub(crate) fn expire(&mut self, scope: &mut Scope<'_>) {
        let now = scope.shared.now;
        while let Some(dial) =
            self.dials.iter_mut().find(|dial| dial.deadline.is_some_and(|at| at <= now))
        {
            dial.deadline = None;
            if !dial.is_up()
                && dial.route.carrier == Carrier::SctpOneToMany
                && scope.out.links.is_shared_stopped()
            {
                // The kernel's word that it is up may wait behind messages that we do not read.
                dial.deadline = Some(now + scope.shared.config.dial_timeout());
            } else if !dial.is_up() {
                let id = dial.greeting.conn.id;
                self.lose(id, Loss::abort(Fault::TimedOut), scope);
            } else {
                scope.inspect(dial.greeting.conn.id);
            }
        }
    }

    /// Dials what is due, or ends the round. The error is the fault to give up with.
    pub(crate) fn proceed(&mut self, scope: &mut Scope<'_>) -> Result<(), Fault> {
        let now = scope.shared.now;
        self.outage.catch_up(now, self.has_carrier());
        if self.is_turned_away {
            return Err(Fault::Gone);
        }
        if self.resumes.take_if(|at| *at <= now).is_some() {
            self.outage.begin_round(now);
            if self.next == 0 {
                let needs_own_port = self.needs_own_port(scope);
                self.routes = scope.profile.contact.routes(
                    scope.shared.local(),
                    self.intent.rail,
                    self.avoid,
                    needs_own_port,
                );
            }
        }
        if self.resumes.is_some() {
            return Ok(());
        }
        if self.next_dial_at().is_some_and(|at| at <= now) {
            self.dial(scope);
        }
        let is_all_mute = !self.dials.is_empty() && self.open_route(0).is_none();
        if is_all_mute || self.dials.iter().any(|dial| dial.deadline.is_some()) {
            return Ok(());
        }
        if !core::mem::take(&mut self.repeats) {
            self.next = 0;
        }
        if self.routes.is_empty() {
            scope.profile.last_error.get_or_insert(Fault::NoRoute);
        }
        let wait = self.outage.end_round(now, !self.has_session && self.is_denied_everywhere());
        // An answer says more than a refusal or silence on some other route.
        let telling =
            self.attempts.iter().map(|attempt| attempt.fault).find(|fault| !fault.is_resumable());
        let wait = wait.ok_or(telling.or(scope.profile.last_error).unwrap_or(Fault::NoRoute))?;
        self.resumes = Some(now + scope.shared.jitter(wait));
        Ok(())
    }

    /// The kernel keeps one association for each address and port that an INIT lists, so two hosts
    /// that list the same bridge address collide. And the shared socket's own address may be gone.
    fn needs_own_port(&self, scope: &Scope<'_>) -> bool {
        let lists_several = [&scope.shared.card, scope.profile.contact.latest()]
            .iter()
            .any(|card| card.addresses.len() > 1);
        let is_cut_off = self.attempts.iter().any(|attempt| {
            matches!(attempt.fault, Fault::TimedOut | Fault::NoRoute | Fault::Os(_))
        });
        self.outage.failed_rounds() >= ROUNDS_OF_SHARING && (lists_several || is_cut_off)
    }

    fn dial(&mut self, scope: &mut Scope<'_>) {
        let index = self.open_route(self.next).expect("a route is due");
        self.next = index + 1;
        let (route, began) = (self.routes[index].clone(), scope.shared.now);
        let greeting = Greeting::dial(Owner::Peer(scope.party.id), &route, scope.out);
        // SCTP takes two round trips, which on the longest links is more than the default allows.
        let times = if self.is_link_long { 2 } else { 1 + self.outage.failed_rounds() % 2 };
        let deadline = Some(began + scope.shared.config.dial_timeout() * times);
        self.dials.push(Dial { greeting, route, began, deadline, reached: Vec::new() });
    }

    fn is_denied_everywhere(&self) -> bool {
        let is_denied = |&address: &SocketAddr| {
            self.attempts.iter().any(|it| it.address == address && it.fault.is_denial())
        };
        !self.routes.is_empty() && self.routes.iter().flat_map(|route| &route.remote).all(is_denied)
    }

    pub(crate) fn come_up(
        &mut self,
        id: ConnId,
        info: LinkInfo,
        scope: &mut Scope<'_>,
    ) -> Option<Proof> {
        let index = self.index_of(id);
        self.is_link_long |= scope.shared.now.since(self.dials[index].began)
            > scope.shared.config.dial_timeout() * 2 / 5;
        if self.owes_a_recheck(self.dials[index].route.carrier) {
            self.lose(id, Loss::abort(Fault::Busy), scope);
            self.drop_unanswered(scope);
            self.next = self.routes.len();
            return None;
        }
        self.dials[index].greeting.come_up(info, scope.shared, scope.out);
        self.introduce(index, scope)
    }

    fn introduce(&mut self, index: usize, scope: &mut Scope<'_>) -> Option<Proof> {
        let dial = &mut self.dials[index];
        dial.deadline = Some(scope.shared.now + scope.shared.config.dial_timeout());
        dial.reached.extend(dial.greeting.conn.remote);
        if let [only] = dial.route.remote[..] {
            dial.reached.push(only);
        }
        let proof = dial.greeting.introduce(scope.party.name, self.intent, scope.shared, scope.out);
        self.drop_unanswered(scope);
        proof
    }

    /// Two handshakes at once would only replace each other.
    fn drop_unanswered(&mut self, scope: &mut Scope<'_>) {
        for dial in self.dials.extract_if(.., |dial| !dial.is_up()) {
            scope.out.close(dial.greeting.conn, Exit::Abort);
        }
    }

    /// Whether a lesser carrier may have come up only because the peer started, or the network
    /// healed, just after the first was tried. True once in an outage.
    fn owes_a_recheck(&mut self, carrier: Carrier) -> bool {
        let Some(first) = self.routes.first().map(|route| route.carrier) else { return false };
        let is_doubtful = |attempt: &Attempt| {
            attempt.carrier == first
                && (attempt.fault != Fault::TimedOut
                    || self.outage.failed_rounds() > 0
                    || self.is_link_long)
        };
        first.is_sctp()
            && first != carrier
            && self.attempts.iter().any(is_doubtful)
            && !core::mem::replace(&mut self.rechecked, true)
    }

    /// Dial `id` found the association `existing`. If that is another dial of ours, it is dropped.
    pub(crate) fn absorb(&mut self, id: ConnId, existing: ConnId, scope: &mut Scope<'_>) -> bool {
        let is_ours = self.greetings().any(|greeting| greeting.conn.id == existing);
        if is_ours {
            let dial = self.dials.remove(self.index_of(id));
            let index = self.index_of(existing);
            self.dials[index].reached.extend(dial.route.remote);
            scope.out.close(dial.greeting.conn, Exit::Gone);
        }
        is_ours
    }

    /// Whether dial `id` may take over this association. The kernel found it by any address that
    /// its INIT listed, such as a bridge's that other hosts have too, so it must have come from
    /// one that we dialled.
    pub(crate) fn may_take_over(&self, id: ConnId, stranger: &Greeting) -> bool {
        let dialled = &self.dials[self.index_of(id)].route.remote;
        match stranger.claim() {
            Some((_, rail)) => rail.is_none_or(|rail| rail == self.intent.rail),
            None => stranger.conn.remote.is_none_or(|remote| dialled.contains(&remote)),
        }
    }

    pub(crate) fn take_over(
        &mut self,
        id: ConnId,
        stranger: Greeting,
        scope: &mut Scope<'_>,
    ) -> Option<Proof> {
        let index = self.index_of(id);
        scope.out.links[stranger.conn.id].owner = Owner::Peer(scope.party.id);
        let dial = core::mem::replace(&mut self.dials[index].greeting, stranger);
        scope.out.close(dial.conn, Exit::Gone);
        self.introduce(index, scope)
    }

    /// A dial has spoken, so it is counted on afresh.
    pub(crate) fn heard(&mut self, id: ConnId, scope: &Scope<'_>) {
        let index = self.index_of(id);
        self.dials[index].deadline = Some(scope.shared.now + scope.shared.config.dial_timeout());
    }

    /// Gives up a proven dial, for the rail to adopt.
    pub(crate) fn release(&mut self, id: ConnId) -> Connection {
        let dial = self.dials.remove(self.index_of(id));
        self.adopted = Some(dial.route);
        dial.greeting.conn
    }

    /// The rail has adopted a connection, and nothing is dialled unless that is lost.
    pub(crate) fn stand_by(&mut self, scope: &mut Scope<'_>) {
        self.outage.catch_up(scope.shared.now, true);
        (self.resumes, self.repeats) = (None, true);
        self.next = 0;
        for dial in self.dials.drain(..) {
            scope.out.close(dial.greeting.conn, Exit::Abort);
        }
    }

    /// That connection was lost before it was ready.
    pub(crate) fn lose_adopted(&mut self, fault: Fault) {
        if let Some(route) = self.adopted.take() {
            self.repeats = false;
            self.next =
                self.routes.iter().position(|known| *known == route).map_or(0, |index| index + 1);
            self.record(&route, fault, Progress::Proven);
        }
    }

    pub(crate) fn lose(&mut self, id: ConnId, loss: Loss, scope: &mut Scope<'_>) {
        let dial = self.dials.remove(self.index_of(id));
        let progress = dial.greeting.progress();
        let fault = dial.greeting.lose(loss, scope.out);
        scope.profile.last_error = Some(fault);
        self.record(&dial.route, fault, progress);
        // Our address may have vanished, and the kernel may know another.
        let may_unpin = fault == Fault::NoRoute
            && dial.route.local.is_some()
            && !scope.shared.config.has_filters();
        if may_unpin && self.resumes.is_none() {
            self.routes
                .insert(self.next.min(self.routes.len()), Route { local: None, ..dial.route });
        }
    }

    /// What was said before the proof counts against that route only.
    fn record(&mut self, route: &Route, fault: Fault, progress: Progress) {
        let is_trusted =
            progress == Progress::Proven || self.outage.failed_rounds() < ROUNDS_OF_TRUST;
        let is_there = match fault {
            Fault::UnknownName | Fault::Duplicate => progress == Progress::Proven,
            Fault::Busy => is_trusted && progress >= Progress::Greeted,
            Fault::Reset | Fault::Ended | Fault::Truncated => {
                is_trusted && progress >= Progress::Up
            }
            _ => false,
        };
        if let Some(index) =
            self.routes.iter().position(|known| known == route).filter(|_| is_there)
        {
            (self.next, self.repeats) = (index, self.resumes.is_none());
        }
        self.is_turned_away |= fault == Fault::Gone && progress == Progress::Proven;
        // Of several addresses dialled at once, any one may have answered.
        if route.remote.len() > 1 && fault.is_denial() {
            return;
        }
        for &address in &route.remote {
            let attempt = Attempt { address, carrier: route.carrier, fault };
            let is_same =
                |other: &&mut Attempt| (other.address, other.carrier) == (address, route.carrier);
            if let Some(earlier) = self.attempts.iter_mut().find(is_same) {
                *earlier = attempt;
            } else if self.attempts.len() < MOST_ATTEMPTS {
                self.attempts.push(attempt);
            }
        }
    }

    /// Aborts its dials, and returns how the last of each address ended.
    pub(crate) fn stop(mut self, scope: &mut Scope<'_>) -> Vec<Attempt> {
        self.stand_by(scope);
        self.attempts
    }
}

//! Opens further paths for a session, when it has a backlog or its paths are suspect.

use crate::connection::greeting::{Greeting, Progress};
use crate::connection::outlet::Outlet;
use crate::connection::path::Path;
use crate::connection::socket::Connection;
use crate::connection::terms::Intent;
use crate::driving::LinkInfo;
use crate::error::Fault;
use crate::ids::ConnId;
use crate::out::links::{Owner, Route};
use crate::out::requests::{Exit, Loss};
use crate::peer::contact::Way;
use crate::peer::scope::Scope;
use crate::session::lanes::Lanes;
use crate::session::state::Session;
use crate::shared::Shared;
use crate::time::Time;
use crate::wire::card::Carrier;
use crate::wire::hello::JOIN;
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::net::SocketAddr;
use core::time::Duration;

/// With this much unacknowledged, another link may help.
const BACKLOG: u64 = 128 << 10;
/// The pause between two dials of a route, which doubles unless its link is known to have worked.
const FIRST_REST: Duration = Duration::from_millis(250);
const LONGEST_REST: Duration = Duration::from_secs(16);
/// While SCTP's window is the limit, a link's associations are multiplied by this.
const GROWTH: usize = 3;

#[derive(Debug)]
struct Join {
    greeting: Greeting,
    route: Route,
    /// When to give it up, or once it is up, to ask whether its hello has arrived. After that it
    /// is kept, as the peer may be computing.
    deadline: Option<Time>,
}

#[derive(Debug)]
struct Rest {
    route: Route,
    until: Time,
    length: Duration,
}

#[derive(Debug)]
pub(crate) struct Joiner {
    ways: Vec<Way>,
    joins: Vec<Join>,
    rests: Vec<Rest>,
}

fn is_on(path: &Path, way: &Way) -> bool {
    let ip = |end: Option<SocketAddr>| end.map(|end| end.ip().to_canonical());
    ip(path.conn.remote) == Some(way.remote.ip()) || ip(path.conn.local) == Some(way.local)
}

impl Joiner {
    pub(crate) fn is_wanted(paths: &[Path], lanes: &Lanes, now: Time) -> bool {
        let outlets = || paths.iter().filter_map(Path::outlet);
        // A peer that computes would only find our dials in its queue.
        let is_moving = |outlet: &Outlet| now < outlet.gauge.moved_at + 4 * outlet.gauge.patience();
        let is_all_suspect = outlets().all(|outlet| outlet.watch.is_suspect());
        outlets().any(|outlet| !outlet.terms.is_local)
            && (is_all_suspect || (lanes.backlog() >= BACKLOG && outlets().any(is_moving)))
    }

    pub(crate) fn new(scope: &Scope<'_>) -> Box<Joiner> {
        Box::new(Joiner {
            ways: scope.profile.contact.links(scope.shared.local()),
            joins: Vec::new(),
            rests: Vec::new(),
        })
    }

    pub(crate) fn greetings(&self) -> impl Iterator<Item = &Greeting> {
        self.joins.iter().map(|join| &join.greeting)
    }

    pub(crate) fn greeting(&mut self, id: ConnId) -> &mut Greeting {
        let index = self.index_of(id);
        &mut self.joins[index].greeting
    }

    fn index_of(&self, id: ConnId) -> usize {
        self.greetings().position(|greeting| greeting.conn.id == id).expect("the join is ours")
    }

    pub(crate) fn deadline(&self) -> Option<Time> {
        self.joins.iter().filter_map(|join| join.deadline).min()
    }

    /// Whether it has nothing under way and nothing to remember.
    pub(crate) fn is_spent(&self, now: Time) -> bool {
        self.joins.is_empty() && self.rests.iter().all(|rest| rest.until <= now)
    }

    /// Gives each link a path: over TCP if possible, whose buffers grow. `most` is the limit.
    pub(crate) fn open(&mut self, paths: &[Path], most: usize, scope: &mut Scope<'_>) {
        let is_suspect =
            |path: &&Path| path.outlet().is_some_and(|outlet| outlet.watch.is_suspect());
        // At the limit, a new path replaces a silent one.
        let sound = paths.len() - paths.iter().filter(is_suspect).count();
        let mut free = if most == 1 { 0 } else { most.saturating_sub(sound + self.joins.len()) };
        for index in 0..self.ways.len() {
            let way = self.ways[index];
            let on_link = || paths.iter().filter(|path| is_on(path, &way));
            let is_dialled = self
                .joins
                .iter()
                .any(|join| join.route.remote == [way.remote] && !self.has_failed(&join.route));
            if is_dialled
                || on_link().any(|path| path.conn.carrier == Carrier::Tcp || is_suspect(&path))
            {
                continue;
            }
            for carrier in scope.profile.contact.carriers(scope.shared.local()) {
                let route = Route { carrier, local: way.source, remote: alloc::vec![way.remote] };
                let is_bound = |path: &Path| {
                    path.outlet().is_some_and(|it| {
                        !it.flight.is_on_demand() && it.gauge.is_bound_by(it.flight.bulk_window())
                    })
                };
                let wanted = match on_link().count() {
                    count if count == 0 || carrier == Carrier::Tcp => 1,
                    count if 4 * on_link().filter(|path| is_bound(path)).count() >= 3 * count => {
                        count * (GROWTH - 1)
                    }
                    _ => 0,
                };
                if wanted > 1 && free == 0 && sound == most {
                    advise_buffers(scope.shared);
                }
                let opened = self.dial(&route, wanted.min(free), paths, scope);
                free -= opened;
                if opened > 0 {
                    break;
                }
            }
        }
    }

    fn has_failed(&self, route: &Route) -> bool {
        self.rests.iter().any(|rest| rest.route == *route && rest.length > FIRST_REST)
    }

    /// Returns how many it dialled.
    fn dial(
        &mut self,
        route: &Route,
        count: usize,
        paths: &[Path],
        scope: &mut Scope<'_>,
    ) -> usize {
        let now = scope.shared.now;
        let is_resting = self.rests.iter().any(|rest| rest.route == *route && rest.until > now);
        // Further paths are for speed alone, so they leave descriptors for first ones.
        let spare = (scope.shared.host.descriptor_limit / 4 * 3)
            .saturating_sub(scope.out.links.descriptors());
        if is_resting || self.joins.iter().any(|join| join.route == *route) {
            return 0;
        }
        let round_trip =
            paths.iter().filter_map(|path| Some(path.outlet()?.gauge.least_round_trip())).max();
        let deadline =
            now + scope.shared.config.dial_timeout().max(4 * round_trip.unwrap_or_default());
        for _ in 0..count.min(spare) {
            let greeting = Greeting::dial(Owner::Peer(scope.party.id), route, scope.out);
            self.joins.push(Join { greeting, route: route.clone(), deadline: Some(deadline) });
        }
        count.min(spare)
    }

    pub(crate) fn come_up(
        &mut self,
        id: ConnId,
        info: LinkInfo,
        session: &Session,
        scope: &mut Scope<'_>,
    ) {
        let index = self.index_of(id);
        let join = &mut self.joins[index];
        join.greeting.come_up(info, scope.shared, scope.out);
        let intent = Intent { rail: JOIN, session: session.id, needs_seal: session.is_sealed };
        join.greeting.introduce(scope.party.name, intent, scope.shared, scope.out);
        self.heard(id, scope);
    }

    pub(crate) fn heard(&mut self, id: ConnId, scope: &Scope<'_>) {
        let index = self.index_of(id);
        self.joins[index].deadline = Some(scope.shared.now + scope.shared.config.dial_timeout());
    }

    fn finish(&mut self, id: ConnId, has_worked: bool, scope: &mut Scope<'_>) -> Greeting {
        let Join { greeting, route, .. } = self.joins.remove(self.index_of(id));
        let earlier = self.rests.extract_if(.., |rest| rest.route == route).next();
        let length = match earlier.map_or(FIRST_REST, |rest| rest.length) {
            _ if has_worked || scope.has_lost(route.remote[0]) => FIRST_REST,
            length => (2 * length).min(LONGEST_REST),
        };
        self.rests.push(Rest {
            route,
            until: scope.shared.now + scope.shared.jitter(length),
            length,
        });
        greeting
    }

    /// Gives up a proven join, for the rail to adopt.
    pub(crate) fn release(&mut self, id: ConnId, scope: &mut Scope<'_>) -> Connection {
        self.finish(id, true, scope).conn
    }

    pub(crate) fn lose(&mut self, id: ConnId, loss: Loss, scope: &mut Scope<'_>) {
        self.finish(id, false, scope).lose(loss, scope.out);
    }

    pub(crate) fn expire(&mut self, scope: &mut Scope<'_>) {
        while let Some(join) = self
            .joins
            .iter_mut()
            .find(|join| join.deadline.is_some_and(|at| at <= scope.shared.now))
        {
            join.deadline = None;
            let id = join.greeting.conn.id;
            if join.greeting.progress() == Progress::Dialling {
                self.lose(id, Loss::abort(Fault::TimedOut), scope);
            } else {
                scope.inspect(id);
            }
        }
    }

    pub(crate) fn stop(self, scope: &mut Scope<'_>) {
        self.joins.into_iter().for_each(|join| scope.out.close(join.greeting.conn, Exit::Abort));
    }
}

fn advise_buffers(shared: &mut Shared) {
    if !core::mem::replace(&mut shared.has_advised_buffers, true) {
        log::warn!(
            "SCTP's socket buffers limit the rate on a long link; raise net.core.rmem_max and net.core.wmem_max on both hosts, or allow TCP"
        );
    }
}

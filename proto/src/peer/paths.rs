//! The paths of one session: how they share its bytes, stand in for each other, and retire.

use crate::connection::gauge::Forecast;
use crate::connection::handshake::Proven;
use crate::connection::outlet::{Outlet, Rivals};
use crate::connection::path::{Path, Reading};
use crate::connection::share::Share;
use crate::host::Host;
use crate::ids::ConnId;
use crate::out::links::{Entry, Gate, Links};
use crate::out::requests::Exit;
use crate::peer::scope::Scope;
use crate::session::lanes::Lanes;
use crate::session::state::Session;
use crate::shared::Shared;
use crate::time::Time;
use crate::wire::card::Carrier;
use crate::wire::control::Steer;
use crate::wire::lane::WireLane;
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ops::{Deref, DerefMut};
use core::time::Duration;
use smallvec::SmallVec;

/// A further path that has carried no slice for this long is closed.
const IDLE: Duration = Duration::from_secs(5);

const SHORT_LINK: Duration = Duration::from_millis(5);

/// The oldest first.
#[derive(Debug, Default)]
pub(crate) struct Paths(Vec<Path>);

impl Paths {
    #[inline]
    pub(crate) fn find(&self, id: ConnId) -> Option<usize> {
        if self.first()?.conn.id == id {
            return Some(0);
        }
        self.iter().position(|path| path.conn.id == id)
    }

    pub(crate) fn most(&self) -> usize {
        self.first().and_then(Path::outlet).map_or(1, |outlet| outlet.terms.most_paths.into())
    }

    /// A join must name the present session, and be sealed if that is.
    pub(crate) fn takes_join(
        &self,
        Proven { hello, terms, .. }: &Proven,
        session: &Session,
    ) -> bool {
        let has_offsets =
            |path: &Path| path.is_ready() && path.outlet().is_some_and(|it| it.terms.has_offsets);
        let is_ours = hello.session == session.id && session.id != 0 && terms.most_paths > 1;
        is_ours && self.iter().all(has_offsets) && (terms.is_sealed || !session.is_sealed)
    }

    /// Whether the peer may be taking a connection that we have just adopted, and so would drop any other.
    pub(crate) fn awaits_resume(&self, shared: &Shared) -> bool {
        let is_recent =
            |outlet: &Outlet| shared.now < outlet.used_at + shared.config.path_timeout() / 2;
        self.iter().any(|path| !path.is_ready() && path.outlet().is_some_and(is_recent))
    }

    /// Whether a message of this cost would go to the kernel at the next flush.
    pub(crate) fn is_clear(&self, cost: u64, session: &Session, links: &Links) -> bool {
        let takes_it =
            |path: &Path| links.is_writable(path.conn.id) && path.is_clear(cost, &session.credit);
        session.lanes.iter().all(|lane| lane.outbound.written == lane.outbound.end)
            && self.iter().all(takes_it)
            && !self.is_empty()
    }

    /// The number of the lane's first message that has not wholly reached the kernel.
    pub(crate) fn written(&self, index: u8, lanes: &Lanes) -> u64 {
        let Some(slot) = lanes.find(WireLane::user(index)) else { return 0 };
        let is_ahead = |path: &&Path| self.len() > 1 || path.conn.is_sealed();
        let unwritten =
            self.iter().filter(is_ahead).filter_map(|path| path.conn.first_unwritten(slot));
        lanes[slot].outbound.number_at(unwritten.fold(lanes[slot].outbound.furthest, u64::min))
    }

    #[inline]
    pub(crate) fn reading(&self, id: ConnId, lanes: &Lanes, entry: &Entry, host: &Host) -> Reading {
        self.find(id).map_or(Reading::Usual, |index| self[index].reading(lanes, entry, host))
    }

    #[inline(always)]
    pub(crate) fn schedule_those_with_more(&self, session: &Session, scope: &mut Scope<'_>) {
        for path in self.iter() {
            if path.has_more(session, scope) {
                scope.out.links.schedule(path.conn.id);
            }
        }
    }

    /// Says it on each path that has not. Returns whether the session may end now.
    pub(crate) fn say_goodbye(&mut self, lanes: &Lanes, links: &mut Links) -> bool {
        let mut is_answered = false;
        for path in self.iter_mut() {
            is_answered |= path.say_goodbye(lanes);
            if !path.conn.is_flushed() && links[path.conn.id].gate == Gate::Open {
                links.schedule(path.conn.id);
            }
        }
        is_answered
    }

    pub(crate) fn add(&mut self, mut path: Path, session: &Session, scope: &mut Scope<'_>) {
        if let Some((outlet, conn)) = path.outlet_mut() {
            let interface = conn.remote.and_then(|remote| {
                scope.shared.local().interface_towards(remote).filter(|_| !outlet.terms.is_local)
            });
            interface
                .and_then(|name| scope.shared.config.guessed_rate(name))
                .into_iter()
                .for_each(|rate| outlet.gauge.guess(rate));
            if let Some((first, _)) = self.first_mut().and_then(Path::outlet_mut) {
                first.share.get_or_insert_with(|| Box::new(Share::of_all(&session.lanes)));
                outlet.share = Some(Box::default());
                Steer::Room(scope.party.account.take_room(&mut scope.shared.cx.budget))
                    .append_to(&mut conn.outbox);
            }
        }
        self.0.reserve_exact(1);
        self.0.push(path);
    }

    /// Takes a path out, and leaves its bytes to the others, or to the next.
    pub(crate) fn remove(
        &mut self,
        index: usize,
        session: &mut Session,
        scope: &mut Scope<'_>,
    ) -> Path {
        let mut path = self.0.remove(index);
        if let Some(share) = path.outlet_mut().and_then(|(outlet, _)| outlet.share.as_mut()) {
            share.give_back(&mut session.lanes);
        }
        if self.is_empty() && path.outlet().is_some() {
            session.lanes.iter_mut().for_each(|lane| lane.outbound.rewind());
        }
        if self.len() <= 1 {
            self.iter_mut()
                .filter_map(Path::outlet_mut)
                .for_each(|(outlet, _)| outlet.share = None);
            self.0.shrink_to_fit();
            session.room = 0;
            self.return_room(session, scope);
        }
        self.iter().for_each(|path| scope.out.links.schedule(path.conn.id));
        path
    }

    fn return_room(&self, session: &mut Session, scope: &mut Scope<'_>) {
        if self.len() <= 1 && !session.lanes.has_early() && session.is_first {
            session.lanes.drop_early(&mut scope.shared.cx.store);
            scope.party.account.return_room(&mut scope.shared.cx.budget);
        }
    }

    pub(crate) fn close_all(
        &mut self,
        exit: impl Fn(&Path) -> Exit,
        session: &mut Session,
        scope: &mut Scope<'_>,
    ) {
        while !self.is_empty() {
            let path = self.remove(self.len() - 1, session, scope);
            let exit = exit(&path);
            path.close(exit, scope);
        }
    }

    /// The one that a join replaces, if there are too many: that which has waited longest for an
    /// answer. Among sound ones the lower name chooses, or each side could close another.
    pub(crate) fn surplus(&self, we_are_lower: bool) -> Option<usize> {
        let is_suspect =
            |index: usize| self[index].outlet().is_some_and(|it| it.watch.is_suspect());
        let waits_since = |index: usize| {
            self[index].outlet().and_then(Outlet::silence).map(|it| core::cmp::Reverse(it.since))
        };
        let index = (0..self.len()).max_by_key(|&index| (is_suspect(index), waits_since(index)))?;
        let most = if we_are_lower || is_suspect(index) { self.most() } else { 2 * self.most() };
        (self.len() >= most).then_some(index)
    }

    /// SCTP costs several times TCP's processor time for each byte, and on a short link that is the
    /// limit. So there it leaves bulk to a TCP path beside it.
    fn yields_bulk(&self, path: &Path) -> bool {
        let ip = |path: &Path| path.conn.remote.map(|remote| remote.ip().to_canonical());
        let is_short = |outlet: &Outlet| {
            outlet.is_sound()
                && (Duration::from_nanos(1)..SHORT_LINK).contains(&outlet.gauge.least_round_trip())
        };
        let relieves = |other: &Path| {
            other.conn.carrier == Carrier::Tcp
                && ip(other) == ip(path)
                && other.outlet().is_some_and(is_short)
        };
        path.conn.carrier.is_sctp() && self.iter().any(relieves)
    }

    /// Returns the size of the path's next write.
    #[inline]
    pub(crate) fn prepare(
        &mut self,
        index: usize,
        session: &mut Session,
        scope: &mut Scope<'_>,
    ) -> Option<usize> {
        match &mut self[..] {
            [only] => only.prepare(session, Rivals::default(), scope),
            _ => self.prepare_among_rivals(index, session, scope),
        }
    }

    #[inline(never)]
    fn prepare_among_rivals(
        &mut self,
        index: usize,
        session: &mut Session,
        scope: &mut Scope<'_>,
    ) -> Option<usize> {
        self.stand_in(session, scope);
        let rival = |(other, path): (usize, &Path)| {
            // One that cannot write, with no answer to come, would never take its turn.
            let is_able = |outlet: &&Outlet| {
                outlet.is_sound()
                    && (outlet.flight.used() > 0 || scope.out.links.is_writable(path.conn.id))
            };
            path.outlet()
                .filter(|_| other != index && !self.yields_bulk(path))
                .filter(is_able)
                .map(|outlet| outlet.forecast(other == 0, scope.shared.now))
        };
        let forecasts: SmallVec<[Forecast; 16]> =
            self.iter().enumerate().filter_map(rival).collect();
        let rivals = Rivals {
            forecasts: &forecasts,
            is_first: index == 0,
            take_all_bulk: self.yields_bulk(&self[index]),
        };
        self[index].prepare(session, rivals, scope)
    }

    /// Has the bytes of suspect paths sent again, once there is a sound one.
    pub(crate) fn stand_in(&mut self, session: &mut Session, scope: &mut Scope<'_>) {
        if !self.iter().filter_map(Path::outlet).any(Outlet::is_sound) {
            return;
        }
        let mut has_moved = false;
        for (outlet, _) in self
            .iter_mut()
            .filter_map(Path::outlet_mut)
            .filter(|(outlet, _)| outlet.watch.is_suspect())
        {
            has_moved |=
                outlet.share.as_mut().is_some_and(|share| share.give_back(&mut session.lanes));
        }
        if has_moved {
            self.iter().for_each(|path| scope.out.links.schedule(path.conn.id));
        }
    }

    /// Looks at the paths whose time has come. While one is overdue, the others are asked too.
    pub(crate) fn look(&mut self, session: &mut Session, scope: &mut Scope<'_>) {
        let rival = self
            .iter()
            .filter_map(|path| Some(path.outlet()?.gauge.answered_from))
            .max()
            .unwrap_or_default();
        let mut is_any_overdue = false;
        for (outlet, conn) in self.iter_mut().filter_map(Path::outlet_mut) {
            let (is_overdue, asks_kernel) =
                outlet.watch.look(outlet.silence(), rival, scope.shared);
            is_any_overdue |= is_overdue && !outlet.watch.is_suspect();
            if asks_kernel {
                scope.inspect(conn.id);
            }
        }
        for (outlet, conn) in self
            .iter_mut()
            .filter_map(Path::outlet_mut)
            .filter(|(outlet, _)| is_any_overdue && outlet.is_sound())
        {
            outlet.ping(conn, scope);
        }
        self.stand_in(session, scope);
        while let Some((_, index)) =
            self.next_to_retire(scope).filter(|&(at, _)| at <= scope.shared.now)
        {
            let mut path = self.remove(index, session, scope);
            Steer::Retire.append_to(&mut path.conn.outbox);
            path.close(Exit::Flush, scope);
        }
        self.return_room(session, scope);
    }

    /// Only the lower name retires paths, or each side could close the one that the other keeps.
    /// One that awaits an answer stays, as the peer may be computing.
    fn next_to_retire(&self, scope: &Scope<'_>) -> Option<(Time, usize)> {
        let may_retire = scope.we_are_lower() && self.first()?.outlet()?.is_sound();
        let is_idle = |outlet: &&Outlet| may_retire && outlet.flight.used() == 0;
        (1..self.len())
            .filter_map(|index| Some((self[index].outlet().filter(is_idle)?.used_at + IDLE, index)))
            .min()
    }

    pub(crate) fn deadline(&self, scope: &Scope<'_>) -> Option<Time> {
        let looks = self.iter().filter_map(|path| path.outlet()?.watch.deadline());
        looks.chain(self.next_to_retire(scope).map(|(at, _)| at)).min()
    }
}

impl Deref for Paths {
    type Target = [Path];

    #[inline]
    fn deref(&self) -> &[Path] {
        &self.0
    }
}

impl DerefMut for Paths {
    #[inline]
    fn deref_mut(&mut self) -> &mut [Path] {
        &mut self.0
    }
}

//! One session, with the connections that serve it.

use crate::connection::greeting::Proof;
use crate::connection::handshake::Proven;
use crate::connection::native::NativePath;
use crate::connection::path::{Opened, Path};
use crate::connection::socket::Connection;
use crate::driving::{LinkInfo, PathState, Vitals};
use crate::error::{Attempt, Cause, Fault};
use crate::event::PeerChange;
use crate::ids::ConnId;
use crate::out::links::Owner;
use crate::out::requests::{Exit, Loss};
use crate::peer::dialler::Dialler;
use crate::peer::dials::Dials;
use crate::peer::founding::{announce_connection, check_resume, learn, take_resume};
use crate::peer::joiner::Joiner;
use crate::peer::life::{Ending, Life, Parting, Signal, Verdict};
use crate::peer::outage::FIRST_BACKOFF;
use crate::peer::paths::Paths;
use crate::peer::scope::Scope;
use crate::peer::stall::Stall;
use crate::reassembly::Framing;
use crate::session::context::Party;
use crate::session::receive::Source;
use crate::session::state::Session;
use crate::status::PeerState;
use crate::time::Time;
use crate::wire::control::Resume;
use crate::wire::hello::JOIN;
use alloc::vec::Vec;
use core::net::IpAddr;
use core::time::Duration;

/// The session ended, if this is an error.
pub(crate) type Continues = Result<(), Ending>;

/// After a write this long, a backlog need not wait for the next timer to get its paths.
const BULK_WRITE: usize = 8 << 10;
const DOWN: Signal = Signal::Down { verdict: Verdict::Next, routes: 0 };

#[derive(Debug)]
pub(crate) struct Rail {
    number: u8,
    life: Life,
    pub(crate) session: Session,
    dials: Dials,
    paths: Paths,
    stall: Stall,
    /// `Shared::adoptions` when its founding connection was adopted, and again when that was ready.
    adoption: u64,
    /// The end of our wait for the peer to fetch its goodbye.
    lingers: Option<Time>,
    /// The application asked for a connection, with or without something to send.
    insisted: bool,
}

impl Rail {
    pub(crate) fn new(number: u8, framing: Framing) -> Rail {
        Rail {
            number,
            life: Life::default(),
            session: Session::new(framing, number == 0),
            dials: Dials::Idle,
            paths: Paths::default(),
            stall: Stall::default(),
            adoption: 0,
            lingers: None,
            insisted: false,
        }
    }

    #[inline]
    pub(crate) fn life(&self) -> Life {
        self.life
    }

    #[inline]
    pub(crate) fn paths(&self) -> &Paths {
        &self.paths
    }

    pub(crate) fn connections(&self) -> impl Iterator<Item = &Connection> {
        self.paths.iter().map(|path| &path.conn).chain(self.dials.connections())
    }

    #[inline]
    pub(crate) fn connection(&self, id: ConnId) -> &Connection {
        self.paths.find(id).map_or_else(|| self.dial_of(id), |index| &self.paths[index].conn)
    }

    #[cold]
    fn dial_of(&self, id: ConnId) -> &Connection {
        self.connections().find(|conn| conn.id == id).expect("the connection is this rail's")
    }

    fn start_dialler(&mut self, wait: Duration, avoid: [Option<IpAddr>; 2], scope: &Scope<'_>) {
        debug_assert!(!matches!(self.dials, Dials::Joining(_)), "its joins would be left open");
        let spent = self.stall.spent(&self.session.lanes);
        self.dials =
            Dials::Founding(Dialler::new(self.number, &self.session, spent, wait, avoid, scope));
    }

    /// For a connection that is neither a path nor a join.
    pub(crate) fn dialler(&mut self) -> &mut Dialler {
        self.dials.dialler().expect("a connection that is no path is a dial")
    }

    /// Whether any operation of ours, on any rail, has not ended. For the first rail.
    #[inline]
    fn is_busy(&self, party: &Party) -> bool {
        self.session.lanes.queued > 0 || party.operations > 0
    }

    /// A live session is reason enough for the first rail: a peer's death must be noticed. On
    /// another, half a put pins its region until we learn whether the rest will come.
    pub(crate) fn is_needed(&self, scope: &Scope<'_>) -> bool {
        scope.profile.parting != Parting::Finished
            && match self.number {
                0 => self.is_busy(scope.party) || self.insisted || self.session.id != 0,
                _ => !self.session.is_idle(),
            }
    }

    pub(crate) fn change_timeout(&mut self, old: Duration, new: Duration) {
        self.dials
            .dialler()
            .into_iter()
            .for_each(|dialler| dialler.outage.change_timeout(old, new));
    }

    pub(crate) fn insist(&mut self) {
        self.insisted = self.life.state() != PeerState::Connected;
    }

    /// There is new work, so it must write or dial.
    #[inline(always)]
    pub(crate) fn stir(&self, scope: &mut Scope<'_>) {
        self.paths.iter().for_each(|path| scope.out.links.schedule(path.conn.id));
        if self.life.is_at_rest() && !core::mem::replace(&mut scope.profile.is_needy, true) {
            scope.out.needy.push_back(scope.party.id);
        }
    }

    /// Starts to dial, unless it has or seeks a connection.
    pub(crate) fn dial(&mut self, scope: &mut Scope<'_>) -> Continues {
        if !self.life.handle(Signal::Needed) {
            return Ok(());
        }
        self.lingers = None;
        self.start_dialler(Duration::ZERO, [None; 2], scope);
        self.dialler().proceed(scope).map_err(unreachable)
    }

    /// Goes on after anything that the dialler has been told.
    pub(crate) fn search(&mut self, scope: &mut Scope<'_>) -> Continues {
        let is_needed = self.is_needed(scope);
        let Some(dialler) = self.dials.dialler().filter(|_| self.paths.is_empty()) else {
            return Ok(());
        };
        if !is_needed && dialler.greetings().next().is_none() {
            self.rest(Signal::Closed, scope);
            return Ok(());
        }
        self.life.handle(if dialler.has_carrier() { Signal::CarrierUp } else { DOWN });
        dialler.proceed(scope).map_err(unreachable)
    }

    fn rest(&mut self, signal: Signal, scope: &mut Scope<'_>) -> Vec<Attempt> {
        self.life.handle(signal);
        self.dials.take_dialler().map(|dialler| dialler.stop(scope)).unwrap_or_default()
    }

    pub(crate) fn deadline(&self, scope: &Scope<'_>) -> Option<Time> {
        self.dial_deadline().into_iter().chain(self.paths.deadline(scope)).min()
    }

    pub(crate) fn dial_deadline(&self) -> Option<Time> {
        self.dials.deadline().or(self.lingers)
    }

    pub(crate) fn wake(&mut self, scope: &mut Scope<'_>) -> Continues {
        if self.lingers.is_some_and(|until| until <= scope.shared.now) {
            return Err(Ending::Quiet(Cause::Deadline));
        }
        self.dials.expire(scope);
        self.paths.look(&mut self.session, scope);
        self.open_paths(scope);
        self.search(scope)
    }

    fn wants_paths(&self, scope: &Scope<'_>) -> bool {
        self.number == 0
            && !self.dials.is_founding()
            && Joiner::is_wanted(&self.paths, &self.session.lanes, scope.shared.now)
    }

    fn open_paths(&mut self, scope: &mut Scope<'_>) {
        if self.wants_paths(scope) {
            self.dials.open_joins(&self.paths, scope);
        } else {
            self.dials.forget_spent_joins(scope.shared.now);
        }
    }

    fn close_paths(&mut self, exit: impl Fn(&Path) -> Exit, scope: &mut Scope<'_>) {
        self.dials.stop_joins(scope);
        self.paths.close_all(exit, &mut self.session, scope);
    }

    /// The kernel has said how a connection's packets fare.
    pub(crate) fn inspected(
        &mut self,
        id: ConnId,
        vitals: Vitals,
        scope: &mut Scope<'_>,
    ) -> Continues {
        let Some(index) = self.paths.find(id) else {
            // What it last wrote has had the whole of `dial_timeout`.
            return if vitals.is_waiting {
                self.lose(id, Loss::abort(Fault::TimedOut), scope)
            } else {
                Ok(())
            };
        };
        let verdict = self.paths[index]
            .outlet_mut()
            .map_or(Ok(()), |(outlet, conn)| outlet.inspected(vitals, conn, scope));
        if let Err(waited) = verdict {
            return self.lose_path(index, Loss::abort(Fault::TimedOut), waited, scope);
        }
        self.paths.stand_in(&mut self.session, scope);
        self.paths.schedule_those_with_more(&self.session, scope);
        self.open_paths(scope);
        Ok(())
    }

    pub(crate) fn come_up(
        &mut self,
        id: ConnId,
        info: LinkInfo,
        scope: &mut Scope<'_>,
    ) -> Continues {
        let proof = self.dials.come_up(id, info, &self.session, scope);
        self.follow_dial(id, proof, scope)
    }

    /// Adopts a dial of ours if that is now proven, and goes on.
    pub(crate) fn follow_dial(
        &mut self,
        id: ConnId,
        proof: Option<Proof>,
        scope: &mut Scope<'_>,
    ) -> Continues {
        match proof.map(|proof| self.check(&proof, scope).map(|()| proof)) {
            Some(Ok(proof)) => {
                let conn = self.dials.release(id, scope);
                self.adopt(conn, proof, scope)
            }
            Some(Err(fault)) => {
                let loss = self.dials.greeting(id).refusal(fault);
                self.lose(id, loss, scope)
            }
            None => self.search(scope),
        }
    }

    /// Whether a proven connection may serve it.
    pub(crate) fn check(&self, proof: &Proof, scope: &Scope<'_>) -> Result<(), Fault> {
        let Proof::Native(proven) = proof else { return Ok(()) };
        let is_welcome = match proven.hello.rail {
            _ if scope.shared.is_backed_up() => return Err(Fault::Busy),
            JOIN => self.paths.takes_join(proven, &self.session),
            // Of crossing dials one survives, and a half-open connection never blocks a redial.
            _ => {
                self.adoption <= proven.adoptions_at_hello
                    && !self.paths.awaits_resume(scope.shared)
            }
        };
        if is_welcome { Ok(()) } else { Err(Fault::Duplicate) }
    }

    pub(crate) fn adopt(
        &mut self,
        mut conn: Connection,
        proof: Proof,
        scope: &mut Scope<'_>,
    ) -> Continues {
        (self.lingers, conn.adopted) = (None, true);
        scope.out.links[conn.id].owner = Owner::Peer(scope.party.id);
        scope.out.links.schedule(conn.id);
        let proven = match proof {
            Proof::Native(proven) => *proven,
            Proof::Classic(_, classic) => {
                self.replace_paths(Path::classic(conn, classic), scope);
                self.become_ready(false, scope);
                return Ok(());
            }
        };
        let Proven { hello, terms, resume, .. } = proven;
        let mut path =
            Path::native(conn, NativePath::new(terms, self.number == 0, scope.shared.now));
        if hello.rail == JOIN {
            path.set_ready();
            self.join(path, scope);
            return Ok(());
        }
        learn(&hello, terms, scope);
        if resume.is_none() {
            self.session.append_resume(&mut path.conn.outbox);
        }
        self.replace_paths(path, scope);
        resume.map_or(Ok(()), |resume| self.found(&resume, scope))
    }

    fn replace_paths(&mut self, path: Path, scope: &mut Scope<'_>) {
        if self.number == 0 && self.paths.iter().any(Path::is_ready) {
            scope.announce(PeerChange::Lost(Fault::Duplicate));
        }
        self.close_paths(|_| Exit::Abort, scope);
        if !self.dials.is_founding() {
            self.start_dialler(Duration::ZERO, [None; 2], scope);
        }
        self.dialler().stand_by(scope);
        self.life.handle(Signal::CarrierUp);
        self.adoption = scope.shared.count_adoption();
        self.paths.add(path, &self.session, scope);
    }

    /// A join may also come after the last path has gone here, and then resumes the session.
    fn join(&mut self, mut path: Path, scope: &mut Scope<'_>) {
        if self.paths.is_empty() {
            self.replace_paths(path, scope);
            scope.party.counters.reconnects += 1;
            return self.become_ready(true, scope);
        }
        if let Some(index) = self.paths.surplus(scope.we_are_lower()) {
            self.paths.remove(index, &mut self.session, scope).close(Exit::Abort, scope);
        }
        path.settle_socket(scope);
        scope.reached(path.conn.remote);
        self.paths.add(path, &self.session, scope);
    }

    /// The peer's `RESUME` has come: the session goes on from its counts, or a new one starts.
    fn found(&mut self, resume: &Resume, scope: &mut Scope<'_>) -> Continues {
        let path = &mut self.paths[0];
        let resumed = check_resume(&self.session, resume, &path.conn, scope).and_then(|()| {
            path.set_ready();
            take_resume(&mut self.session, resume, &mut path.conn, scope)
        });
        match resumed {
            Ok(resumed) => self.become_ready(resumed, scope),
            Err(fault) => return self.lose_path(0, Loss::refuse(fault), Duration::ZERO, scope),
        }
        Ok(())
    }

    fn become_ready(&mut self, resumed: bool, scope: &mut Scope<'_>) {
        let left = self
            .dials
            .take_dialler()
            .map_or(scope.profile.timeout, |dialler| dialler.outage.time_left());
        let spent =
            if resumed { scope.profile.timeout.saturating_sub(left) } else { Duration::ZERO };
        self.stall.note_handshake(spent, &self.session.lanes);
        self.insisted = false;
        self.life.handle(Signal::Ready);
        self.adoption = scope.shared.count_adoption();
        let path = &mut self.paths[0];
        let Connection { carrier, remote, .. } = path.conn;
        path.settle_socket(scope);
        if self.number == 0 {
            announce_connection(carrier, resumed, scope);
        }
        scope.reached(remote);
    }

    pub(crate) fn path(&mut self, id: ConnId) -> &mut Path {
        let index = self.paths.find(id).expect("the connection is a path");
        &mut self.paths[index]
    }

    #[inline]
    pub(crate) fn read(
        &mut self,
        id: ConnId,
        stamp: u32,
        input: &mut &[u8],
        source: Source<'_>,
        scope: &mut Scope<'_>,
    ) -> Continues {
        let Some(index) = self.paths.find(id) else {
            return self.read_greeting(id, stamp, input, scope);
        };
        let opened = match self.paths[index].open_next(stamp, input, scope) {
            Ok(opened) => opened,
            Err(loss) => return self.lose(id, loss, scope),
        };
        let (mut frames, source) = match &opened {
            Opened::Clear(frames) => (*frames, source),
            Opened::Record(record) => {
                (&record[..], Source { bytes: record, least_pinned: record.len() / 2 })
            }
        };
        let mut place = Some(index);
        while let Some(index) = place.take() {
            match self.paths[index].read(&mut self.session, &mut frames, source, scope) {
                Ok(None) => {}
                Ok(Some(resume)) => {
                    self.found(&resume, scope)?;
                    place = self.paths.find(id);
                }
                Err(loss) => return self.lose(id, loss, scope),
            }
        }
        self.paths.schedule_those_with_more(&self.session, scope);
        Ok(())
    }

    #[cold]
    fn read_greeting(
        &mut self,
        id: ConnId,
        stamp: u32,
        input: &mut &[u8],
        scope: &mut Scope<'_>,
    ) -> Continues {
        match self.dials.read(id, stamp, input, scope) {
            Ok(proof) => self.follow_dial(id, proof, scope),
            Err(loss) => self.lose(id, loss, scope),
        }
    }

    pub(crate) fn read_direct(
        &mut self,
        id: ConnId,
        stamp: u32,
        len: usize,
        scope: &mut Scope<'_>,
    ) -> Continues {
        let index = self.paths.find(id).expect("a lane was arriving");
        match self.paths[index].read_direct(stamp, len, &mut self.session, scope) {
            Ok(()) => self.paths.schedule_those_with_more(&self.session, scope),
            Err(loss) => return self.lose_path(index, loss, Duration::ZERO, scope),
        }
        Ok(())
    }

    /// Returns the size of the connection's next write.
    #[inline]
    pub(crate) fn prepare(&mut self, id: ConnId, scope: &mut Scope<'_>) -> Option<usize> {
        match self.paths.find(id) {
            Some(index) => self.paths.prepare(index, &mut self.session, scope),
            None => self.dials.greeting(id).conn.prepare(&mut scope.shared.plans),
        }
    }

    #[inline]
    pub(crate) fn advance(&mut self, id: ConnId, len: usize, scope: &mut Scope<'_>) {
        let Some(index) = self.paths.find(id) else {
            return self.dials.advance(id, len, scope);
        };
        self.paths[index].advance(len, &mut self.session, scope);
        if len >= BULK_WRITE && self.dials.is_idle() && self.wants_paths(scope) {
            scope.wake_by(scope.shared.now);
        }
        self.paths.schedule_those_with_more(&self.session, scope);
    }

    pub(crate) fn detach(&mut self, id: ConnId, bytes: &[u8]) {
        match self.paths.find(id) {
            Some(index) => self.paths[index].conn.detach(bytes, Some(&mut self.session.lanes)),
            None => self.dials.greeting(id).conn.detach(bytes, None),
        }
    }

    /// Gives up an association that has restarted, if the peer can go on with it.
    pub(crate) fn release_restarted(&mut self, id: ConnId, scope: &mut Scope<'_>) -> bool {
        let index = self
            .paths
            .find(id)
            .filter(|&index| self.paths[index].outlives_restart(&self.session.lanes));
        index.map(|index| self.paths.remove(index, &mut self.session, scope)).is_some()
    }

    pub(crate) fn lose(&mut self, id: ConnId, loss: Loss, scope: &mut Scope<'_>) -> Continues {
        if let Some(index) = self.paths.find(id) {
            let wasted = if loss.fault == Fault::Damaged {
                scope.shared.config.dial_timeout()
            } else {
                Duration::ZERO
            };
            return self.lose_path(index, loss, wasted, scope);
        }
        self.dials.lose(id, loss, scope);
        self.search(scope)
    }

    /// `wasted` is how long it has failed to carry data, which counts towards `peer_timeout`.
    fn lose_path(
        &mut self,
        index: usize,
        loss: Loss,
        wasted: Duration,
        scope: &mut Scope<'_>,
    ) -> Continues {
        let (fault, outcome) = self.paths[index].judge(loss, &self.session.lanes);
        let path = self.paths.remove(index, &mut self.session, scope);
        let (was_ready, local, remote) = (path.is_ready(), path.conn.local, path.conn.remote);
        path.close(loss.exit, scope);
        if fault != Fault::Duplicate || self.paths.is_empty() {
            scope.profile.last_error = Some(fault);
        }
        outcome?;
        if !was_ready {
            self.dialler().lose_adopted(fault);
            return self.search(scope);
        }
        let is_awaiting = fault == Fault::Damaged || self.session.lanes.backlog() > 0;
        if self.stall.note_loss(wasted, &self.session.lanes, is_awaiting, scope.shared.now)
            && self.stall.spent(&self.session.lanes) >= scope.profile.timeout
        {
            return Err(Ending::Failed(Cause::Broken(if fault == Fault::TimedOut {
                Fault::Stalled
            } else {
                fault
            })));
        }
        if self.number == 0 && self.paths.is_empty() {
            scope.announce(PeerChange::Lost(fault));
        }
        let mut avoid = [None; 2];
        if let (Fault::TimedOut | Fault::NoRoute, Some(address)) = (fault, remote) {
            scope.set_address(address, PathState::Down);
            avoid = [local, remote].map(|end| end.map(|end| end.ip().to_canonical()));
        }
        if !self.paths.is_empty() {
            return Ok(());
        }
        self.close_paths(|_| Exit::Abort, scope);
        // A guest found us, perhaps by a way that we do not know, so it gets the first try.
        let is_idle_guest = scope.profile.is_guest && !self.is_busy(scope.party);
        let wait = if is_idle_guest {
            scope.shared.config.dial_timeout()
        } else {
            scope.shared.jitter(FIRST_BACKOFF)
        };
        self.start_dialler(wait, avoid, scope);
        self.search(scope)
    }

    /// Takes the next step of a close, ours or the peer's. For the first rail.
    pub(crate) fn part(&mut self, scope: &mut Scope<'_>) -> Continues {
        self.life.handle(Signal::Draining);
        if self.is_busy(scope.party) {
            return Ok(());
        }
        if self.life.state() == PeerState::Draining {
            let is_answered = self.paths.say_goodbye(&self.session.lanes, &mut scope.out.links);
            return if is_answered { Err(Ending::Closed) } else { Ok(()) };
        }
        if scope.profile.parting == Parting::Leaving {
            return Err(Ending::Closed);
        }
        if self.session.id == 0 {
            return Err(Ending::Quiet(Cause::Deadline));
        }
        if self.life.state() == PeerState::Connecting {
            // We never dial to say goodbye, but the peer may dial for an acknowledgement it lost.
            self.rest(Signal::Closed, scope);
            self.lingers = Some(scope.shared.now + scope.shared.config.dial_timeout());
        }
        Ok(())
    }

    /// Closes its connections and fails its operations. Returns what was dialled in vain.
    pub(crate) fn end(&mut self, ending: Ending, scope: &mut Scope<'_>) -> Vec<Attempt> {
        self.close_paths(|path| path.exit_for(ending.cause()), scope);
        self.stall = Stall::default();
        (self.lingers, self.insisted) = (None, false);
        self.session.end(ending.cause(), scope.party, &mut scope.shared.cx);
        self.rest(ending.signal(), scope)
    }

    pub(crate) fn audit(&self) {
        let is_ready = matches!(self.life.state(), PeerState::Connected | PeerState::Draining);
        assert_eq!(self.paths.iter().any(Path::is_ready), is_ready, "paths in {:?}", self.life);
        assert_eq!(
            self.dials.is_founding(),
            self.life.is_in_outage(),
            "a dialler in {:?}",
            self.life
        );
        let user_lanes =
            self.session.lanes.iter().filter(|lane| lane.number.user_index().is_some());
        assert_eq!(
            user_lanes.map(|lane| lane.outbound.queued()).sum::<u64>(),
            self.session.lanes.queued,
            "queued bytes"
        );
    }
}

fn unreachable(fault: Fault) -> Ending {
    Ending::Failed(Cause::Unreachable(fault))
}

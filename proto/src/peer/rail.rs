//! One session, with the connections that serve it.

use crate::connection::greeting::Proof;
use crate::connection::handshake::Proven;
use crate::connection::native::{NativePath, News};
use crate::connection::path::Path;
use crate::connection::socket::Connection;
use crate::driving::PathState;
use crate::error::{Attempt, Cause, Fault};
use crate::event::PeerChange;
use crate::ids::ConnId;
use crate::out::links::{Gate, Links, Owner};
use crate::out::requests::{Exit, Loss};
use crate::peer::dialler::Dialler;
use crate::peer::life::{Ending, Life, Parting, Signal, Verdict};
use crate::peer::outage::FIRST_BACKOFF;
use crate::peer::scope::Scope;
use crate::reassembly::Framing;
use crate::session::context::Party;
use crate::session::receive::Source;
use crate::session::state::Session;
use crate::status::PeerState;
use crate::time::Time;
use crate::wire::card::Carrier;
use crate::wire::control::{Counts, Resume};
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::time::Duration;
use smallvec::SmallVec;

/// The session ended, if this is an error.
pub(crate) type Continues = Result<(), Ending>;

const DOWN: Signal = Signal::Down { verdict: Verdict::Next, routes: 0 };

#[derive(Debug)]
pub(crate) struct Rail {
    number: u8,
    life: Life,
    pub(crate) session: Session,
    dialler: Option<Box<Dialler>>,
    paths: SmallVec<[Path; 1]>,
    /// Which of the transport's adoptions was this rail's last.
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
            session: Session::new(framing),
            dialler: None,
            paths: SmallVec::new(),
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
    pub(crate) fn paths(&self) -> &[Path] {
        &self.paths
    }

    pub(crate) fn connections(&self) -> impl Iterator<Item = &Connection> {
        let dials = self.dialler.iter().flat_map(|dialler| dialler.greetings());
        self.paths.iter().map(|path| &path.conn).chain(dials.map(|greeting| &greeting.conn))
    }

    #[inline]
    fn find(&self, id: ConnId) -> Option<usize> {
        self.paths.iter().position(|path| path.conn.id == id)
    }

    /// For a connection that is not a path.
    pub(crate) fn dialler(&mut self) -> &mut Dialler {
        self.dialler.as_mut().expect("a connection that is no path is a dial")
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
        self.dialler.iter_mut().for_each(|dialler| dialler.outage.change_timeout(old, new));
    }

    pub(crate) fn insist(&mut self) {
        self.insisted = self.life.state() != PeerState::Connected;
    }

    /// There is new work, so it must write or dial.
    #[inline]
    pub(crate) fn stir(&self, scope: &mut Scope<'_>) {
        self.paths.iter().for_each(|path| scope.out.links.schedule(path.conn.id));
        if self.life.is_at_rest() && !core::mem::replace(&mut scope.profile.is_needy, true) {
            scope.out.needy.push_back(scope.party.id);
        }
    }

    /// Whether a message of this cost would go to the kernel at the next flush.
    pub(crate) fn is_clear(&self, cost: u64, links: &Links) -> bool {
        let takes_it = |path: &Path| {
            links.is_writable(path.conn.id) && path.is_clear(cost, &self.session.credit)
        };
        self.session.lanes.iter().all(|lane| lane.outbound.written == lane.outbound.end)
            && self.paths.iter().any(takes_it)
    }

    /// Starts to dial, unless it has or seeks a connection.
    pub(crate) fn dial(&mut self, scope: &mut Scope<'_>) -> Continues {
        if !self.life.handle(Signal::Needed) {
            return Ok(());
        }
        self.lingers = None;
        self.dialler
            .insert(Dialler::new(self.number, Duration::ZERO, [None; 2], scope))
            .proceed(scope)
            .map_err(unreachable)
    }

    /// Goes on after anything that the dialler has been told.
    pub(crate) fn search(&mut self, scope: &mut Scope<'_>) -> Continues {
        let is_needed = self.is_needed(scope);
        let Some(dialler) = self.dialler.as_mut().filter(|_| self.paths.is_empty()) else {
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
        self.dialler.take().map(|dialler| dialler.stop(scope)).unwrap_or_default()
    }

    pub(crate) fn deadline(&self) -> Option<Time> {
        self.dialler.as_ref().and_then(|dialler| dialler.deadline()).or(self.lingers)
    }

    pub(crate) fn wake(&mut self, scope: &mut Scope<'_>) -> Continues {
        if self.lingers.is_some_and(|until| until <= scope.shared.now) {
            return Err(Ending::Quiet(Cause::Deadline));
        }
        self.dialler.iter_mut().for_each(|dialler| dialler.expire(scope));
        self.search(scope)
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
                let conn = self.dialler().release(id);
                self.adopt(conn, proof, scope)
            }
            Some(Err(fault)) => {
                let loss = self.dialler().greeting(id).refusal(fault);
                self.lose(id, loss, scope)
            }
            None => self.search(scope),
        }
    }

    /// A connection replaces the present one, unless their handshakes overlapped. So of crossing
    /// dials one survives, and a half-open connection never blocks a redial.
    pub(crate) fn check(&self, proof: &Proof, scope: &Scope<'_>) -> Result<(), Fault> {
        match proof {
            Proof::Native(_) if scope.shared.is_backed_up() => Err(Fault::Busy),
            Proof::Native(proven) if self.adoption > proven.adoptions_at_hello => {
                Err(Fault::Duplicate)
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn adopt(
        &mut self,
        mut conn: Connection,
        proof: Proof,
        scope: &mut Scope<'_>,
    ) -> Continues {
        if self.number == 0 && self.paths.iter().any(Path::is_ready) {
            scope.announce(PeerChange::Lost(Fault::Duplicate));
        }
        self.paths.drain(..).for_each(|path| path.close(Exit::Abort, scope));
        self.dialler
            .get_or_insert_with(|| Dialler::new(self.number, Duration::ZERO, [None; 2], scope))
            .stand_by(scope);
        self.life.handle(Signal::CarrierUp);
        scope.shared.adoptions += 1;
        (self.adoption, self.lingers, conn.adopted) = (scope.shared.adoptions, None, true);
        scope.out.links[conn.id].owner = Owner::Peer(scope.party.id);
        scope.out.links.schedule(conn.id);
        match proof {
            Proof::Classic(_, classic) => {
                self.paths.push(Path::classic(conn, classic));
                self.become_ready(false, scope);
            }
            Proof::Native(Proven { hello, resume, .. }) => {
                scope.profile.contact.learn(&hello.card, scope.shared.local());
                scope.profile.largest_message = hello.max_message_size;
                if resume.is_none() {
                    self.session.append_resume(&mut conn.outbox);
                }
                self.paths.push(Path::native(conn, NativePath::new(self.number == 0)));
                return resume.map_or(Ok(()), |resume| self.found(&resume, scope));
            }
        }
        Ok(())
    }

    /// The peer's `RESUME` has come: the session goes on from its counts, or a new one starts.
    fn found(&mut self, resume: &Resume, scope: &mut Scope<'_>) -> Continues {
        let we_are_lower = scope.shared.me.card.name < scope.party.name;
        let (theirs, session) = (resume.session, &mut self.session);
        if we_are_lower && theirs == 0 {
            return self.lose_path(
                0,
                Loss::refuse(Fault::Malformed("a resume without a session")),
                scope,
            );
        }
        self.paths[0].set_ready();
        let new_id = if we_are_lower { theirs } else { scope.shared.random_u64().max(1) };
        let resumed = theirs != 0 && theirs == session.id;
        let restarted = !resumed && session.confirmed;
        let (party, cx) = (&mut *scope.party, &mut scope.shared.cx);
        if !resumed {
            session.renew(new_id, party, cx);
        } else if let Err(fault) = session.resume(Counts(&resume.counts), party, cx) {
            return self.lose_path(0, Loss::refuse(fault), scope);
        }
        party.counters.reconnects += u64::from(resumed);
        session.confirmed |= we_are_lower;
        if !we_are_lower {
            session.append_resume(&mut self.paths[0].conn.outbox);
        }
        if self.number == 0 {
            if !resumed {
                party.account.close(&mut cx.budget);
            }
            party.account.open(&mut cx.budget);
            if restarted {
                scope.profile.parting = Parting::Staying;
                scope.announce(PeerChange::Restarted);
            }
        }
        self.become_ready(resumed, scope);
        Ok(())
    }

    fn become_ready(&mut self, resumed: bool, scope: &mut Scope<'_>) {
        (self.dialler, self.insisted) = (None, false);
        self.life.handle(Signal::Ready);
        let path = &mut self.paths[0];
        let Connection { id, carrier, remote, .. } = path.conn;
        let most_peeled =
            scope.shared.config.peel_off().unwrap_or(scope.shared.host.descriptor_limit / 2);
        if !scope.out.links.peel_off(id, most_peeled) {
            path.open(scope);
        }
        scope.profile.contact.on_tcp = carrier == Carrier::Tcp;
        if self.number == 0 {
            let fell_back = carrier == Carrier::Tcp && scope.shared.host.sctp;
            let fallback =
                fell_back && !core::mem::replace(&mut scope.profile.fallback_reported, true);
            scope.announce(PeerChange::Connected { carrier, resumed, fallback });
        }
        if let Some(address) =
            remote.filter(|&remote| scope.profile.addresses.iter().any(|known| known.0 == remote))
        {
            scope.set_address(address, PathState::Up);
        }
    }

    pub(crate) fn path(&mut self, id: ConnId) -> &mut Path {
        let index = self.find(id).expect("the connection is a path");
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
        let Some(index) = self.find(id) else {
            return match self.dialler().greeting(id).read(stamp, input, scope.shared, scope.out) {
                Ok(proof) => self.follow_dial(id, proof, scope),
                Err(loss) => self.lose(id, loss, scope),
            };
        };
        match self.paths[index].read(&mut self.session, stamp, input, source, scope) {
            Ok(None) => {}
            Ok(Some(News::Goodbye)) => scope.profile.parting = Parting::Leaving,
            Ok(Some(News::Resume(resume))) => return self.found(&resume, scope),
            Err(loss) => return self.lose_path(index, loss, scope),
        }
        self.schedule_those_with_more(scope);
        Ok(())
    }

    /// The lane whose next bytes this connection has, and how many of them.
    #[inline]
    pub(crate) fn arriving(&self, id: ConnId) -> Option<(usize, u64)> {
        self.paths[self.find(id)?].arriving()
    }

    pub(crate) fn read_direct(
        &mut self,
        id: ConnId,
        len: usize,
        scope: &mut Scope<'_>,
    ) -> Continues {
        let index = self.find(id).expect("a lane was arriving");
        match self.paths[index].read_direct(len, &mut self.session, scope) {
            Ok(()) => self.schedule_those_with_more(scope),
            Err(loss) => return self.lose_path(index, loss, scope),
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn schedule_those_with_more(&self, scope: &mut Scope<'_>) {
        for path in &self.paths {
            if path.has_more(&self.session, scope) {
                scope.out.links.schedule(path.conn.id);
            }
        }
    }

    /// Returns whether the connection has a write.
    #[inline]
    pub(crate) fn prepare(&mut self, id: ConnId, scope: &mut Scope<'_>) -> bool {
        match self.find(id) {
            Some(index) => self.paths[index].prepare(&mut self.session, scope),
            None => self.dialler().greeting(id).conn.prepare(&mut scope.shared.plans),
        }
    }

    #[inline]
    pub(crate) fn advance(&mut self, id: ConnId, len: usize, scope: &mut Scope<'_>) {
        let Some(index) = self.find(id) else {
            let len = self.dialler().greeting(id).conn.advance(len, None, &mut scope.shared.plans);
            scope.party.counters.bytes_sent += len as u64;
            return scope.out.links.schedule(id);
        };
        let path = &mut self.paths[index];
        path.advance(len, &mut self.session, scope);
        if path.has_more(&self.session, scope) {
            scope.out.links.schedule(id);
        }
    }

    pub(crate) fn detach(&mut self, id: ConnId, bytes: &[u8]) {
        match self.find(id) {
            Some(index) => self.paths[index].conn.detach(bytes, Some(&mut self.session.lanes)),
            None => self.dialler().greeting(id).conn.detach(bytes, None),
        }
    }

    /// Gives up an association that has restarted, if the peer can go on with it.
    pub(crate) fn release_restarted(&mut self, id: ConnId) -> bool {
        let index =
            self.find(id).filter(|&index| self.paths[index].outlives_restart(&self.session.lanes));
        index.map(|index| self.paths.remove(index)).is_some()
    }

    pub(crate) fn lose(&mut self, id: ConnId, loss: Loss, scope: &mut Scope<'_>) -> Continues {
        if let Some(index) = self.find(id) {
            return self.lose_path(index, loss, scope);
        }
        self.dialler().lose(id, loss, scope);
        self.search(scope)
    }

    fn lose_path(&mut self, index: usize, loss: Loss, scope: &mut Scope<'_>) -> Continues {
        let path = self.paths.remove(index);
        let (fault, outcome) = path.judge(loss.fault, &self.session.lanes);
        let (was_ready, local, remote) = (path.is_ready(), path.conn.local, path.conn.remote);
        path.close(loss.exit, scope);
        scope.profile.last_error = Some(fault);
        outcome?;
        if !was_ready {
            self.dialler().lose_adopted(fault);
            return self.search(scope);
        }
        if self.number == 0 {
            scope.announce(PeerChange::Lost(fault));
        }
        let mut avoid = [None; 2];
        if let (Fault::TimedOut | Fault::NoRoute, Some(address)) = (fault, remote) {
            scope.set_address(address, PathState::Down);
            avoid = [local, remote].map(|end| end.map(|end| end.ip().to_canonical()));
        }
        // A guest found us, perhaps by a way that we do not know, so it gets the first try.
        let is_idle_guest = scope.profile.is_guest && !self.is_busy(scope.party);
        let wait = if is_idle_guest {
            scope.shared.config.dial_timeout()
        } else {
            scope.shared.jitter(FIRST_BACKOFF)
        };
        self.dialler = Some(Dialler::new(self.number, wait, avoid, scope));
        self.search(scope)
    }

    /// Takes the next step of a close, ours or the peer's. For the first rail.
    pub(crate) fn part(&mut self, scope: &mut Scope<'_>) -> Continues {
        self.life.handle(Signal::Draining);
        if self.is_busy(scope.party) {
            return Ok(());
        }
        if self.life.state() == PeerState::Draining {
            let mut is_answered = false;
            for path in &mut self.paths {
                is_answered |= path.say_goodbye(&self.session.lanes);
                if !path.conn.is_flushed() && scope.out.links[path.conn.id].gate == Gate::Open {
                    scope.out.links.schedule(path.conn.id);
                }
            }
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
        for path in self.paths.drain(..) {
            let exit = path.exit_for(ending.cause());
            path.close(exit, scope);
        }
        (self.lingers, self.insisted) = (None, false);
        self.session.end(ending.cause(), scope.party, &mut scope.shared.cx);
        self.rest(ending.signal(), scope)
    }

    pub(crate) fn audit(&self) {
        let is_ready = matches!(self.life.state(), PeerState::Connected | PeerState::Draining);
        assert_eq!(self.paths.iter().any(Path::is_ready), is_ready, "paths in {:?}", self.life);
        assert_eq!(
            self.dialler.is_some(),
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

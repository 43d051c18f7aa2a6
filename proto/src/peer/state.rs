//! One peer: it takes an input, acts through `Out`, and says whether it is to be kept.

use crate::audit::Tally;
use crate::config::typed::Wire;
use crate::connection::greeting::{Greeting, Proof};
use crate::connection::path::Reading;
use crate::connection::plan::Plan;
use crate::connection::socket::Connection;
use crate::driving::{LinkInfo, PathState, Vitals};
use crate::error::{Cause, Failure, Fault};
use crate::event::PeerChange;
use crate::host::Host;
use crate::ids::{ConnId, PeerId};
use crate::lane::store::Store;
use crate::one_or_more::OneOrMore;
use crate::out::links::{Entry, Owner};
use crate::out::requests::{Loss, Out};
use crate::out::timers::Timer;
use crate::peer::contact::Contact;
use crate::peer::delivery::{Delivery, Parked};
use crate::peer::life::{Ending, Fate, Parting};
use crate::peer::rail::{Continues, Rail};
use crate::peer::report::peer_status;
use crate::peer::scope::{Profile, Scope};
use crate::peer::submit::Submission;
use crate::reassembly::Framing;
use crate::session::context::Party;
use crate::session::lanes::Lanes;
use crate::session::receive::Source;
use crate::shared::Shared;
use crate::status::{PeerState, PeerStatus};
use crate::wire::card::{Card, Carrier};
use crate::wire::classic;
use crate::wire::hello::{JOIN, MAX_RAILS};
use crate::wire::name::Name;
use alloc::boxed::Box;
use core::net::SocketAddr;
use core::time::Duration;

/// What concerns a whole peer.
#[derive(Clone, Copy, Debug)]
pub(crate) enum PeerInput {
    /// It was in `Out::needy`.
    Needed,
    /// Dial it, needed or not.
    CallBack,
    Timeout,
    /// The transport has begun to close.
    Close,
    End(Ending),
}

/// What happened to one of its connections.
#[derive(Debug)]
pub(crate) enum LinkInput {
    Up(LinkInfo),
    Lost(Loss),
    Address(SocketAddr, PathState),
    /// A peel-off has succeeded or failed.
    Settled,
    Grant(u32),
    Inspected(Vitals),
    /// Our dial takes over a stranger's association.
    Merged(Box<Greeting>),
}

#[derive(Debug)]
pub(crate) struct Peer {
    party: Party,
    profile: Profile,
    /// By number. The first carries the messages, and its session is the peer's.
    rails: OneOrMore<Rail>,
    parked: Parked,
}

fn framing_for(card: &Card, shared: &Shared) -> Framing {
    match shared.config.wire() {
        Wire::Classic => {
            Framing::Classic(classic::header_order(shared.host.byte_order, card.byte_order))
        }
        Wire::Native => Framing::Native,
    }
}

impl Peer {
    pub(crate) fn new(id: PeerId, card: &Card, is_guest: bool, shared: &Shared) -> Peer {
        let contact = Contact::new(card.clone());
        Peer {
            party: Party::new(id, card.name),
            profile: Profile::new(contact, shared.config.peer_timeout(), is_guest),
            rails: OneOrMore::new(Rail::new(0, framing_for(card, shared))),
            parked: None,
        }
    }

    /// The application has added it, perhaps again.
    pub(crate) fn update(&mut self, card: &Card, shared: &Shared) {
        self.profile.is_guest = false;
        if self.profile.contact.given != *card {
            self.profile.contact = Contact::new(card.clone());
            self.rails.iter_mut().for_each(|rail| rail.session.reframe(framing_for(card, shared)));
        }
    }

    pub(crate) fn profile(&self) -> &Profile {
        &self.profile
    }

    pub(crate) fn name(&self) -> Name {
        self.party.name
    }

    /// Its name, if the connection is known to lead to it.
    pub(crate) fn holds(&self, id: ConnId) -> Option<Name> {
        let is_it = |conn: &Connection| conn.id == id && conn.adopted;
        self.rails.iter().flat_map(Rail::connections).any(is_it).then_some(self.party.name)
    }

    #[inline]
    pub(crate) fn first(&self) -> &Rail {
        &self.rails[0]
    }

    #[inline]
    fn split<'a>(
        &'a mut self,
        shared: &'a mut Shared,
        out: &'a mut Out,
    ) -> (&'a mut OneOrMore<Rail>, Scope<'a>) {
        (&mut self.rails, Scope { party: &mut self.party, profile: &mut self.profile, shared, out })
    }

    #[inline]
    pub(crate) fn submission<'a>(
        &'a mut self,
        shared: &'a mut Shared,
        out: &'a mut Out,
    ) -> Submission<'a> {
        let (rails, scope) = self.split(shared, out);
        Submission { rail: &mut rails[0], scope }
    }

    #[inline]
    pub(crate) fn delivery<'a>(
        &'a mut self,
        shared: &'a mut Shared,
        out: &'a mut Out,
    ) -> Delivery<'a> {
        let scope = Scope { party: &mut self.party, profile: &mut self.profile, shared, out };
        Delivery { rails: &self.rails, parked: &mut self.parked, scope }
    }

    #[inline(always)]
    fn rail_of(&self, id: ConnId) -> usize {
        if self.rails.is_one() { 0 } else { self.search_rails(id) }
    }

    #[cold]
    fn search_rails(&self, id: ConnId) -> usize {
        let has_it = |rail: &Rail| rail.connections().any(|conn| conn.id == id);
        self.rails.iter().position(has_it).expect("the connection is this peer's")
    }

    pub(crate) fn handle(&mut self, input: PeerInput, shared: &mut Shared, out: &mut Out) -> Fate {
        match input {
            PeerInput::End(ending) => return self.conclude(ending, shared, out),
            PeerInput::Close => self.delivery(shared, out).unpause(),
            PeerInput::Needed => self.profile.is_needy = false,
            PeerInput::Timeout | PeerInput::CallBack => {}
        }
        let (rails, mut scope) = self.split(shared, out);
        for number in 0..rails.len() {
            let rail = &mut rails[number];
            let outcome = match input {
                PeerInput::Needed if rail.is_needed(&scope) => rail.dial(&mut scope),
                PeerInput::CallBack if number == 0 => rail.dial(&mut scope),
                PeerInput::Timeout => rail.wake(&mut scope),
                _ => Ok(()),
            };
            if outcome.is_err() {
                return self.settle(number, outcome, shared, out);
            }
        }
        self.settle(0, Ok(()), shared, out)
    }

    pub(crate) fn handle_link(
        &mut self,
        id: ConnId,
        input: LinkInput,
        shared: &mut Shared,
        out: &mut Out,
    ) -> Fate {
        let number = self.rail_of(id);
        let (rails, mut scope) = self.split(shared, out);
        let (rail, scope) = (&mut rails[number], &mut scope);
        let mut outcome = Ok(());
        match input {
            LinkInput::Up(info) => outcome = rail.come_up(id, info, scope),
            LinkInput::Inspected(vitals) => outcome = rail.inspected(id, vitals, scope),
            LinkInput::Merged(stranger) => {
                let merged = stranger.conn.id;
                let proof = rail.dialler().take_over(id, *stranger, scope);
                outcome = rail.follow_dial(merged, proof, scope);
            }
            LinkInput::Lost(loss) => outcome = rail.lose(id, loss, scope),
            LinkInput::Address(address, state) => scope.set_address(address, state),
            LinkInput::Settled => rail.path(id).open(scope),
            LinkInput::Grant(size) => {
                rail.path(id).grant(size);
                scope.out.links.schedule(id);
            }
        }
        self.settle(number, outcome, shared, out)
    }

    /// Our dial `id` found the association `existing`, which is `holder`'s or a stranger's. Returns
    /// `None` if the dial is to take that stranger over.
    pub(crate) fn collide(
        &mut self,
        [id, existing]: [ConnId; 2],
        holder: Option<Name>,
        stranger: Option<&Greeting>,
        shared: &mut Shared,
        out: &mut Out,
    ) -> Option<Fate> {
        let number = self.rail_of(id);
        let (rails, mut scope) = self.split(shared, out);
        let (rail, scope) = (&mut rails[number], &mut scope);
        let outcome = match holder {
            Some(name) if name != scope.party.name => {
                rail.lose(id, Loss::gone(Fault::WrongName(name)), scope)
            }
            _ if stranger.is_some_and(|stranger| rail.dialler().may_take_over(id, stranger)) => {
                return None;
            }
            _ if rail.dialler().absorb(id, existing, scope) => rail.search(scope),
            _ => rail.lose(id, Loss::gone(Fault::Busy), scope),
        };
        Some(self.settle(number, outcome, shared, out))
    }

    /// Returns whether the association has outlived its restart and left the peer. It is then a new
    /// connection, for the restarted process to name itself on.
    pub(crate) fn restarted(
        &mut self,
        id: ConnId,
        shared: &mut Shared,
        out: &mut Out,
    ) -> (bool, Fate) {
        let number = self.rail_of(id);
        let (rails, mut scope) = self.split(shared, out);
        if rails[number].release_restarted(id, &mut scope) {
            return (
                true,
                self.settle(number, Err(Ending::Failed(Cause::Broken(Fault::Reset))), shared, out),
            );
        }
        (false, self.handle_link(id, LinkInput::Lost(Loss::abort(Fault::Reset)), shared, out))
    }

    /// The rail that a proven stranger may serve.
    pub(crate) fn rail_for(
        &mut self,
        conn: &Connection,
        proof: &Proof,
        shared: &mut Shared,
        out: &mut Out,
    ) -> Result<usize, Fault> {
        let number = match proof {
            Proof::Native(_) if proof.is_for(JOIN) => 0,
            Proof::Native(proven) if proven.hello.rail > 0 && self.first().session.is_sealed => {
                return Err(Fault::Unsealed);
            }
            Proof::Native(proven) => proven.hello.rail.into(),
            Proof::Classic(..) => {
                rail_for_call(&self.rails, conn, self.party.name < shared.card.name)
                    .ok_or(Fault::Duplicate)?
            }
        };
        let (rails, scope) = self.split(shared, out);
        rails.get(number).map_or(Ok(()), |rail| rail.check(proof, &scope)).map(|()| number)
    }

    pub(crate) fn adopt(
        &mut self,
        number: usize,
        conn: Connection,
        proof: Proof,
        shared: &mut Shared,
        out: &mut Out,
    ) -> Fate {
        let (rails, mut scope) = self.split(shared, out);
        while rails.len() <= number {
            rails.push(Rail::new(rails.len() as u8, rails[0].session.lanes.framing));
        }
        let outcome = rails[number].adopt(conn, proof, &mut scope);
        self.settle(number, outcome, shared, out)
    }

    /// Takes bytes off `input`, all of them unless the connection changes hands or ends.
    #[inline]
    pub(crate) fn read(
        &mut self,
        id: ConnId,
        stamp: u32,
        input: &mut &[u8],
        source: Source<'_>,
        shared: &mut Shared,
        out: &mut Out,
    ) -> Fate {
        let (number, before, paths) = (self.rail_of(id), input.len(), self.first().paths().len());
        let (rails, mut scope) = self.split(shared, out);
        let outcome = rails[number].read(id, stamp, input, source, &mut scope);
        self.party.counters.bytes_received += (before - input.len()) as u64;
        if self.first().paths().len() != paths {
            return self.settle(number, outcome, shared, out);
        }
        self.settle_unless_steady(number, outcome, shared, out)
    }

    #[inline]
    pub(crate) fn reading(&self, id: ConnId, entry: &Entry, host: &Host) -> Reading {
        let rail = &self.rails[self.rail_of(id)];
        rail.paths().reading(id, &rail.session.lanes, entry, host)
    }

    /// The place of a [`Reading::Direct`].
    pub(crate) fn direct_space<'a>(
        &'a mut self,
        id: ConnId,
        slot: usize,
        len: usize,
        store: &'a mut Store,
    ) -> &'a mut [u8] {
        let number = self.rail_of(id);
        self.rails[number].session.lanes[slot].inbound.direct_space(len, store)
    }

    pub(crate) fn read_direct(
        &mut self,
        id: ConnId,
        stamp: u32,
        len: usize,
        shared: &mut Shared,
        out: &mut Out,
    ) -> Fate {
        let number = self.rail_of(id);
        self.party.counters.bytes_received += len as u64;
        let (rails, mut scope) = self.split(shared, out);
        let outcome = rails[number].read_direct(id, stamp, len, &mut scope);
        self.settle_unless_steady(number, outcome, shared, out)
    }

    /// Returns the size of the connection's next write.
    #[inline]
    pub(crate) fn prepare(
        &mut self,
        id: ConnId,
        shared: &mut Shared,
        out: &mut Out,
    ) -> Option<usize> {
        let number = self.rail_of(id);
        let (rails, mut scope) = self.split(shared, out);
        rails[number].prepare(id, &mut scope)
    }

    #[inline(always)]
    pub(crate) fn plan(&self, id: ConnId) -> (&Plan, &Lanes) {
        let rail = &self.rails[self.rail_of(id)];
        let conn = rail.connection(id);
        (conn.plan(), &rail.session.lanes)
    }

    #[inline]
    pub(crate) fn advance(
        &mut self,
        id: ConnId,
        len: usize,
        shared: &mut Shared,
        out: &mut Out,
    ) -> Fate {
        let number = self.rail_of(id);
        let (rails, mut scope) = self.split(shared, out);
        rails[number].advance(id, len, &mut scope);
        self.review(shared, out)
    }

    pub(crate) fn detach(&mut self, id: ConnId, bytes: &[u8]) {
        let number = self.rail_of(id);
        self.rails[number].detach(id, bytes);
    }

    /// Operations may have ended, which a close waits for.
    #[inline]
    pub(crate) fn review(&mut self, shared: &mut Shared, out: &mut Out) -> Fate {
        if self.is_parting(shared) { self.settle(0, Ok(()), shared, out) } else { Fate::Keep }
    }

    #[inline]
    fn is_parting(&self, shared: &Shared) -> bool {
        match self.profile.parting {
            Parting::Staying => shared.closing.is_some(),
            parting => parting == Parting::Leaving,
        }
    }

    #[inline]
    fn settle_unless_steady(
        &mut self,
        number: usize,
        outcome: Continues,
        shared: &mut Shared,
        out: &mut Out,
    ) -> Fate {
        if outcome.is_ok() && self.rails[number].life().state() == PeerState::Connected {
            return self.review(shared, out);
        }
        self.settle(number, outcome, shared, out)
    }

    /// Acts on what a rail has returned, takes the next step of a close, and sets the timer.
    fn settle(
        &mut self,
        number: usize,
        mut outcome: Continues,
        shared: &mut Shared,
        out: &mut Out,
    ) -> Fate {
        let is_parting = self.is_parting(shared);
        let (rails, mut scope) = self.split(shared, out);
        if let (Err(ending), 1..) = (outcome, number) {
            rails[number].end(ending, &mut scope);
            outcome = Ok(());
        }
        let is_at_rest = rails.iter().all(|rail| rail.life().is_at_rest());
        if scope.profile.is_guest && is_at_rest && !rails[0].is_needed(&scope) {
            outcome = outcome.and(Err(Ending::Quiet(Cause::Removed)));
        }
        if is_parting {
            outcome = outcome.and_then(|()| rails[0].part(&mut scope));
        }
        if let Err(ending) = outcome {
            return self.conclude(ending, shared, out);
        }
        scope.set_alarm(rails.iter().filter_map(|rail| rail.deadline(&scope)).min());
        Fate::Keep
    }

    /// Ends all its sessions.
    fn conclude(&mut self, ending: Ending, shared: &mut Shared, out: &mut Out) -> Fate {
        let (rails, mut scope) = self.split(shared, out);
        let attempts = rails[0].end(ending, &mut scope);
        rails.iter_mut().skip(1).for_each(|rail| _ = rail.end(ending, &mut scope));
        scope.set_alarm(None);
        scope.party.account.close(&mut scope.shared.cx.budget);
        let profile = &mut *scope.profile;
        let was_finished = profile.parting == Parting::Finished;
        (profile.parting, profile.largest_message, profile.contact.on_tcp) =
            (Parting::Staying, u64::MAX, false);
        if let Some(closing) = &mut scope.shared.closing {
            profile.parting = Parting::Finished;
            closing.unfinished -= usize::from(!was_finished);
        }
        match ending {
            Ending::Closed => scope.announce(PeerChange::Closed),
            Ending::Failed(cause) => scope.announce(PeerChange::Failed(Box::new(Failure {
                name: scope.party.name,
                cause,
                attempts,
            }))),
            Ending::Quiet(_) => {}
        }
        if self.profile.is_guest { Fate::Forget } else { Fate::Keep }
    }

    /// It has left the table, after its sessions ended.
    pub(crate) fn forget(mut self, shared: &mut Shared, out: &mut Out) {
        self.delivery(shared, out).unpause();
        self.party.account.forget(&mut shared.cx.budget);
    }

    pub(crate) fn set_timeout(&mut self, timeout: Duration) {
        let old = core::mem::replace(&mut self.profile.timeout, timeout);
        self.rails.iter_mut().for_each(|rail| rail.change_timeout(old, timeout));
    }

    pub(crate) fn count_rejected_record(&mut self) {
        self.party.counters.rejected_records += 1;
    }

    pub(crate) fn status(&self) -> PeerStatus {
        peer_status(&self.party, &self.profile, &self.rails)
    }

    /// Checks what it caches, and adds what it holds to `tally`.
    pub(crate) fn audit(&self, tally: &mut Tally) {
        self.rails.iter().for_each(Rail::audit);
        let has_deadline = self.rails.iter().any(|rail| rail.dial_deadline().is_some());
        assert!(
            !has_deadline || self.profile.alarm.is_some() || tally.is_out_of_time,
            "{} has no timer",
            self.party.name
        );
        let id = self.party.id;
        tally.owners.extend(
            self.rails.iter().flat_map(Rail::connections).map(|conn| (conn.id, Owner::Peer(id))),
        );
        tally.alarms.extend(self.profile.alarm.map(|alarm| (alarm, Timer::Peer(id))));
        tally.add_events(self.parked.iter().flat_map(|parked| &parked.1));
        tally.add_party(&self.party, self.rails.iter().flat_map(|rail| rail.session.lanes.iter()));
    }
}

/// The classic tie-break: a call is taken if we have no connection, or ours is not ready and
/// the caller's name is lower. Beside a ready one it is taken only as a further rail, from
/// another address or from a one-to-many caller, whose frames are on their way already.
fn rail_for_call(
    rails: &OneOrMore<Rail>,
    call: &Connection,
    is_caller_lower: bool,
) -> Option<usize> {
    let is_committed = call.carrier == Carrier::SctpOneToMany;
    let Some(ours) = rails[0].connections().next() else { return Some(0) };
    if !ours.adopted {
        return (is_committed || is_caller_lower).then_some(0);
    }
    let is_elsewhere =
        ours.remote.map(|remote| remote.ip()) != call.remote.map(|remote| remote.ip());
    let is_free =
        |&number: &usize| rails.get(number).is_none_or(|rail| rail.connections().next().is_none());
    (1..MAX_RAILS.into()).find(is_free).filter(|_| is_committed || is_elsewhere)
}

//! A connection that serves a session, on either wire.

use crate::connection::classic::ClassicPath;
use crate::connection::native::NativePath;
use crate::connection::outlet::{Outlet, Rivals};
use crate::connection::socket::Connection;
use crate::driving::PathState;
use crate::error::{Cause, Fault};
use crate::host::Host;
use crate::lane::credit::Credit;
use crate::out::links::{Debt, Entry};
use crate::out::requests::{Exit, Loss};
use crate::peer::life::Ending;
use crate::peer::scope::Scope;
use crate::session::classic;
use crate::session::lanes::Lanes;
use crate::session::receive::Source;
use crate::session::state::Session;
use crate::shared::Shared;
use crate::status::{LinkTotals, PathStatus};
use crate::wire::control::Resume;
use bytes::Bytes;

#[derive(Debug)]
#[expect(
    clippy::large_enum_variant,
    reason = "the large one is the usual one, and a box would slow it"
)]
enum Protocol {
    Native(NativePath),
    Classic(ClassicPath),
}

/// Bytes that hold frames.
#[derive(Debug)]
pub(crate) enum Opened<'a> {
    Clear(&'a [u8]),
    Record(Bytes),
}

/// How a connection is best read next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reading {
    Usual,
    /// Only headers, as bulk bytes are likely to follow them.
    Headers,
    /// A stream of sealed records, which no batch will point into.
    Sealed,
    /// `len` bytes straight to their place in this lane. If `is_bulk`, more such are likely.
    Direct {
        slot: usize,
        len: usize,
        is_bulk: bool,
    },
}

#[derive(Debug)]
pub(crate) struct Path {
    pub(crate) conn: Connection,
    protocol: Protocol,
    bytes_sent: u64,
    bytes_received: u64,
}

impl Path {
    pub(crate) fn native(conn: Connection, native: NativePath) -> Path {
        Path { conn, protocol: Protocol::Native(native), bytes_sent: 0, bytes_received: 0 }
    }

    pub(crate) fn classic(conn: Connection, classic: ClassicPath) -> Path {
        Path { conn, protocol: Protocol::Classic(classic), bytes_sent: 0, bytes_received: 0 }
    }

    #[inline]
    pub(crate) fn is_ready(&self) -> bool {
        !matches!(&self.protocol, Protocol::Native(native) if !native.is_ready)
    }

    #[inline]
    pub(crate) fn outlet(&self) -> Option<&Outlet> {
        if let Protocol::Native(native) = &self.protocol { Some(&native.outlet) } else { None }
    }

    pub(crate) fn outlet_mut(&mut self) -> Option<(&mut Outlet, &mut Connection)> {
        if let Protocol::Native(native) = &mut self.protocol {
            Some((&mut native.outlet, &mut self.conn))
        } else {
            None
        }
    }

    pub(crate) fn set_ready(&mut self) {
        if let Protocol::Native(native) = &mut self.protocol {
            native.is_ready = true;
        }
    }

    /// Opens it, after a peel-off if it may have a descriptor of its own.
    pub(crate) fn settle_socket(&mut self, scope: &mut Scope<'_>) {
        let most = scope.shared.config.peel_off().unwrap_or(scope.shared.host.descriptor_limit / 2);
        if !scope.out.links.peel_off(self.conn.id, most) {
            self.open(scope);
        }
    }

    /// It is settled which socket it stays on, so the peer can be told its window.
    pub(crate) fn open(&mut self, scope: &mut Scope<'_>) {
        if let Protocol::Native(native) = &mut self.protocol {
            native.open(&mut self.conn, scope);
        }
        scope.out.links.schedule(self.conn.id);
    }

    /// Takes all of `input`, or if it is sealed, one record once that has passed its check.
    #[inline]
    pub(crate) fn open_next<'a>(
        &mut self,
        stamp: u32,
        input: &mut &'a [u8],
        scope: &mut Scope<'_>,
    ) -> Result<Opened<'a>, Loss> {
        let before = input.len();
        let opened = if !self.conn.accepts(stamp) {
            // Left over from before a restart, or altered; only a seal rules out the first.
            *input = &[];
            if self.conn.is_sealed() { Err(Fault::Damaged) } else { Ok(Opened::Clear(&[])) }
        } else if self.conn.is_sealed() {
            let record = self.conn.unseal(input, &mut scope.shared.cx.store.receive_pool);
            scope.out.links[self.conn.id].misses_a_record = self.conn.misses_a_record();
            record.map(|record| record.map_or(Opened::Clear(&[]), Opened::Record))
        } else {
            Ok(Opened::Clear(core::mem::take(input)))
        };
        self.bytes_received += (before - input.len()) as u64;
        opened.map_err(|fault| {
            scope.party.counters.rejected_records += 1;
            log::info!(
                "a record from peer {} was damaged; its connection is replaced",
                scope.party.name
            );
            Loss::refuse(fault)
        })
    }

    #[inline]
    pub(crate) fn read(
        &mut self,
        session: &mut Session,
        input: &mut &[u8],
        source: Source<'_>,
        scope: &mut Scope<'_>,
    ) -> Result<Option<Resume>, Loss> {
        let conn = &mut self.conn;
        match &mut self.protocol {
            Protocol::Native(native) => native.read(conn, session, input, source, scope),
            Protocol::Classic(classic) => classic
                .read(conn, session, input, source, scope)
                .map(|()| None)
                .map_err(Loss::abort),
        }
    }

    #[inline]
    pub(crate) fn reading(&self, lanes: &Lanes, entry: &Entry, host: &Host) -> Reading {
        let Protocol::Native(native) = &self.protocol else { return Reading::Usual };
        let direct = |(slot, available): (usize, u64)| {
            let (len, is_bulk) = lanes[slot].inbound.direct_len(available)?;
            Some(Reading::Direct { slot, len, is_bulk })
        };
        // A notification may come in place of a record's rest, and must not land in a region.
        let gathers = |slot: usize| lanes[slot].inbound.gathers_bulk();
        let special = match (self.conn.carrier.is_sctp(), self.conn.is_sealed()) {
            (false, false) => native.arriving(lanes).and_then(direct),
            (false, true) => Some(Reading::Sealed),
            (true, false) if host.scatters && entry.is_mid_record => {
                native.arriving(lanes).filter(|&(slot, _)| gathers(slot)).and_then(direct)
            }
            (true, false) if host.scatters => {
                (0..lanes.len()).any(gathers).then_some(Reading::Headers)
            }
            (true, _) => None,
        };
        special.unwrap_or(Reading::Usual)
    }

    pub(crate) fn read_direct(
        &mut self,
        stamp: u32,
        len: usize,
        session: &mut Session,
        scope: &mut Scope<'_>,
    ) -> Result<(), Loss> {
        let Protocol::Native(native) = &mut self.protocol else {
            unreachable!("no lane was arriving")
        };
        self.bytes_received += len as u64;
        if !self.conn.accepts(stamp) {
            return Ok(());
        }
        native.read_direct(&self.conn, len, session, scope).map_err(Loss::refuse)
    }

    /// Returns the size of its next write.
    #[inline]
    pub(crate) fn prepare(
        &mut self,
        session: &mut Session,
        rivals: Rivals<'_>,
        scope: &mut Scope<'_>,
    ) -> Option<usize> {
        if let Some(size) = self.conn.resume_writing(Some(&session.lanes), &mut scope.shared.plans)
        {
            return Some(size);
        }
        let mut plan = scope.shared.plans.take();
        match &mut self.protocol {
            Protocol::Native(native) => {
                if native.plan_lone(&self.conn, &mut plan, session, scope).is_none() {
                    native.plan(&mut self.conn, &mut plan, session, rivals, scope)
                }
            }
            Protocol::Classic(classic) => {
                classic.plan(&mut self.conn, &mut plan, &mut session.lanes, scope.shared.card.name)
            }
        }
        let Shared { cx, plans, .. } = scope.shared;
        self.conn.begin(plan, Some((&session.lanes, &cx.store.regions)), plans)
    }

    #[inline]
    pub(crate) fn advance(&mut self, len: usize, session: &mut Session, scope: &mut Scope<'_>) {
        let len = self.conn.advance(len, Some(&mut session.lanes), &mut scope.shared.plans);
        scope.party.counters.bytes_sent += len as u64;
        self.bytes_sent += len as u64;
        match &mut self.protocol {
            Protocol::Native(native) => {
                native.outlet.wrote(scope);
                // They may have fallen due during this write, or not all have fitted it.
                if scope.out.links[self.conn.id].debt == Debt::Due {
                    scope.out.links.schedule(self.conn.id);
                }
            }
            Protocol::Classic(_) if self.conn.is_detached() => {}
            Protocol::Classic(_) => classic::settle_written(
                &mut session.lanes,
                &mut session.requests,
                scope.party,
                &mut scope.shared.cx,
            ),
        }
    }

    /// Most reads and writes leave nothing to say, and seeing that costs far less than a plan.
    #[inline]
    pub(crate) fn has_more(&self, session: &Session, scope: &Scope<'_>) -> bool {
        let owes = match &self.protocol {
            Protocol::Native(native) => native.owes_credit(scope.party),
            Protocol::Classic(_) => false,
        };
        owes || !self.conn.is_flushed() || !session.is_all_planned()
    }

    pub(crate) fn grant(&mut self, size: u32) {
        let Protocol::Native(native) = &mut self.protocol else {
            unreachable!("it wanted a grant")
        };
        native.grant(size, &mut self.conn);
    }

    pub(crate) fn is_clear(&self, cost: u64, credit: &Credit) -> bool {
        !matches!(&self.protocol, Protocol::Native(native) if !native.is_clear(cost, credit))
    }

    /// Returns whether the session may end now.
    pub(crate) fn say_goodbye(&mut self, lanes: &Lanes) -> bool {
        match &mut self.protocol {
            Protocol::Native(native) => native.say_goodbye(&mut self.conn, lanes),
            Protocol::Classic(_) => true,
        }
    }

    /// How to close it when its session ends for `cause`.
    pub(crate) fn exit_for(&self, cause: Cause) -> Exit {
        match (cause, &self.protocol) {
            (Cause::PeerClosed, _) if self.is_ready() => Exit::Flush,
            (Cause::Removed, Protocol::Native(native)) if native.is_ready => {
                Exit::Refuse(Fault::Gone)
            }
            _ => Exit::Abort,
        }
    }

    /// What its loss means. Replaying a bad frame would not help, and the classic wire cannot replay.
    pub(crate) fn judge(
        &self,
        Loss { fault, exit }: Loss,
        lanes: &Lanes,
    ) -> (Fault, Result<(), Ending>) {
        let (fault, can_resume) = match &self.protocol {
            Protocol::Native(native) => {
                // Until its window comes, the other side may yet refuse a join, which ends only that.
                let is_joining = native.outlet.share.is_some()
                    && !native.outlet.flight.is_open()
                    && !matches!(exit, Exit::Refuse(_));
                (
                    fault.at(native.is_mid_frame() || self.conn.is_mid_record()),
                    fault.is_resumable() || !native.is_ready || is_joining,
                )
            }
            Protocol::Classic(classic) => {
                (fault.at(classic.is_mid_name() || lanes.is_mid_frame()), false)
            }
        };
        let outcome = match fault {
            _ if can_resume => Ok(()),
            Fault::Ended => Err(Ending::Closed),
            _ => Err(Ending::Failed(Cause::Broken(fault))),
        };
        (fault, outcome)
    }

    /// Linux can leave a restarted association for ever with its first chunks neither acknowledged
    /// nor resent, while heartbeats go on. So it is aborted, and both sides dial again. Only a
    /// classic peer cannot; but half a frame may have entered the association, and with no stamps
    /// our next bytes would finish that.
    pub(crate) fn outlives_restart(&self, lanes: &Lanes) -> bool {
        matches!(self.protocol, Protocol::Classic(_))
            && !lanes.iter().any(|lane| lane.outbound.is_in_doubt())
    }

    pub(crate) fn status(&self) -> PathStatus {
        let outlet = self.outlet();
        PathStatus {
            local: self.conn.local,
            remote: self.conn.remote,
            carrier: self.conn.carrier,
            state: if outlet.is_some_and(|outlet| outlet.watch.is_suspect()) {
                PathState::Suspect
            } else {
                PathState::Up
            },
            round_trip: outlet.and_then(|outlet| outlet.gauge.round_trip()),
            rate: outlet.and_then(|outlet| outlet.gauge.rate()),
            bytes_sent: self.bytes_sent,
            bytes_received: self.bytes_received,
            bytes_sent_again: outlet.map_or(0, |outlet| outlet.sent_again),
        }
    }

    pub(crate) fn close(self, exit: Exit, scope: &mut Scope<'_>) {
        LinkTotals::add(&mut scope.shared.totals, &self.status());
        scope.shared.leases.forget(self.conn.id);
        scope.out.close(self.conn, exit);
    }
}

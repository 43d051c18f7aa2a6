//! Takes the application's sends, puts, gets and atomics, or says why not.

use crate::error::{Refusal, SendError};
use crate::ids::OpId;
use crate::memory::{Remote, Span};
use crate::operations::{Operation, Outcome, Run, Work, align};
use crate::peer::life::Parting;
use crate::peer::rail::Rail;
use crate::peer::scope::Scope;
use crate::pool::send::Buffer;
use crate::session::classic;
use crate::session::context::Context;
use crate::session::lanes::Lanes;
use crate::session::send;
use crate::session::send::Payload;
use crate::session::state::Session;
use crate::wire::header::Header;
use crate::wire::lane::WireLane;
use alloc::boxed::Box;
use bytes::BytesMut;
use smallvec::SmallVec;

/// With this many in progress for one peer, another would block.
const MOST_OPERATIONS: usize = 1024;

#[derive(Debug)]
pub(crate) struct Submission<'a> {
    pub(super) rail: &'a mut Rail,
    pub(super) scope: Scope<'a>,
}

impl Submission<'_> {
    /// Whether the peer may be given new work.
    #[inline(always)]
    pub(crate) fn check_open(&self) -> Result<(), SendError> {
        if self.scope.shared.closing.is_some() {
            Err(SendError::Closed)
        } else if self.scope.profile.parting != Parting::Staying {
            Err(SendError::PeerClosing)
        } else {
            Ok(())
        }
    }

    pub(crate) fn connect(mut self) -> Result<(), SendError> {
        self.check_open()?;
        self.rail.insist();
        self.rail.stir(&mut self.scope);
        Ok(())
    }

    #[inline(always)]
    fn check_size(&self, len: usize) -> Result<(), SendError> {
        self.check_open()?;
        let (ours, size) = (self.scope.shared.cx.dialect.largest_send, len as u64);
        let theirs = (self.scope.profile.largest_message, "the peer's btl_sctp_max_message_size");
        let (limit, parameter) = if theirs.0 < ours.0 { theirs } else { ours };
        if size > limit { Err(SendError::TooLarge { size, limit, parameter }) } else { Ok(()) }
    }

    /// The short way, for a copy that joins others in a buffer. It changes nothing when it
    /// declines; `send` then takes the message or says why not.
    #[inline(always)]
    pub(crate) fn pack(mut self, index: u8, tag: u8, payload: Payload<'_>) -> Option<u64> {
        if self.rail.session.lanes.queued == 0 {
            return None;
        }
        self.check_size(payload.len()).ok()?;
        let rail = self.rail;
        let number =
            send::pack(&mut rail.session.lanes, index, tag, payload, &self.scope.shared.cx)?;
        self.scope.party.counters.messages_sent += 1;
        rail.stir(&mut self.scope);
        Some(number)
    }

    #[inline]
    pub(crate) fn send(
        mut self,
        index: u8,
        tag: u8,
        payload: Payload<'_>,
    ) -> Result<u64, SendError> {
        let slot =
            self.reserve(index, payload.len(), payload.copied().saturating_add(Header::LEN))?;
        Ok(self.enqueue(|lanes, cx| send::enqueue(lanes, slot, tag, payload, cx)))
    }

    pub(crate) fn receive_into(self, index: u8, buffer: BytesMut) {
        let lanes = &mut self.rail.session.lanes;
        let slot = lanes.slot(WireLane::user(index));
        lanes[slot].inbound.posted = Some(Box::new(buffer));
    }

    pub(crate) fn inject(mut self, bytes: &[u8]) -> bool {
        let sealed =
            self.rail.paths().iter().find(|path| path.conn.is_sealed()).map(|path| path.conn.id);
        sealed.into_iter().for_each(|id| self.rail.path(id).conn.outbox.extend_from_slice(bytes));
        self.rail.stir(&mut self.scope);
        sealed.is_some()
    }

    pub(crate) fn lend(mut self, len: usize) -> Result<Buffer, SendError> {
        self.check_size(len)?;
        if self.scope.shared.cx.store.send_pool.is_exhausted() {
            return Err(self.await_pool());
        }
        Ok(self.scope.shared.cx.store.send_pool.lend(len))
    }

    pub(crate) fn send_buffer(
        mut self,
        index: u8,
        tag: u8,
        buffer: Buffer,
    ) -> Result<u64, (SendError, Buffer)> {
        match self.reserve(index, buffer.len(), 0) {
            Ok(slot) => {
                Ok(self.enqueue(|lanes, cx| send::enqueue_buffer(lanes, slot, tag, buffer, cx)))
            }
            Err(error) => Err((error, buffer)),
        }
    }

    /// The lane's slot, if it can take a message of `len` bytes that needs `copied` in the pool.
    /// A lane that the peer has used is there for a reply, whatever our `lanes` is.
    #[inline]
    fn reserve(&mut self, index: u8, len: usize, copied: usize) -> Result<usize, SendError> {
        self.check_size(len)?;
        let (lanes, cx) = (&mut self.rail.session.lanes, &self.scope.shared.cx);
        let slot = match WireLane::user(index) {
            number if usize::from(index) < cx.dialect.lanes => lanes.slot(number),
            number => lanes
                .find(number)
                .filter(|_| cx.dialect.has_answers)
                .ok_or(SendError::NoSuchLane(index))?,
        };
        if !lanes.accepts(slot, cx) {
            self.scope.party.blocked = true;
            return Err(SendError::WouldBlock);
        }
        if cx.store.send_pool.is_exhausted() && copied > 0 && !lanes[slot].outbound.has_room(copied)
        {
            return Err(self.await_pool());
        }
        Ok(slot)
    }

    #[cold]
    fn await_pool(&mut self) -> SendError {
        if !core::mem::replace(&mut self.scope.profile.awaits_pool, true) {
            self.scope.shared.pool_waiters.push_back(self.scope.party.id);
        }
        SendError::WouldBlock
    }

    #[inline]
    fn enqueue(&mut self, append: impl FnOnce(&mut Lanes, &mut Context) -> u64) -> u64 {
        self.scope.party.counters.messages_sent += 1;
        let number = append(&mut self.rail.session.lanes, &mut self.scope.shared.cx);
        self.rail.stir(&mut self.scope);
        number
    }

    pub(crate) fn start_atomic(
        self,
        at: Remote,
        offset: u64,
        work: Work,
    ) -> Result<OpId, SendError> {
        let word = [Span::new(offset, 8)];
        self.start(at, &word, work, align(&word, [Run { len: 8, ..Run::default() }].into_iter())?)
    }

    pub(crate) fn start(
        mut self,
        at: Remote,
        spans: &[Span],
        work: Work,
        runs: SmallVec<[Run; 1]>,
    ) -> Result<OpId, SendError> {
        let has_answers = self.scope.shared.cx.dialect.has_answers;
        if !has_answers && work != Work::Put {
            return Err(SendError::Unsupported);
        }
        self.check_open()?;
        let Session { lanes, requests, .. } = &mut self.rail.session;
        let (party, cx) = (&mut *self.scope.party, &mut self.scope.shared.cx);
        let slot = lanes.slot(cx.dialect.request_lane);
        if party.operations >= MOST_OPERATIONS || !(has_answers || lanes.accepts(slot, cx)) {
            party.blocked = true;
            return Err(SendError::WouldBlock);
        }
        party.operations += 1;
        let base = if has_answers { 0 } else { at.0 as u64 };
        let reach = spans.iter().try_fold(0, |reach, span| Some(span.end()?.max(reach)));
        let reach = reach.filter(|reach| reach.checked_add(base).is_some());
        let op = cx
            .operations
            .insert(Operation::new(at.0, work, reach.unwrap_or(0), runs), &mut cx.store);
        if reach.is_none() {
            party.end_piece(op, Outcome::Refused(Refusal::Overflow), cx);
            return Ok(op);
        }
        if has_answers {
            requests.take_share(op, 0..cx.operations.get(op).len(), cx);
        } else {
            classic::enqueue_put(
                lanes,
                requests,
                op,
                self.scope.profile.contact.given.byte_order,
                cx,
            );
        }
        self.rail.stir(&mut self.scope);
        self.scope.party.end_piece(op, Outcome::Passed, &mut self.scope.shared.cx);
        Ok(op)
    }
}

//! The application takes a peer's messages, and the peer gets back what they held: credit, or its
//! turn to be read.

use crate::driving::Socket;
use crate::event::Event;
use crate::lane::batch::Layout;
use crate::lane::packing::Packer;
use crate::one_or_more::OneOrMore;
use crate::peer::rail::Rail;
use crate::peer::scope::Scope;
use alloc::boxed::Box;
use alloc::collections::VecDeque;
use bytes::Bytes;

/// Messages that wait for the application to unpause the peer.
pub(crate) type Parked = Option<Box<(Packer, VecDeque<Event>)>>;

#[derive(Debug)]
pub(crate) struct Delivery<'a> {
    pub(super) rails: &'a OneOrMore<Rail>,
    pub(super) parked: &'a mut Parked,
    pub(super) scope: Scope<'a>,
}

impl Delivery<'_> {
    /// The application takes the first event, a batch of this peer's, unless it is paused.
    #[inline(always)]
    pub(crate) fn deliver(&mut self, cost: u64) -> bool {
        if self.scope.party.account.paused {
            self.park();
            return false;
        }
        self.scope.party.account.consume(cost, &mut self.scope.shared.cx.budget);
        self.scope.shared.cx.untaken -= cost;
        self.review_credit();
        if self.scope.profile.is_stopped {
            self.review_reading();
        }
        true
    }

    #[cold]
    fn park(&mut self) {
        let Some(Event::Messages(mut batch)) = self.scope.shared.cx.store.events.pop_front() else {
            unreachable!("the first event is a batch")
        };
        // It may wait long, so it must not pin a read buffer.
        if let Layout::Frames(_) = batch.layout {
            batch.bytes = Bytes::copy_from_slice(&batch.bytes);
        }
        let (packer, parked) = &mut **self.parked.get_or_insert_default();
        packer.push(parked, batch);
    }

    pub(crate) fn pause(&mut self) {
        self.scope.party.account.paused = true;
    }

    pub(crate) fn unpause(&mut self) {
        self.scope.party.account.paused = false;
        for event in self.parked.take().into_iter().flat_map(|parked| parked.1).rev() {
            self.scope.shared.cx.store.events.push_front(event);
        }
        self.review_credit();
    }

    /// Returns whether it waits for the budget.
    #[inline]
    fn review_credit(&mut self) -> bool {
        let before = self.scope.party.account.limit();
        let waits =
            self.scope.party.account.review(self.scope.party.id, &mut self.scope.shared.cx.budget);
        if self.scope.party.account.limit() > before {
            self.rails[0]
                .paths()
                .iter()
                .for_each(|path| self.scope.out.links.schedule(path.conn.id));
        }
        waits
    }

    /// It is first in the budget's line. Returns whether it has left that.
    pub(crate) fn take_turn_at_budget(&mut self) -> bool {
        let is_served = !self.review_credit();
        if is_served {
            self.scope.party.account.leave_line();
        }
        is_served
    }

    pub(crate) fn take_turn_at_reading(&mut self) {
        self.scope.profile.awaits_reading = false;
        self.review_reading();
    }

    fn review_reading(&mut self) {
        if self.scope.shared.is_behind(2) {
            self.scope.await_reading();
        } else if !self.scope.is_behind(2) {
            self.scope.profile.is_stopped = false;
            for conn in self.rails.iter().flat_map(Rail::connections) {
                self.scope.out.links.set_reading(Socket::Own(conn.id), true);
            }
        }
    }

    pub(crate) fn take_turn_at_pool(&mut self) {
        self.scope.profile.awaits_pool = false;
        self.scope.shared.emit(Event::Writable { peer: self.scope.party.id });
    }
}

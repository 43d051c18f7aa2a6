//! What the lock of a node on real sockets covers.

use crate::progress::Driven;
use crate::state::State;
use sctp_btl_driver::{Driver, Readiness};
use sctp_btl_proto::Time;
use std::io;
use std::task::Waker;

pub(super) struct Station<R: Readiness> {
    pub(super) driver: Driver<R>,
    pub(super) state: State,
    /// A task that drives the sockets and waits, and when it will wake by itself.
    pub(super) pump: Option<(Waker, Option<Time>)>,
}

impl<R: Readiness> Station<R> {
    #[inline]
    pub(super) fn take_events(&mut self) {
        while let Some(event) = self.driver.poll_event() {
            self.state.handle(self.driver.transport(), event);
        }
    }

    /// Leaves no event, and nothing that is due unsent.
    #[inline]
    pub(super) fn settle(&mut self) {
        loop {
            if self.driver.transport().has_events() {
                self.take_events();
            }
            self.state.advance(self.driver.transport());
            if !self.driver.transport().has_events() {
                return;
            }
        }
    }

    /// Wakes the pump if there is output, or a sleep that ends before its own.
    #[inline]
    pub(super) fn tell_pump(&mut self) {
        let Some((_, wakes)) = self.pump else { return };
        let is_sooner = |due| wakes.is_none_or(|wakes| due < wakes);
        if self.driver.transport().has_output() || self.state.deadline().is_some_and(is_sooner) {
            self.pump.take().into_iter().for_each(|(waker, _)| waker.wake());
        }
    }
}

impl<R: Readiness> Driven for Station<R> {
    type Readiness = R;

    fn driver(&mut self) -> &mut Driver<R> {
        &mut self.driver
    }

    fn turned(&mut self, result: io::Result<()>) {
        self.take_events();
        if let Err(error) = result {
            log::error!("the node closes, as it cannot poll its sockets: {error}");
            self.driver.transport().close(Time::ZERO);
            self.state.closed(self.driver.transport());
        }
        if self.state.needs_ticks() {
            let now = self.driver.now();
            self.state.tick(self.driver.transport(), now);
        }
        self.settle();
    }

    fn deadline(&self) -> Option<Time> {
        self.state.deadline()
    }
}

//! Sessions end: by goodbye, by failure, or with the whole transport.

use super::Transport;
use super::carrier::Parting;
use crate::connection::EndpointId;
use crate::endpoint::Signal;
use crate::wire::control::Control;
use crate::{Cause, Event, Failure, Fault, PeerChange, PeerId, PeerState, Time};
use alloc::boxed::Box;
use alloc::vec::Vec;

#[derive(Debug)]
pub(super) struct Closing {
    deadline: Time,
    unfinished: usize,
    done: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Ending {
    /// Goodbyes were said.
    Closed,
    Failed(Cause),
    /// The application asked for it, or never knew of the peer.
    Quiet(Cause),
}

impl Transport {
    /// Takes no more operations, finishes those in progress, and says goodbye to each connected
    /// peer. Messages arrive until the peer has answered, paused or not. What is unfinished at
    /// `deadline` fails, and [`Event::Closed`] comes last.
    pub fn close(&mut self, deadline: Time) {
        if let Some(closing) = &mut self.closing {
            closing.deadline = closing.deadline.min(deadline);
            return;
        }
        let peers = self.peer_ids();
        self.closing = Some(Closing { deadline, unfinished: peers.len(), done: false });
        for &peer in &peers {
            self.release_parked(peer);
            self.review_credit(peer);
        }
        peers.into_iter().for_each(|peer| self.review_parting(peer));
        self.finish_close_if_done();
    }

    /// Whether [`close`](Self::close) has finished. The driver may still have actions to take.
    pub fn is_closed(&self) -> bool {
        self.closing.as_ref().is_some_and(|closing| closing.done)
    }

    fn peer_ids(&self) -> Vec<PeerId> {
        self.peers.iter().map(|(id, _)| id).collect()
    }

    #[inline]
    pub(super) fn close_deadline(&self) -> Option<Time> {
        self.closing.as_ref().filter(|closing| !closing.done).map(|closing| closing.deadline)
    }

    /// Takes the next step if we or the peer are closing.
    #[inline]
    pub(super) fn review_parting(&mut self, id: PeerId) {
        if self
            .peers
            .get(id)
            .is_some_and(|peer| !peer.finished && (peer.leaving || self.closing.is_some()))
        {
            self.step_parting(id);
        }
    }

    fn step_parting(&mut self, id: PeerId) {
        let first = EndpointId::first(id);
        self.signal(first, Signal::Draining);
        let Some(peer) = self.peers.get(id).filter(|peer| !peer.is_busy()) else { return };
        let endpoint = &peer.endpoints[0];
        let conn = endpoint.conn.and_then(|conn| self.conns.get(conn));
        if conn.is_some_and(|conn| conn.is_ready()) {
            self.say_goodbye(first);
        } else if peer.leaving {
            self.conclude(id, Ending::Closed);
        } else if endpoint.session.id == 0 {
            self.conclude(id, Ending::Quiet(Cause::Deadline));
        } else if conn.is_none_or(|conn| conn.is_dialling())
            && endpoint.machine.state() != PeerState::Closed
        {
            // We never dial to say goodbye, but the peer may dial for an acknowledgement it lost.
            endpoint.conn.into_iter().for_each(|dial| self.part(dial, Parting::Abort));
            self.signal(first, Signal::Closed);
            self.set_timer(first, Some(self.config.dial_timeout()));
        }
    }

    /// All our operations have ended, so the goodbye needs no counts.
    fn say_goodbye(&mut self, first: EndpointId) {
        let classic = self.is_classic();
        let Some(id) = self.endpoint(first).and_then(|endpoint| endpoint.conn) else { return };
        let Some(served) = self.served(id) else { return };
        if !classic && !core::mem::replace(&mut served.conn.said_goodbye, true) {
            served.session.append_acks(&mut served.conn.outbox, usize::MAX);
            Control::Goodbye.append_to(&mut served.conn.outbox);
        }
        if classic || served.conn.heard_goodbye {
            self.conclude(first.peer, Ending::Closed);
        }
        self.conns.schedule(id);
    }

    /// Ends all sessions with a peer.
    pub(super) fn conclude(&mut self, id: PeerId, ending: Ending) {
        let Some(peer) = self.peers.get_mut(id) else { return };
        let (name, rails, guest) = (peer.party.name, peer.endpoints.len() as u8, peer.guest);
        let (cause, signal, change) = match ending {
            Ending::Closed => (Cause::PeerClosed, Signal::Closed, Some(PeerChange::Closed)),
            Ending::Quiet(cause) => (cause, Signal::Closed, None),
            Ending::Failed(cause) => {
                let attempts =
                    peer.endpoints[0].search.take().map(|s| s.attempts).unwrap_or_default();
                (
                    cause,
                    Signal::Failed,
                    Some(PeerChange::Failed(Box::new(Failure { name, cause, attempts }))),
                )
            }
        };
        (peer.leaving, peer.largest_message, peer.contact.on_tcp) = (false, u64::MAX, false);
        for rail in 0..rails {
            self.end_endpoint(EndpointId { peer: id, rail }, cause, signal);
        }
        if let Some(peer) = self.peers.get_mut(id) {
            peer.party.account.close(&mut self.cx.budget);
            if let Some(closing) = &mut self.closing {
                closing.unfinished -= usize::from(!core::mem::replace(&mut peer.finished, true));
            }
        }
        change.into_iter().for_each(|change| self.announce(id, change));
        if guest {
            self.forget(id);
        }
        self.serve_budget();
        self.finish_close_if_done();
    }

    pub(super) fn end_endpoint(&mut self, id: EndpointId, cause: Cause, signal: Signal) {
        if let Some(conn) = self.endpoint(id).and_then(|endpoint| endpoint.conn) {
            let is_ready = self.conns.get(conn).is_some_and(|conn| conn.is_ready());
            let parting = match cause {
                Cause::PeerClosed if is_ready => Parting::Flush,
                Cause::Removed if is_ready => Parting::Refuse(Fault::Gone),
                _ => Parting::Abort,
            };
            self.part(conn, parting);
        }
        self.set_timer(id, None);
        self.signal(id, signal);
        if let Some(peer) = self.peers.get_mut(id.peer) {
            let endpoint = &mut peer.endpoints[usize::from(id.rail)];
            (endpoint.search, endpoint.insisted) = (None, false);
            endpoint.session.end(cause, &mut peer.party, &mut self.cx);
        }
    }

    pub(super) fn force_close(&mut self) {
        for id in self.peer_ids() {
            if self.peers.get(id).is_some_and(|peer| !peer.finished) {
                self.conclude(id, Ending::Quiet(Cause::Deadline));
            }
        }
        self.finish_close();
    }

    pub(super) fn finish_close_if_done(&mut self) {
        if self.conns.leaving == 0
            && self.closing.as_ref().is_some_and(|closing| closing.unfinished == 0)
        {
            self.finish_close();
        }
    }

    fn finish_close(&mut self) {
        let Some(closing) = self.closing.as_mut().filter(|closing| !closing.done) else { return };
        closing.done = true;
        for conn in self.conns.ids() {
            self.lose(conn, Fault::Gone, Parting::Abort);
        }
        (self.read_buffer, self.pool_waiters) = (None, Vec::new());
        self.send_acks_while(|_, _| true);
        self.cx.store.events.push_back(Event::Closed);
    }
}

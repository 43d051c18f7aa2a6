//! The handle.

use crate::error::Error;
use crate::incoming::Incoming;
use crate::join::{self, GOODBYE, JoinError, Rendezvous, Resolved};
use crate::members::Members;
use crate::peer::Peer;
use crate::platform::{Core, Platform};
use crate::real::Real;
use crate::region::Region;
use crate::state::bond::Stall;
use crate::state::lives::Lives;
use crate::state::{Phase, State};
use crate::sys;
use crate::task::Task;
use crate::time::{self, Sleep};
use sctp_btl_driver::settings::Address;
use sctp_btl_driver::{BindError, Driver, Readiness};
use sctp_btl_epoll::Epoll;
use sctp_btl_proto::{
    Auth, Card, Cause, Config, Memory, Metrics, Name, Rights, SendError, Time, Transport, Wire,
};
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

/// One process of a job. Clones are the same node, and any task or thread may use them.
///
/// Every future here is safe to drop. Call [`close`](Self::close) at the end: to its peers, a node
/// whose last handle is dropped has crashed.
#[derive(Clone, Debug)]
pub struct Node {
    core: Core,
    card: Arc<Card>,
}

impl Node {
    /// Listens on the interfaces and the port that `config` selects.
    ///
    /// # Errors
    /// As for [`from_driver`](Self::from_driver) and [`Driver::bind`].
    pub fn bind(config: Config, name: Name, auth: Auth) -> Result<Node, BindError> {
        Node::bind_to(config, name, auth, &[])
    }

    /// Listens on `addresses`, as [`Driver::bind_to`] does.
    ///
    /// # Errors
    /// As for [`bind`](Self::bind).
    pub fn bind_to(
        config: Config,
        name: Name,
        auth: Auth,
        addresses: &[SocketAddr],
    ) -> Result<Node, BindError> {
        Node::from_driver(Driver::<Epoll>::bind_to(config, name, auth, addresses)?)
    }

    /// Takes over a driver of either kind, which has no handler and has not been turned.
    ///
    /// # Errors
    /// The driver speaks the classic wire, or the system has no descriptor or thread left.
    pub fn from_driver<R: Readiness>(mut driver: Driver<R>) -> Result<Node, BindError> {
        if driver.transport().config().wire() == Wire::Classic {
            let why = "a node needs btl_sctp_wire=native";
            return Err(BindError::System(io::Error::new(io::ErrorKind::Unsupported, why)));
        }
        let card = driver.card().clone();
        Ok(Node::on(Arc::new(Real::new(driver).map_err(BindError::System)?), card))
    }

    pub(crate) fn on(platform: Arc<dyn Platform>, card: Card) -> Node {
        Node { core: Core(platform), card: card.into() }
    }

    /// Binds as [`join::bind`] does, and then [gathers](Self::gather). `head` is `host:port`.
    ///
    /// # Errors
    /// As for those two.
    pub async fn join(
        config: Config,
        name: Name,
        auth: Auth,
        head: &str,
        ranks: u32,
    ) -> Result<Node, JoinError> {
        // A name may be long in coming, and must not hold up the executor.
        let (address, settings) = (head.parse::<Address>()?, config.clone());
        let (tell, known) = futures_channel::oneshot::channel();
        let resolve = move || _ = tell.send(Resolved::new(&settings, name, &address));
        sys::with_signals_blocked(|| thread::Builder::new().spawn(resolve))
            .map_err(BindError::System)?;
        let resolved = known.await.expect("the thread answers")?;
        let (driver, head) = resolved.bind::<Epoll>(config, name, auth)?;
        let node = Node::from_driver(driver)?;
        node.gather_or_close(&head, ranks).await?;
        Ok(node)
    }

    /// [`join`](Self::join), for a thread with no executor.
    ///
    /// # Errors
    /// The same.
    pub fn join_blocking(
        config: Config,
        name: Name,
        auth: Auth,
        head: &str,
        ranks: u32,
    ) -> Result<Node, JoinError> {
        let (driver, head) = join::bind::<Epoll>(config, name, auth, head)?;
        let node = Node::from_driver(driver)?;
        node.block_on(node.gather_or_close(&head, ranks))?;
        Ok(node)
    }

    async fn gather_or_close(&self, head: &[SocketAddr], ranks: u32) -> Result<(), JoinError> {
        if let Err(error) = self.gather(head, ranks).await {
            self.close(GOODBYE).await;
            return Err(error);
        }
        Ok(())
    }

    /// Waits until all `ranks` processes of the job have found each other through rank 0, which
    /// listens on `head`, and makes each a peer. Returns every rank's card.
    ///
    /// They may start in any order, within `peer_timeout` of each other. Afterwards rank 0 is
    /// needed only by a rank that restarts and joins again.
    ///
    /// # Errors
    /// The error names a rank that is missing or doubled.
    pub async fn gather(&self, head: &[SocketAddr], ranks: u32) -> Result<Vec<Card>, JoinError> {
        let now = self.now();
        self.core.with(|state, transport| {
            let mut rendezvous = Rendezvous::with_token(transport, head, ranks, now, state.token)?;
            rendezvous.accepts_any = state.accepts_any;
            state.rendezvous = Some(rendezvous);
            Ok::<_, JoinError>(())
        })?;
        let outcome = self.core.until(|state, _| {
            let rendezvous = state.rendezvous.as_mut().ok_or(Error::Closed)?;
            rendezvous.take_outcome().ok_or_else(|| Stall::Until(state.news.listen()))
        });
        outcome.await.map_err(|_| SendError::Closed)?
    }

    /// This process's name.
    pub fn name(&self) -> Name {
        self.card.name()
    }

    /// What other processes need to reach this one.
    pub fn card(&self) -> &Card {
        &self.card
    }

    /// Adds a peer, or updates its addresses. The first operation dials. Our own card will do too.
    ///
    /// # Errors
    /// No address or carrier of the card can be used from here.
    pub fn add_peer(&self, card: &Card) -> Result<Peer, Error> {
        if card.name() != self.name() {
            self.core.with(|_, transport| transport.add_peer(card))?;
        }
        Ok(Peer::new(self.core.clone(), card.name()))
    }

    /// The peer with this name, which may be our own.
    ///
    /// # Errors
    /// It was not added, and is not connected.
    pub fn peer(&self, name: Name) -> Result<Peer, Error> {
        self.core.with(|_, transport| Lives::id_of(transport, name))?;
        Ok(Peer::new(self.core.clone(), name))
    }

    /// Ends the peer's life and forgets its card. Its messages that have arrived are still given.
    pub fn remove_peer(&self, name: Name) {
        self.core.with(|state, transport| state.remove(transport, name, Cause::Removed));
    }

    /// Whether to accept processes that were not added, if they prove the key. Each is a peer until
    /// its life ends.
    pub fn accept_any(&self, accept: bool) {
        self.core.with(|state, transport| {
            state.accepts_any = accept;
            state.rendezvous.iter_mut().for_each(|rendezvous| rendezvous.accepts_any = accept);
            transport.accept_any(accept);
        });
    }

    /// The next message, call or stream from any peer, or `None` once the node has closed and all
    /// are taken. If several tasks wait, each arrival goes to one.
    pub async fn recv(&self) -> Option<Incoming> {
        let arrival = self.core.until(|state, _| state.take_arrival()).await.ok()?;
        Some(Incoming::new(&self.core, arrival))
    }

    /// The peers that are connected now, each as [`Change::Joined`](crate::Change), and then every
    /// change. A peer is watched from its first operation or [`connect`](Peer::connect) on.
    pub fn members(&self) -> Members {
        Members::new(self.core.clone())
    }

    /// Opens `memory` to the peers that are given the region's key, and to this process.
    pub fn register<M: Memory>(&self, memory: M, rights: Rights) -> Region<M> {
        Region::new(self.core.clone(), memory, rights)
    }

    /// The card of every other process that is a peer, accepted ones too.
    pub fn peers(&self) -> Vec<Card> {
        self.core.with(|_, transport| transport.peers().map(|(_, card)| card.clone()).collect())
    }

    /// The transport's counters, and each peer's state, paths and incarnation.
    pub fn metrics(&self) -> Metrics {
        self.core.with(|_, transport| transport.metrics())
    }

    /// Takes no more operations, delivers what was sent, and says goodbye to every peer. What is
    /// unfinished after `limit` fails. Once polled, it goes on even if it is dropped.
    pub async fn close(&self, limit: Duration) {
        let deadline = self.now() + limit;
        self.core.with(|state, _| state.close(deadline));
        let closed = |state: &mut State, _: &mut Transport| match state.phase {
            Phase::Closed => Ok(()),
            _ => Err(Stall::Until(state.news.listen())),
        };
        let _ = self.core.until(closed).await;
    }

    /// The time on the node's clock, which is virtual on the simulator.
    pub fn now(&self) -> Time {
        self.core.0.now()
    }

    /// Waits for `span` on the node's clock, under any executor.
    pub fn sleep(&self, span: Duration) -> impl Future<Output = ()> + Send + Unpin + use<> {
        Sleep::new(self.core.clone(), self.now() + span)
    }

    /// Runs `future` for at most `limit` on the node's clock.
    ///
    /// # Errors
    /// [`Error::TimedOut`], and `future` has been dropped.
    pub async fn timeout<F: IntoFuture>(
        &self,
        limit: Duration,
        future: F,
    ) -> Result<F::Output, Error> {
        time::race(future.into_future(), self.sleep(limit)).await.ok_or(Error::TimedOut)
    }

    /// Runs `future` beside the caller: on the simulator, on the current tokio runtime, or else on
    /// a thread of its own.
    pub fn spawn<F>(&self, future: F) -> Task<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let (task, work) = Task::new(future);
        self.core.0.clone().spawn(work);
        task
    }

    /// Runs `future` on this thread, which drives the sockets while it waits. This makes any
    /// operation a blocking call; any number of threads may be in one.
    ///
    /// # Panics
    /// On the simulator, where nothing may block.
    pub fn block_on<F: IntoFuture>(&self, future: F) -> F::Output {
        let mut output = None;
        self.core.0.clone().block_on(pin!(async { output = Some(future.await) }));
        output.expect("the future has finished")
    }
}

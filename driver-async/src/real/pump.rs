//! The task that drives a node's sockets on a tokio runtime's own threads.
//!
//! Operations only queue and wake it, so all that the other tasks send meanwhile shares a write.

use super::station::Station;
use crate::progress::{Progress, descriptor, rest};
use crate::state::Phase;
use crate::sys;
use sctp_btl_driver::{Driver, Readiness};
use sctp_btl_proto::Time;
use sctp_btl_proto::io::Input;
use std::os::fd::{AsRawFd, OwnedFd};
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;
use std::{future, io};
use tokio::io::unix::AsyncFd;
use tokio::runtime::Handle;
use tokio::time::{Instant, Sleep};

/// After a turn, other tasks get this many chances to send something that an acknowledgement can
/// travel with.
const YIELDS: u8 = 6;

/// Whether a node could use a pump and has none.
pub(super) struct Vacancy(Arc<AtomicBool>);

impl Vacancy {
    pub(super) fn new<R: Readiness>(driver: &Driver<R>) -> Vacancy {
        Vacancy(Arc::new(descriptor(driver).is_some().into()))
    }

    /// Starts a pump on the current runtime, if there is one.
    #[inline]
    pub(super) fn fill<R: Readiness>(&self, progress: &Arc<Progress<Station<R>>>) {
        if self.0.load(Relaxed)
            && let Ok(runtime) = Handle::try_current()
            && self.0.swap(false, Relaxed)
        {
            runtime.spawn(run(Arc::downgrade(progress), Post(Some(self.0.clone()))));
        }
    }
}

/// Falls vacant when the runtime shuts down, but not if the runtime cannot host a pump.
struct Post(Option<Arc<AtomicBool>>);

impl Drop for Post {
    fn drop(&mut self) {
        self.0.iter().for_each(|is_vacant| is_vacant.store(true, Relaxed));
    }
}

async fn run<R: Readiness>(progress: Weak<Progress<Station<R>>>, mut post: Post) {
    // Without its I/O or its timers, tokio panics here, and the thread goes on driving.
    let vacancy = post.0.take();
    let timer = pin!(tokio::time::sleep(Duration::ZERO));
    let epoll = match progress.upgrade().map(|progress| watch(&progress)) {
        Some(Ok(epoll)) => epoll,
        Some(Err(error)) => return log::warn!("tokio cannot watch the sockets: {error}"),
        None => return,
    };
    post.0 = vacancy;
    let mut pump = Pump { epoll, timer, wakes: Some(Time::ZERO), has_turned: true, yields: 0 };
    future::poll_fn(|cx| progress.upgrade().map_or(Poll::Ready(()), |it| pump.poll(&it, cx))).await;
}

fn watch<R: Readiness>(progress: &Progress<Station<R>>) -> io::Result<AsyncFd<OwnedFd>> {
    let copy = descriptor(&progress.lock().driver).map(|epoll| epoll.try_clone_to_owned());
    sys::register(copy.ok_or(io::ErrorKind::Unsupported)??)
}

struct Pump<'a> {
    epoll: AsyncFd<OwnedFd>,
    timer: Pin<&'a mut Sleep>,
    /// When the timer fires, on the driver's clock. It is moved only to be sooner.
    wakes: Option<Time>,
    has_turned: bool,
    yields: u8,
}

impl Pump<'_> {
    fn poll<R: Readiness>(
        &mut self,
        progress: &Progress<Station<R>>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        let mut is_ready = false;
        while let Poll::Ready(ready) = self.epoll.poll_read_ready(cx) {
            let Ok(mut ready) = ready else { return Poll::Ready(()) };
            ready.clear_ready();
            is_ready = true;
        }
        if self.wakes.is_some() && self.timer.as_mut().poll(cx).is_ready() {
            (self.wakes, is_ready) = (None, true);
        }
        let mut guard = progress.lock();
        guard.keep_driving();
        guard.pump = None;
        if self.yields > 0 && !is_ready && !guard.driver.transport().has_output() {
            self.yields -= 1;
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        self.yields = 0;
        guard.flush();
        // The runtime tells only of new readiness, and a turn may have left some.
        let is_left = self.has_turned && !is_ready && sys::is_readable(self.epoll.as_raw_fd());
        self.has_turned = is_ready || is_left;
        if self.has_turned {
            guard.turn();
            self.yields = YIELDS;
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        // Acknowledging now spares a short timer, which costs more than a message does.
        let now = guard.driver.now();
        let _ = guard.driver.transport().handle(now, Input::Idle);
        guard.flush();
        if guard.driver.transport().has_output() {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        if guard.state.phase == Phase::Closed && guard.state.deadline().is_none() {
            return Poll::Ready(());
        }
        let due = rest(&mut *guard).map(|limit| now + limit);
        if let Some(due) = due.filter(|&due| self.wakes.is_none_or(|wakes| due < wakes)) {
            self.wakes = Some(due);
            self.timer.as_mut().reset(Instant::now() + due.since(now));
            if self.timer.as_mut().poll(cx).is_ready() {
                cx.waker().wake_by_ref();
            }
        }
        guard.pump = Some((cx.waker().clone(), self.wakes));
        Poll::Pending
    }
}

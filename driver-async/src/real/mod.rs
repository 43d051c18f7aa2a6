//! A node on real sockets.
//!
//! Whoever waits drives them: a blocking call does so itself, and under tokio a task of the same
//! runtime does. With any other executor, and while the program computes, the thread does.

#[cfg(feature = "tokio")]
mod pump;
mod station;

use crate::join::random_token;
use crate::platform::{BoxedTask, Platform};
use crate::progress::{PATIENCE, Progress};
use crate::state::State;
use sctp_btl_driver::{Driver, Readiness};
use sctp_btl_proto::{Time, Transport};
use station::Station;
use std::io;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::task::{Context, Wake, Waker};
use std::thread::{self, ThreadId};

pub(crate) struct Real<R: Readiness> {
    progress: Arc<Progress<Station<R>>>,
    #[cfg(feature = "tokio")]
    vacancy: pump::Vacancy,
}

impl<R: Readiness> Real<R> {
    pub(crate) fn new(mut driver: Driver<R>) -> io::Result<Real<R>> {
        let state = State::new(driver.transport(), random_token());
        Ok(Real {
            #[cfg(feature = "tokio")]
            vacancy: pump::Vacancy::new(&driver),
            progress: Progress::new(Station { driver, state, pump: None }, Some(PATIENCE))?.into(),
        })
    }
}

impl<R: Readiness> Platform for Real<R> {
    fn enter(&self, work: &mut dyn FnMut(&mut State, &mut Transport)) {
        #[cfg(feature = "tokio")]
        self.vacancy.fill(&self.progress);
        let mut guard = self.progress.lock();
        let station = &mut *guard;
        // A flush may have left events, of which one may end a life.
        if station.driver.transport().has_events() {
            station.take_events();
        }
        work(&mut station.state, station.driver.transport());
        station.settle();
        station.tell_pump();
    }

    fn now(&self) -> Time {
        self.progress.lock().driver.now()
    }

    fn spawn(self: Arc<Self>, mut task: BoxedTask) {
        #[cfg(feature = "tokio")]
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            return drop(runtime.spawn(task));
        }
        thread::spawn(move || self.block_on(task.as_mut()));
    }

    fn block_on(self: Arc<Self>, mut future: Pin<&mut dyn Future<Output = ()>>) {
        let (thread, progress) = (thread::current().id(), Arc::downgrade(&self.progress));
        let blocked = Arc::new(Blocked { is_woken: AtomicBool::new(false), thread, progress });
        let waker = Waker::from(blocked.clone());
        while future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending() {
            let mut guard = self.progress.lock();
            // A future that keeps waking itself must not keep the sockets waiting.
            if blocked.is_woken.load(SeqCst) {
                guard.turn();
            }
            while !blocked.is_woken.swap(false, SeqCst) {
                guard = guard.wait(None);
            }
        }
        self.progress.lock().flush();
    }
}

impl<R: Readiness> Drop for Real<R> {
    fn drop(&mut self) {
        let mut guard = self.progress.lock();
        guard.flush();
        guard.pump.take().into_iter().for_each(|(waker, _)| waker.wake());
    }
}

/// The waker of a thread that is in `block_on`.
struct Blocked<R: Readiness> {
    is_woken: AtomicBool,
    thread: ThreadId,
    progress: Weak<Progress<Station<R>>>,
}

impl<R: Readiness> Wake for Blocked<R> {
    fn wake(self: Arc<Self>) {
        if !self.is_woken.swap(true, SeqCst) && self.thread != thread::current().id() {
            self.progress.upgrade().into_iter().for_each(|progress| progress.wake());
        }
    }
}

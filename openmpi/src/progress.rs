//! The one engine, its lock, and the upcalls that are made outside it.

use crate::engine::{Engine, Upcall};
use crate::shim;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard};

static ENGINE: Mutex<Option<Engine>> = Mutex::new(None);

/// Some thread is making upcalls. Only one may: if it were descheduled while another went on,
/// its fragments could fall behind by more than ob1's 16-bit sequence numbers can sort out.
static DISPATCHING: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// This is that thread, so an upcall that polls may go on.
    static DISPATCHER: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn slot() -> MutexGuard<'static, Option<Engine>> {
    ENGINE.lock().expect("a panic aborts, so it poisons nothing")
}

/// Runs `work` under the lock, and then ends the job if anything has failed.
pub(crate) fn with_engine<T>(work: impl FnOnce(&mut Engine) -> T) -> T {
    let mut slot = slot();
    let engine = slot.as_mut().expect("the shim calls only between start and stop");
    let result = work(engine);
    let failure = engine.failure.take();
    drop(slot);
    match failure {
        Some(text) => shim::fail(&text),
        None => result,
    }
}

/// Returns how many upcalls it made.
pub(crate) fn progress() -> usize {
    if !DISPATCHING.swap(true, Ordering::Acquire) {
        DISPATCHER.set(true);
        let count = dispatch();
        DISPATCHER.set(false);
        DISPATCHING.store(false, Ordering::Release);
        count
    } else if DISPATCHER.get() {
        dispatch()
    } else {
        0
    }
}

/// The upcalls wait in the engine and are taken one at a time, since one of them may poll until a
/// later one has been made, as osc/rdma does for buffer space.
fn dispatch() -> usize {
    let mut next = with_engine(|engine| {
        engine.poll();
        engine.next_upcall()
    });
    let mut count = 0;
    while let Some(upcall) = next {
        match upcall {
            Upcall::Deliver(batch) => {
                batch.iter().for_each(|message| shim::deliver(message.tag, message.data));
            }
            Upcall::Complete(token, value) => token.complete(value),
            Upcall::Say(verbosity, text) => shim::say(verbosity, &text),
        }
        count += 1;
        next = with_engine(Engine::next_upcall);
    }
    count
}

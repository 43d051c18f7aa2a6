//! Sleeps and time-outs on a node's clock.

use crate::platform::Core;
use crate::state::timers::Timer;
use sctp_btl_proto::Time;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

pub(crate) struct Sleep {
    core: Core,
    due: Time,
    timer: Option<Timer>,
}

impl Sleep {
    pub(crate) fn new(core: Core, due: Time) -> Sleep {
        Sleep { core, due, timer: None }
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Sleep { core, due, timer } = self.get_mut();
        *timer = core.with(|state, _| match *timer {
            Some(timer) => state.timers.renew(timer, cx.waker()).then_some(timer),
            None => Some(state.timers.add(*due, cx.waker())),
        });
        if timer.is_some() { Poll::Pending } else { Poll::Ready(()) }
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if let Some(timer) = self.timer {
            self.core.with(|state, _| state.timers.remove(timer));
        }
    }
}

/// `None` if `limit` ends first.
pub(crate) async fn race<T>(
    work: impl Future<Output = T>,
    limit: impl Future<Output = ()>,
) -> Option<T> {
    let (mut work, mut limit) = (pin!(work), pin!(limit));
    poll_fn(|cx| match work.as_mut().poll(cx) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending => limit.as_mut().poll(cx).map(|()| None),
    })
    .await
}

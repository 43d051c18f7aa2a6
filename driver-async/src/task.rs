//! A spawned task's result.

use crate::platform::BoxedTask;
use futures_channel::oneshot;
use std::pin::Pin;
use std::task::{Context, Poll};

/// The result of a task from [`Node::spawn`](crate::Node::spawn). The task goes on if this is
/// dropped. Awaiting it panics if the task did.
#[derive(Debug)]
pub struct Task<T>(oneshot::Receiver<T>);

impl<T: Send + 'static> Task<T> {
    pub(crate) fn new(future: impl Future<Output = T> + Send + 'static) -> (Task<T>, BoxedTask) {
        let (output, task) = oneshot::channel();
        (Task(task), Box::pin(async { drop(output.send(future.await)) }))
    }
}

impl<T> Future for Task<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        let output = Pin::new(&mut self.0).poll(cx);
        output.map(|output| output.expect("the task panicked, or its runtime shut down"))
    }
}

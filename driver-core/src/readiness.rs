//! The seam between the shared loop and poll or epoll.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::Duration;

/// How a [`Driver`](crate::Driver) waits: `sctp_btl_poll::Poll` or `sctp_btl_epoll::Epoll`.
///
/// Name it as a bound to write code for both drivers, as the example of `Driver` does. That is all
/// that is promised. Its hidden supertrait and the methods that come with it are not public API and
/// may change in any release, so neither implement nor call them. For another way to wait, host a
/// driver in your own loop, or drive the core yourself.
pub trait Readiness: Backend + Send + 'static {}

impl<T: Backend> Readiness for T {}

/// What a descriptor is watched for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Interest {
    /// `POLLIN`.
    pub read: bool,
    /// `POLLOUT`.
    pub write: bool,
}

impl Interest {
    pub(crate) fn any(self) -> bool {
        self.read || self.write
    }
}

/// A descriptor that is ready. An error or a hang-up counts as both kinds.
#[derive(Clone, Copy, Debug)]
pub struct Ready {
    /// The token that it was added with.
    pub token: usize,
    /// A read would not block.
    pub read: bool,
    /// A write would not block.
    pub write: bool,
}

/// Level-triggered readiness. Tokens are below the most descriptors that were ever open at once.
pub trait Backend: Send + Sized + 'static {
    /// Watches nothing yet.
    fn new() -> io::Result<Self>;

    /// Starts to watch `fd`, which stays open until it is removed.
    fn add(&mut self, fd: BorrowedFd<'_>, token: usize, interest: Interest) -> io::Result<()>;

    /// Changes what `fd` is watched for.
    fn modify(&mut self, fd: BorrowedFd<'_>, token: usize, interest: Interest) -> io::Result<()>;

    /// Stops watching `fd`.
    fn remove(&mut self, fd: BorrowedFd<'_>, token: usize) -> io::Result<()>;

    /// Appends every descriptor that is ready, after waiting up to `limit` for one.
    fn wait(&mut self, limit: Option<Duration>, ready: &mut Vec<Ready>) -> io::Result<()>;

    /// A limit as poll and epoll take it. Rounding down would wake early, and then spin.
    fn milliseconds(limit: Option<Duration>) -> i32 {
        limit.map_or(-1, |limit| {
            let part = u64::from(limit.subsec_nanos().div_ceil(1_000_000));
            limit.as_secs().saturating_mul(1000).saturating_add(part).try_into().unwrap_or(i32::MAX)
        })
    }
}

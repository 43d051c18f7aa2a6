//! Ending a driver's wait from another thread.

use socket2::{Domain, Socket, Type};
use std::io;
use std::sync::Arc;

/// Ends a driver's wait from any thread. It may outlive the driver.
#[derive(Clone, Debug)]
pub struct Waker(Arc<Socket>);

impl Waker {
    /// A waker, and the socket that it makes readable.
    pub(crate) fn pair() -> io::Result<(Waker, Socket)> {
        let (ours, theirs) = Socket::pair(Domain::UNIX, Type::STREAM.nonblocking(), None)?;
        Ok((Waker(Arc::new(theirs)), ours))
    }

    /// Makes the current wait return, or else the next one. It never blocks.
    pub fn wake(&self) {
        // A full socket already wakes the driver, and a closed one has no driver to wake.
        let _ = self.0.send_with_flags(&[0], libc::MSG_NOSIGNAL);
    }
}

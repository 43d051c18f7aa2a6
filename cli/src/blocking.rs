//! Standard streams, unbuffered, which another process may have made non-blocking. That flag is
//! shared with it, so it is left as it is.

use rustix::buffer::spare_capacity;
use rustix::io::{Errno, read, retry_on_intr, write};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd};

pub(crate) struct Blocking<T>(pub(crate) T);

impl<T: AsFd> Blocking<T> {
    /// The result is empty at the end.
    pub(crate) fn read_up_to(&self, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(len);
        self.when_ready(libc::POLLIN, || read(&self.0, spare_capacity(&mut bytes)))?;
        bytes.shrink_to_fit();
        Ok(bytes)
    }

    fn when_ready(
        &self,
        events: libc::c_short,
        mut call: impl FnMut() -> Result<usize, Errno>,
    ) -> io::Result<usize> {
        loop {
            match retry_on_intr(&mut call) {
                Err(Errno::AGAIN) => {}
                outcome => return Ok(outcome?),
            }
            let mut wanted = libc::pollfd { fd: self.0.as_fd().as_raw_fd(), events, revents: 0 };
            // SAFETY: the pointer is to one `pollfd`. However it ends, the call is tried again.
            unsafe { libc::poll(&mut wanted, 1, -1) };
        }
    }
}

impl<T: AsFd> Write for Blocking<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.when_ready(libc::POLLOUT, || write(&self.0, bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

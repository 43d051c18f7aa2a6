//! Telling the process that made a driver from a child that `fork` gave a copy of it.
//!
//! The copy's descriptors are the parent's sockets and the parent's epoll list: a read, a write
//! or a wait in the child would take from the parent.

use forkguard::atfork::Guard;
use std::{io, process};

#[derive(Clone, Debug)]
pub(crate) struct Owner {
    forks: Guard,
    id: u32,
}

impl Owner {
    pub(crate) fn this_process() -> io::Result<Owner> {
        let forks =
            Guard::try_new().map_err(|error| io::Error::from_raw_os_error(error.code().get()))?;
        Ok(Owner { forks, id: process::id() })
    }

    /// It makes no system call, and knows of every child of libc's `fork`.
    #[inline]
    pub(crate) fn is_here(&self) -> bool {
        // A guard reports a fork only once, so a copy is asked.
        !self.forks.clone().detected_fork()
    }

    /// It asks the kernel too, and so also knows of a child of `clone` or `_Fork`.
    pub(crate) fn is_surely_here(&self) -> bool {
        self.is_here() && self.id == process::id()
    }

    #[inline]
    pub(crate) fn check(&self) -> io::Result<()> {
        if self.is_here() { Ok(()) } else { Err(self.refusal()) }
    }

    #[cold]
    fn refusal(&self) -> io::Error {
        let text = format!(
            "this driver belongs to process {}; a forked child must bind one of its own",
            self.id
        );
        io::Error::new(io::ErrorKind::Unsupported, text)
    }
}

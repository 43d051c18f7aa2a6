//! Why a driver could not start.

use sctp_btl_proto::{Carrier, ConfigError};
use std::io;
use std::net::SocketAddr;
use thiserror::Error;

/// This process cannot open SCTP sockets. The message says what to check.
#[derive(Debug, Error)]
#[error("SCTP is not available: {cause}; {}", self.advice())]
pub struct SctpUnavailable {
    pub(crate) cause: io::Error,
}

impl SctpUnavailable {
    fn advice(&self) -> &'static str {
        match self.cause.raw_os_error() {
            Some(libc::EPROTONOSUPPORT | libc::ESOCKTNOSUPPORT) => {
                "load the kernel's module with `modprobe sctp`, and check that it is installed \
                 and not blacklisted in /etc/modprobe.d"
            }
            Some(libc::EMFILE | libc::ENFILE) => "raise the limit of open files (ulimit -n)",
            _ => "check that no seccomp, SELinux or AppArmor policy forbids SCTP sockets",
        }
    }
}

/// Why a driver could not be bound.
#[derive(Debug, Error)]
#[non_exhaustive]
pub enum BindError {
    /// The parameters contradict each other.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// `carrier=sctp` was asked for on a host that has none.
    #[error(transparent)]
    NoSctp(#[from] SctpUnavailable),
    /// This entry of `if_include` matches no address of the host.
    #[error("btl_sctp_if_include: `{0}` matches no address of this host")]
    NoSuchInterface(String),
    /// No address is left to listen on; the text says what became of each.
    #[error("no usable address to listen on: {0}")]
    NoAddress(String),
    /// The addresses that were given name these two ports.
    #[error("a process has one port number, but its addresses name both {0} and {1}")]
    MixedPorts(u16, u16),
    /// Every port from `port_min` on is taken.
    #[error("no free port from {first} to {last} (btl_sctp_port_min, btl_sctp_port_range)")]
    #[non_exhaustive]
    NoFreePort {
        /// The lowest that was tried.
        first: u16,
        /// The highest.
        last: u16,
    },
    /// The system refused to listen on an address.
    #[error("cannot listen on {address} over {carrier}: {cause}")]
    #[non_exhaustive]
    Listen {
        /// The address.
        address: SocketAddr,
        /// The kind of socket.
        carrier: Carrier,
        /// The system's error.
        cause: io::Error,
    },
    /// Another call to the system failed.
    #[error("cannot start the driver: {0}")]
    System(io::Error),
}

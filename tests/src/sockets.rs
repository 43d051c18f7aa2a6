//! Sockets as the kernel sees them, without the drivers' code in between.

use crate::{PATIENCE, Setup, Style};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};
use socket2::{Domain, Protocol, SockRef, Socket, Type};
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, BorrowedFd};

/// The option that sets the number of streams.
pub const SCTP_INITMSG: i32 = 2;
const SCTP_NODELAY: i32 = 3;
/// The option that sets the stream and payload protocol id of plain writes.
pub const SCTP_DEFAULT_SNDINFO: i32 = 34;
/// The option that subscribes to one kind of notification.
pub const SCTP_EVENT: i32 = 127;

/// What the kernel says of one socket.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Facts {
    /// SCTP rather than TCP.
    pub sctp: bool,
    /// `SOCK_SEQPACKET` rather than `SOCK_STREAM`.
    pub one_to_many: bool,
    /// It takes new connections.
    pub listening: bool,
    /// Its first address.
    pub local: SocketAddr,
    /// `SO_SNDBUF`.
    pub send_buffer: usize,
    /// `SO_RCVBUF`.
    pub receive_buffer: usize,
    /// Nagle's algorithm is off.
    pub no_delay: bool,
}

impl Facts {
    /// None if the descriptor is not an IP socket.
    pub fn of(fd: BorrowedFd<'_>) -> Option<Facts> {
        let socket = SockRef::from(&fd);
        let local = socket.local_addr().ok()?.as_socket()?;
        let sctp = socket.protocol().unwrap() == Some(Protocol::SCTP);
        Some(Facts {
            sctp,
            one_to_many: socket.r#type().unwrap() == Type::SEQPACKET,
            listening: socket.is_listener().unwrap(),
            local,
            send_buffer: socket.send_buffer_size().unwrap(),
            receive_buffer: socket.recv_buffer_size().unwrap(),
            no_delay: if sctp { sctp_no_delay(fd) } else { socket.tcp_nodelay().unwrap() },
        })
    }
}

fn sctp_no_delay(fd: BorrowedFd<'_>) -> bool {
    let (mut value, mut len) = (0_i32, 4);
    // SAFETY: the kernel writes at most `len` bytes, the size of `value`.
    let status = unsafe {
        let value = (&raw mut value).cast();
        libc::getsockopt(fd.as_raw_fd(), libc::IPPROTO_SCTP, SCTP_NODELAY, value, &raw mut len)
    };
    assert_eq!(status, 0, "SCTP_NODELAY: {}", io::Error::last_os_error());
    value != 0
}

/// Sets an option of the SCTP level.
pub fn set_sctp_option(fd: BorrowedFd<'_>, option: i32, value: &[u8]) {
    let (start, len) = (value.as_ptr().cast(), value.len() as libc::socklen_t);
    // SAFETY: the kernel reads `len` bytes from `start`, which are those of `value`.
    let status =
        unsafe { libc::setsockopt(fd.as_raw_fd(), libc::IPPROTO_SCTP, option, start, len) };
    assert_eq!(status, 0, "SCTP option {option}: {}", io::Error::last_os_error());
}

/// A blocking stream socket of the setup's protocol and family, in the caller's namespace.
pub fn bare(setup: &Setup) -> Socket {
    let domain = if setup.ipv6 { Domain::IPV6 } else { Domain::IPV4 };
    let protocol = if setup.style == Style::Tcp { Protocol::TCP } else { Protocol::SCTP };
    let socket = Socket::new(domain, Type::STREAM, Some(protocol)).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.set_write_timeout(Some(PATIENCE)).unwrap();
    socket
}

/// Lets this process open as many descriptors as it may ever.
pub fn allow_many() {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
}

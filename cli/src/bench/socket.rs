//! One connected socket, of the carrier and with the buffers that the transport would use.

use super::{Side, Wait};
use anyhow::{Context, Result, ensure};
use libc::{IPPROTO_SCTP, c_int};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketType, ipproto, sockopt};
use sctp_btl_driver::sctp_support;
use sctp_btl_poll::{Carrier, CarrierChoice, Config};
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::{Duration, Instant};
use std::{io, mem, thread};

const SCTP_BUFFER: usize = 4 << 20;
const REDIAL: Duration = Duration::from_millis(20);
const SCTP_EVENTS: c_int = 11;
/// The start of `struct sctp_event_subscribe`, with only the association's events on.
const ASSOCIATION_EVENTS: [u8; 4] = [0, 1, 0, 0];

#[repr(C)]
struct SendControl {
    header: libc::cmsghdr,
    info: libc::sctp_sndinfo,
}

pub(super) struct Socket {
    pub(super) carrier: Carrier,
    fd: OwnedFd,
    flags: c_int,
    /// One-to-many: the peer, which every send names.
    association: Option<libc::sctp_assoc_t>,
}

impl Socket {
    pub(super) fn open(config: &Config, side: &Side, wait: Wait) -> Result<Socket> {
        let (Side::Listener(address, _) | Side::Dialler(address)) = side;
        let address = *address.resolve()?.first().context("the name has no address")?;
        let mut socket = match side {
            Side::Listener(_, announce) => Socket::accept(config, address, *announce)
                .with_context(|| format!("cannot listen on {address}"))?,
            Side::Dialler(_) => {
                Socket::dial(config, address).with_context(|| format!("cannot dial {address}"))?
            }
        };
        if socket.carrier == Carrier::SctpOneToMany {
            // `struct sctp_assoc_change` has the association's id at byte 16.
            let mut change = [[0; 4]; 64];
            socket.read(change.as_flattened_mut())?;
            socket.association = Some(i32::from_ne_bytes(change[4]));
        }
        socket.flags = if wait == Wait::Spin { libc::MSG_DONTWAIT } else { 0 };
        Ok(socket)
    }

    fn new(config: &Config, address: SocketAddr) -> Result<Socket> {
        let sctp = match config.carrier() {
            CarrierChoice::Tcp => false,
            CarrierChoice::Sctp => sctp_support().map(|()| true)?,
            _ => sctp_support().is_ok(),
        };
        let (carrier, kind, protocol) = match (sctp, config.if_11()) {
            (false, _) => (Carrier::Tcp, SocketType::STREAM, ipproto::TCP),
            (true, true) => (Carrier::SctpOneToOne, SocketType::STREAM, ipproto::SCTP),
            (true, false) => (Carrier::SctpOneToMany, SocketType::SEQPACKET, ipproto::SCTP),
        };
        let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let fd = net::socket(family, kind, Some(protocol))?;
        let socket = Socket { carrier, fd, flags: 0, association: None };

        if sctp {
            let no_delay = c_int::from(!config.use_nagle());
            socket.set_sctp_option(libc::SCTP_NODELAY, no_delay.to_ne_bytes())?;
        } else {
            sockopt::set_tcp_nodelay(&socket.fd, !config.use_nagle())?;
        }
        if carrier == Carrier::SctpOneToMany {
            socket.set_sctp_option(SCTP_EVENTS, ASSOCIATION_EVENTS)?;
        }
        let buffer = |asked| if asked > 0 { Some(asked) } else { sctp.then_some(SCTP_BUFFER) };
        if let Some(size) = buffer(config.sndbuf()) {
            sockopt::set_socket_send_buffer_size(&socket.fd, size)?;
        }
        if let Some(size) = buffer(config.rcvbuf()) {
            sockopt::set_socket_recv_buffer_size(&socket.fd, size)?;
        }
        Ok(socket)
    }

    fn accept(
        config: &Config,
        address: SocketAddr,
        announce: fn(SocketAddr) -> Result<()>,
    ) -> Result<Socket> {
        let mut socket = Socket::new(config, address)?;
        sockopt::set_socket_reuseaddr(&socket.fd, socket.carrier == Carrier::Tcp)?;
        net::bind(&socket.fd, &address)?;
        net::listen(&socket.fd, 1)?;
        announce(net::getsockname(&socket.fd)?.try_into()?)?;
        if socket.carrier != Carrier::SctpOneToMany {
            socket.fd = net::accept(&socket.fd)?;
        }
        Ok(socket)
    }

    /// Tries until `peer_timeout`, so that the two sides can start in either order.
    fn dial(config: &Config, address: SocketAddr) -> Result<Socket> {
        let start = Instant::now();
        loop {
            let socket = Socket::new(config, address)?;
            if address.ip().is_loopback() {
                // Unbound, SCTP would offer the peer every address of this host.
                net::bind(&socket.fd, &SocketAddr::new(address.ip(), 0))?;
            }
            match net::connect(&socket.fd, &address) {
                Err(Errno::CONNREFUSED) if start.elapsed() < config.peer_timeout() => {
                    thread::sleep(REDIAL);
                }
                outcome => return Ok(outcome.map(|()| socket)?),
            }
        }
    }

    fn set_sctp_option(&self, name: c_int, value: [u8; 4]) -> io::Result<()> {
        let fd = self.fd.as_raw_fd();
        // SAFETY: the pointer is to four bytes, which the kernel only reads.
        let call = || unsafe { libc::setsockopt(fd, IPPROTO_SCTP, name, value.as_ptr().cast(), 4) };
        retry(|| call() as isize).map(drop)
    }

    pub(super) fn write_all(&self, mut bytes: &[u8]) -> Result<()> {
        // SAFETY: both hold only integers and pointers, for which zero is a value.
        let (mut message, mut control): (libc::msghdr, SendControl) = unsafe { mem::zeroed() };
        if let Some(association) = self.association {
            control.header.cmsg_len = size_of::<SendControl>() as _;
            control.header.cmsg_level = IPPROTO_SCTP;
            control.header.cmsg_type = libc::SCTP_SNDINFO;
            control.info.snd_assoc_id = association;
            message.msg_control = (&raw mut control).cast();
            message.msg_controllen = size_of::<SendControl>() as _;
        }
        let (fd, flags) = (self.fd.as_raw_fd(), self.flags | libc::MSG_NOSIGNAL);
        while !bytes.is_empty() {
            let (start, len) = (bytes.as_ptr().cast_mut().cast(), bytes.len());
            let mut slice = libc::iovec { iov_base: start, iov_len: len };
            (message.msg_iov, message.msg_iovlen) = (&raw mut slice, 1);
            // SAFETY: all that `message` points to outlives the call, and is only read.
            let written = retry(|| unsafe {
                match self.carrier {
                    Carrier::Tcp => libc::send(fd, start, len, flags),
                    _ => libc::sendmsg(fd, &raw const message, flags),
                }
            });
            bytes = &bytes[written.context("cannot write to the other side")?..];
        }
        Ok(())
    }

    pub(super) fn read_exact(&self, mut buffer: &mut [u8]) -> Result<()> {
        while !buffer.is_empty() {
            let (len, flags) = self.read(buffer).context("cannot read from the other side")?;
            let open = len > 0 && flags & libc::MSG_NOTIFICATION == 0;
            ensure!(open, "the other side closed before the end");
            buffer = &mut buffer[len..];
        }
        Ok(())
    }

    /// Returns the length and, on SCTP, the flags.
    fn read(&self, buffer: &mut [u8]) -> io::Result<(usize, c_int)> {
        let (fd, start, len) = (self.fd.as_raw_fd(), buffer.as_mut_ptr().cast(), buffer.len());
        let mut slice = libc::iovec { iov_base: start, iov_len: len };
        // SAFETY: it holds only integers and pointers, for which zero is a value.
        let mut message: libc::msghdr = unsafe { mem::zeroed() };
        (message.msg_iov, message.msg_iovlen) = (&raw mut slice, 1);
        // SAFETY: the kernel writes only to `message` and within `buffer`, both borrowed here.
        let len = retry(|| unsafe {
            match self.carrier {
                Carrier::Tcp => libc::recv(fd, start, len, self.flags),
                _ => libc::recvmsg(fd, &raw mut message, self.flags),
            }
        })?;
        Ok((len, message.msg_flags))
    }
}

/// Repeats a system call while it would block, which is how a socket is spun on.
fn retry(mut call: impl FnMut() -> isize) -> io::Result<usize> {
    loop {
        match usize::try_from(call()).map_err(|_| io::Error::last_os_error()) {
            Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EINTR)) => {}
            outcome => return outcome,
        }
    }
}

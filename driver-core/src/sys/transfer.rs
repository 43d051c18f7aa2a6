//! Reads and writes. None blocks, none raises `SIGPIPE`, and none returns `EINTR`.

use super::{check, restart};
use libc::{cmsghdr, iovec, msghdr};
use sctp_btl_proto::io::AssocId;
use socket2::Socket;
use std::io::{self, IoSlice};
use std::mem;
use std::os::fd::AsRawFd;

fn buffer(bytes: &mut [u8]) -> iovec {
    iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() }
}

fn message(buffers: *mut iovec, count: usize) -> msghdr {
    // SAFETY: all zeroes is a `msghdr` with no address and no control data.
    let mut message: msghdr = unsafe { mem::zeroed() };
    message.msg_iov = buffers;
    message.msg_iovlen = count as _;
    message
}

/// Reads a byte stream into `first` and then `second`.
#[inline]
pub(crate) fn read(socket: &Socket, [first, second]: [&mut [u8]; 2]) -> io::Result<usize> {
    let fd = socket.as_raw_fd();
    if first.is_empty() {
        let (pointer, len) = (second.as_mut_ptr().cast(), second.len());
        // SAFETY: the kernel writes at most `len` bytes at `pointer`, which `second` covers.
        return restart(|| check(unsafe { libc::recv(fd, pointer, len, 0) }));
    }
    let mut buffers = [buffer(first), buffer(second)];
    let mut message = message(buffers.as_mut_ptr(), 2);
    // SAFETY: the message points to `buffers`, and those to the two slices; all outlive the call.
    restart(|| check(unsafe { libc::recvmsg(fd, &mut message, 0) }))
}

/// Writes to a byte stream.
#[inline]
pub(crate) fn write(socket: &Socket, slices: &[IoSlice<'_>]) -> io::Result<usize> {
    restart(|| match slices {
        [only] => socket.send_with_flags(only, libc::MSG_NOSIGNAL),
        _ => socket.send_vectored_with_flags(slices, libc::MSG_NOSIGNAL),
    })
}

/// Throws away what has arrived, up to a bound that a flood cannot stretch.
pub(crate) fn discard(socket: &Socket) {
    let mut sink = [0; 32 << 10];
    for _ in 0..4096 {
        if !matches!(read(socket, [&mut [], &mut sink]), Ok(1..)) {
            break;
        }
    }
}

/// One control message, with its data where `CMSG_DATA` puts it.
#[repr(C)]
struct Control<T> {
    header: cmsghdr,
    data: T,
}

/// What one read of an SCTP socket gave.
pub(crate) struct Piece {
    pub(crate) len: usize,
    pub(crate) is_notification: bool,
    /// It ends its record or notification.
    pub(crate) is_last: bool,
    /// Another record or notification is queued behind it.
    pub(crate) has_next: bool,
    pub(crate) association: AssocId,
    pub(crate) stamp: u32,
}

/// Reads all or part of one SCTP record or notification, filling the slices in order.
#[inline]
pub(crate) fn read_piece(socket: &Socket, into: [&mut [u8]; 2]) -> io::Result<Piece> {
    // The smaller message comes first, and the kernel would cut what does not fit behind it.
    const _: () = assert!(
        size_of::<libc::sctp_nxtinfo>().next_multiple_of(size_of::<usize>())
            <= size_of::<libc::sctp_rcvinfo>()
    );
    // SAFETY: these structs hold only integers.
    let mut control: [Control<libc::sctp_rcvinfo>; 2] = unsafe { mem::zeroed() };
    let mut buffers = into.map(buffer);
    let skipped = usize::from(buffers[0].iov_len == 0);
    let mut message = message(buffers[skipped..].as_mut_ptr(), 2 - skipped);
    message.msg_control = control.as_mut_ptr().cast();
    message.msg_controllen = size_of_val(&control) as _;
    // SAFETY: the message points to `into` and `control` with their lengths; both outlive the call.
    let len = restart(|| check(unsafe { libc::recvmsg(socket.as_raw_fd(), &mut message, 0) }))?;
    let mut piece = Piece {
        len,
        is_notification: message.msg_flags & libc::MSG_NOTIFICATION != 0,
        is_last: message.msg_flags & libc::MSG_EOR != 0,
        has_next: false,
        association: AssocId(0),
        stamp: 0,
    };
    // SAFETY: the kernel left whole control messages in `control`, and their length in `message`.
    // The macros stay inside that length, and a message's type says what its data is.
    unsafe {
        let mut next = libc::CMSG_FIRSTHDR(&message);
        while !next.is_null() {
            match ((*next).cmsg_level, (*next).cmsg_type) {
                (libc::IPPROTO_SCTP, libc::SCTP_NXTINFO) => piece.has_next = true,
                (libc::IPPROTO_SCTP, libc::SCTP_RCVINFO) => {
                    let info = libc::CMSG_DATA(next).cast::<libc::sctp_rcvinfo>().read_unaligned();
                    piece.association = AssocId(info.rcv_assoc_id);
                    piece.stamp = u32::from_be(info.rcv_ppid);
                }
                _ => {}
            }
            next = libc::CMSG_NXTHDR(&message, next);
        }
    }
    Ok(piece)
}

/// Writes one SCTP record, whole or not at all. A socket of one association ignores the id.
#[inline]
pub(crate) fn write_record(
    socket: &Socket,
    association: AssocId,
    stream: u16,
    stamp: u32,
    slices: &[IoSlice<'_>],
) -> io::Result<usize> {
    let info =
        libc::sctp_sndinfo { snd_sid: stream, snd_ppid: stamp.to_be(), ..addressed(association) };
    send_with(socket, info, slices)
}

/// Aborts an association of the one-to-many socket.
pub(crate) fn abort(socket: &Socket, association: AssocId) -> io::Result<usize> {
    let info = libc::sctp_sndinfo { snd_flags: libc::SCTP_ABORT as u16, ..addressed(association) };
    send_with(socket, info, &[])
}

/// Shuts an association of the one-to-many socket down, once what was written has arrived.
pub(crate) fn shut_down(socket: &Socket, association: AssocId) -> io::Result<usize> {
    let info = libc::sctp_sndinfo { snd_flags: libc::SCTP_EOF as u16, ..addressed(association) };
    send_with(socket, info, &[])
}

fn addressed(AssocId(id): AssocId) -> libc::sctp_sndinfo {
    libc::sctp_sndinfo { snd_sid: 0, snd_flags: 0, snd_ppid: 0, snd_context: 0, snd_assoc_id: id }
}

#[inline]
fn send_with(socket: &Socket, info: libc::sctp_sndinfo, data: &[IoSlice<'_>]) -> io::Result<usize> {
    // SAFETY: a `cmsghdr` holds only integers.
    let mut control = Control { header: unsafe { mem::zeroed() }, data: info };
    control.header.cmsg_len = size_of_val(&control) as _;
    control.header.cmsg_level = libc::IPPROTO_SCTP;
    control.header.cmsg_type = libc::SCTP_SNDINFO;
    let mut message = message(data.as_ptr().cast_mut().cast(), data.len());
    message.msg_control = (&raw mut control).cast();
    message.msg_controllen = size_of_val(&control) as _;
    // SAFETY: an `IoSlice` is an `iovec`. The kernel only reads `data` and `control`, within their
    // lengths, and both outlive the call.
    restart(|| check(unsafe { libc::sendmsg(socket.as_raw_fd(), &message, libc::MSG_NOSIGNAL) }))
}

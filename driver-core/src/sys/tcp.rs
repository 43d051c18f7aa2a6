//! TCP's socket options, with the layout of `<linux/tcp.h>`.

use super::{get_option, set_option};
use sctp_btl_proto::io::Vitals;
use socket2::Socket;
use std::io;
use std::time::Duration;

// The words of `tcp_info`.
const SND_MSS: usize = 4;
const UNACKED: usize = 6;
const RTT: usize = 17;
const BYTES_ACKED: usize = 30;
const NOTSENT_BYTES: usize = 36;
const DELIVERED: usize = 48;
const SND_WND: usize = 57;

pub(crate) fn vitals(socket: &Socket) -> io::Result<Vitals> {
    let mut info = [0_u32; SND_WND + 1];
    // Before Linux 5.4 the window is not reported, and counts as open only for what is in flight.
    info[SND_WND] = 1;
    // SAFETY: the option follows no pointer.
    unsafe { get_option(socket, libc::IPPROTO_TCP, libc::TCP_INFO, &mut info) }?;
    let [_, _, _, unanswered_probes] = info[0].to_ne_bytes();
    let mut vitals = Vitals::default();
    vitals.is_waiting = (info[UNACKED] > 0 && info[SND_WND] > 0)
        || (info[NOTSENT_BYTES] > 0 && info[SND_WND] >= info[SND_MSS])
        // Probes of a full window are far apart, so one alone may simply have been lost.
        || (info[NOTSENT_BYTES] > 0 && unanswered_probes > 1);
    vitals.answers =
        [BYTES_ACKED, BYTES_ACKED + 1, DELIVERED].map(|word| u64::from(info[word])).iter().sum();
    vitals.round_trip = Duration::from_micros(info[RTT].into());
    Ok(vitals)
}

pub(crate) fn limit_unsent(socket: &Socket, bytes: usize) -> io::Result<()> {
    set_option(socket, libc::IPPROTO_TCP, libc::TCP_NOTSENT_LOWAT, &(bytes as u32))
}

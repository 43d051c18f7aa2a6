//! Opening sockets with the options that the parameters ask for.

use crate::notification;
use crate::sys::sctp::{self, Heartbeat};
use sctp_btl_proto::{Carrier, Config, Wire};
use socket2::{Domain, Protocol, Socket, TcpKeepalive, Type};
use std::io;
use std::time::Duration;

/// SCTP does not grow its buffers, and stalls in small ones. The kernel grants what it may.
const SCTP_BUFFER: usize = 4 << 20;

/// Enough for the most lanes that a peer can have, and no more for a stranger to make us hold.
const INBOUND_STREAMS: u16 = 512;

/// Keepalives and heartbeats slow down as connections grow in number, by a second for each this
/// many. A path that is in use is found dead by its data, not by them.
const PROBES_A_SECOND: u64 = 256;

/// For an option that only tunes, which an emulator, a sandbox or an old kernel may refuse.
pub(crate) fn try_to(what: &str, result: io::Result<()>) {
    if let Err(error) = result {
        log::debug!("this kernel does not let us {what}: {error}");
    }
}

/// A socket that does not block, set up before any bind so that what it accepts inherits all.
pub(crate) fn open(config: &Config, carrier: Carrier, domain: Domain) -> io::Result<Socket> {
    let (kind, protocol) = match carrier {
        Carrier::SctpOneToMany => (Type::SEQPACKET, Protocol::SCTP),
        Carrier::SctpOneToOne => (Type::STREAM, Protocol::SCTP),
        _ => (Type::STREAM, Protocol::TCP),
    };
    let socket = Socket::new(domain, kind.nonblocking(), Some(protocol))?;
    // Setting a size would turn off TCP's own tuning, which goes far above what may be set.
    let size = |asked| match asked {
        0 => carrier.is_sctp().then_some(SCTP_BUFFER),
        asked => Some(asked),
    };
    if let Some(size) = size(config.sndbuf()) {
        try_to("size the send buffer", socket.set_send_buffer_size(size));
    }
    if let Some(size) = size(config.rcvbuf()) {
        try_to("size the receive buffer", socket.set_recv_buffer_size(size));
    }
    if carrier.is_sctp() {
        set_delivery(&socket, config)?;
        Timers::new(config, carrier).apply(&socket, config)?;
    } else {
        try_to("write without delay", socket.set_tcp_nodelay(!config.use_nagle()));
    }
    Ok(socket)
}

fn set_delivery(socket: &Socket, config: &Config) -> io::Result<()> {
    try_to("write without delay", sctp::set_flag(socket, libc::SCTP_NODELAY, !config.use_nagle()));
    sctp::set_flag(socket, libc::SCTP_RECVRCVINFO, true)?;
    // It tells whether to read again, which saves the read that would find nothing.
    try_to("look ahead", sctp::set_flag(socket, libc::SCTP_RECVNXTINFO, true));
    // At level 0, one peer that is cut off in mid-record blocks reading from all.
    sctp::set_flag(socket, libc::SCTP_FRAGMENT_INTERLEAVE, true)?;
    // Otherwise a quiet lane waits behind all that a busy one has queued.
    try_to("rotate streams", sctp::rotate_streams(socket));
    notification::KINDS.into_iter().try_for_each(|kind| sctp::subscribe(socket, kind))
}

/// Makes an established TCP connection fail once its path has been silent for `path_timeout`.
/// `open` is the number of connections.
pub(crate) fn watch_tcp(socket: &Socket, config: &Config, open: usize) -> io::Result<()> {
    const LONGEST_PAUSE: u64 = 32_767;
    let (idle, interval) = match config.wire() {
        // It cannot resume, and the user time-out also ends a connection whose reader is slow.
        Wire::Classic => (config.peer_timeout().as_secs(), 1),
        _ => {
            socket.set_tcp_user_timeout(Some(config.path_timeout()))?;
            // Past that time-out one unanswered probe ends the connection, so several come before.
            let patience = config.path_timeout().as_secs();
            (patience / 2, patience / 8)
        }
    };
    let [idle, interval] = [idle.max(open as u64 / PROBES_A_SECOND), interval]
        .map(|seconds| Duration::from_secs(seconds.clamp(1, LONGEST_PAUSE)));
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(idle).with_interval(interval))
}

/// SCTP's timers, in milliseconds.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Timers {
    rto_min: u32,
    rto_max: u32,
    sack_delay: u32,
    association_retries: u16,
}

impl Timers {
    pub(crate) fn new(config: &Config, carrier: Carrier) -> Timers {
        let path_timeout = config.path_timeout().as_millis() as u32;
        let classic = config.wire() == Wire::Classic;
        // A failover stalls for one time-out each way. One below the peer's SACK delay would send
        // lone records twice, and a classic peer keeps the kernel's 200 ms.
        let rto_min = (path_timeout / 10).clamp(if classic { 250 } else { 10 }, 1000);
        let rto_max = (path_timeout / 3).max(rto_min);
        let association_retries = match carrier {
            // It cannot resume, so its association lasts as long as the peer may.
            _ if classic => config.peer_timeout().as_millis() / u128::from(rto_max),
            // It has one path, so leaving the path is ending the association.
            Carrier::SctpOneToOne => 5,
            _ => 10,
        };
        Timers {
            rto_min,
            rto_max,
            sack_delay: (rto_min / 8).min(20),
            association_retries: association_retries.clamp(5, u16::MAX.into()) as u16,
        }
    }

    /// The interval of heartbeats, with `open` connections.
    pub(crate) fn heartbeat(&self, open: usize) -> u32 {
        self.rto_max.max((open as u64 * 1000 / PROBES_A_SECOND) as u32)
    }

    fn apply(&self, socket: &Socket, config: &Config) -> io::Result<()> {
        // Zero keeps the kernel's number, as the original does.
        let streams = if config.wire() == Wire::Classic { 0 } else { config.lanes() as u16 + 3 };
        // The core times dials. The kernel never gives one up, so one that it ends was refused.
        let longest_pause = u16::try_from(self.rto_max).unwrap_or(u16::MAX);
        sctp::set_init(socket, [streams, INBOUND_STREAMS], u16::MAX, longest_pause)?;
        sctp::set_rto(socket, self.rto_min, self.rto_min, self.rto_max)?;
        try_to("shorten the SACK delay", sctp::set_sack_delay(socket, self.sack_delay));
        sctp::set_association_retries(socket, self.association_retries)?;
        try_to("give paths up sooner", sctp::set_path_retries(socket, 3));
        try_to("avoid a path at its first time-out", sctp::suspect_paths_at_once(socket));
        try_to("hear of a suspect path", sctp::expose_suspect_paths(socket));
        // A heartbeat to an address that we own too ends its association, and the first is due
        // whether or not the application is polling. So each path's start once it is checked.
        // The kernel takes an interval only while turning them on.
        sctp::set_heartbeat(socket, None, Heartbeat::EveryMs(self.heartbeat(0)))?;
        sctp::set_heartbeat(socket, None, Heartbeat::Off)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(settings: &[(&str, &str)]) -> Config {
        let mut config = Config::default();
        settings.iter().for_each(|(name, value)| config.set(name, value).unwrap());
        config
    }

    #[test]
    fn timers_are_in_the_order_that_the_kernel_demands_at_any_path_timeout() {
        for wire in ["native", "classic"] {
            for path_timeout in ["1ms", "90ms", "1500ms", "86400s"] {
                let config = config(&[("wire", wire), ("path_timeout", path_timeout)]);
                let timers = Timers::new(&config, Carrier::SctpOneToMany);
                assert!(0 < timers.sack_delay && timers.sack_delay < timers.rto_min, "{timers:?}");
                assert!(timers.rto_min <= timers.rto_max, "{timers:?}");
            }
        }
    }

    #[test]
    fn parameters_reach_a_tcp_socket() {
        let plain = open(&config(&[]), Carrier::Tcp, Domain::IPV4).unwrap();
        assert!(plain.tcp_nodelay().unwrap());
        let settings =
            [("use_nagle", "1"), ("sndbuf", "20k"), ("rcvbuf", "24k"), ("path_timeout", "4s")];
        let config = config(&settings);
        let socket = open(&config, Carrier::Tcp, Domain::IPV4).unwrap();
        watch_tcp(&socket, &config, 1).unwrap();
        assert!(!socket.tcp_nodelay().unwrap());
        assert_eq!(socket.send_buffer_size().unwrap(), 2 * (20 << 10));
        assert_eq!(socket.recv_buffer_size().unwrap(), 2 * (24 << 10));
        assert_eq!(socket.tcp_user_timeout().unwrap(), Some(Duration::from_secs(4)));
        assert_eq!(socket.tcp_keepalive_time().unwrap(), Duration::from_secs(2));
        watch_tcp(&socket, &config, 10_000).unwrap();
        assert_eq!(socket.tcp_keepalive_time().unwrap(), Duration::from_secs(39));
    }
}

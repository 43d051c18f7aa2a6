//! The kernel's sockets, with nothing on top.

use crate::meter::Meter;
use crate::options::{Contestant, Options};
use anyhow::Result;
use sctp_btl_tests::{Host, Switched};
use socket2::{Domain, Protocol, Socket, Type};
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};

/// It fits SCTP's stock buffers several times.
const WRITE_SIZE: usize = 60_000;
/// SCTP does not grow its buffers, so it asks for what the transport asks for.
const SCTP_BUFFER: usize = 4 << 20;

pub(crate) fn start(options: &Options, [near, far]: &[Host; 2], meter: &Meter) -> Result<()> {
    let contestant = options.contestant;
    let mut address = SocketAddr::new(Switched::address(1, 0), 7000);
    let remote = address.into();
    if contestant == Contestant::Mptcp {
        address.set_ip(Ipv4Addr::UNSPECIFIED.into());
        for host in [near, far] {
            host.ip("mptcp limits set subflows 8 add_addr_accepted 8");
        }
        for link in 1..options.rates.len() {
            far.ip(&format!("mptcp endpoint add {} signal", Switched::address(1, link)));
        }
    }
    let listener = far.enter(|| open(contestant))?;
    listener.bind(&address.into())?;
    listener.listen(8)?;
    meter.spawn(far, "receiver", move |recorder| recorder.drain(listener.accept()?.0))?;
    meter.spawn(near, "sender", move |_| {
        let mut socket = open(contestant)?;
        socket.bind(&SocketAddr::new(Switched::address(0, 0), 0).into())?;
        socket.connect(&remote)?;
        let data = vec![7; WRITE_SIZE];
        loop {
            socket.write_all(&data)?;
        }
    })
}

fn open(contestant: Contestant) -> io::Result<Socket> {
    let protocol = match contestant {
        Contestant::Mptcp => Protocol::MPTCP,
        Contestant::Sctp => Protocol::SCTP,
        _ => Protocol::TCP,
    };
    let socket = Socket::new(Domain::IPV4, Type::STREAM, Some(protocol))?;
    if contestant == Contestant::Sctp {
        socket.set_send_buffer_size(SCTP_BUFFER)?;
        socket.set_recv_buffer_size(SCTP_BUFFER)?;
    }
    Ok(socket)
}

//! One stream of quinn's over UDP, each end on a runtime of one thread. Neither end copies a
//! message on its way into or out of quinn.

use crate::credentials::{Credentials, SERVER_NAME};
use crate::{LOOPBACK, Receiver, Sender};
use anyhow::{Context, Result};
use bytes::Bytes;
use nix::sys::socket::{setsockopt, sockopt};
use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use quinn::{
    AckFrequencyConfig, ClientConfig, Connection, Endpoint, EndpointConfig, RecvStream, SendStream,
    ServerConfig, TokioRuntime, TransportConfig,
};
use std::net::UdpSocket;
use std::sync::Arc;
use std::thread;
use tokio::runtime::{Builder, Runtime};

/// quinn hands the kernel ten datagrams at a time, which must fit in 64 KiB.
pub const LARGEST_DATAGRAM: u16 = 6550;
/// The stream's window, and the socket buffers, which the kernel may cap.
const WINDOW: u32 = 4 << 20;

struct End {
    runtime: Runtime,
    connection: Connection,
    streams: Option<(SendStream, RecvStream)>,
    message: Bytes,
}

pub fn pair(
    credentials: Credentials,
    size: usize,
    datagram: u16,
) -> Result<(impl Sender, impl Receiver)> {
    let mut acks = AckFrequencyConfig::default();
    acks.ack_eliciting_threshold(10u32.into());
    let mut transport = TransportConfig::default();
    transport.initial_mtu(datagram).min_mtu(datagram).mtu_discovery_config(None);
    transport.stream_receive_window(WINDOW.into()).ack_frequency_config(Some(acks));
    let transport = Arc::new(transport);
    let mut server =
        ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(credentials.server)?));
    server.transport_config(transport.clone());
    let mut client = ClientConfig::new(Arc::new(QuicClientConfig::try_from(credentials.client)?));
    client.transport_config(transport);

    let (listening, listener) = endpoint(Some(server), datagram)?;
    let (dialling, dialler) = endpoint(None, datagram)?;
    let address = listener.local_addr()?;
    let accept =
        async { anyhow::Ok(listener.accept().await.context("the endpoint closed")?.await?) };
    let dial = async { anyhow::Ok(dialler.connect_with(client, address, SERVER_NAME)?.await?) };
    let (dialled, accepted) = thread::scope(|scope| {
        let accepting = scope.spawn(|| listening.block_on(accept));
        let dialled = dialling.block_on(async {
            let connection = dial.await?;
            // The listener needs our last flight, which only a running runtime sends.
            while !accepting.is_finished() {
                tokio::task::yield_now().await;
            }
            anyhow::Ok(connection)
        });
        (dialled, accepting.join().expect("accepting does not panic"))
    });
    let message = Bytes::from(vec![1; size]);
    let end =
        |runtime, connection| End { runtime, connection, streams: None, message: message.clone() };
    Ok((end(dialling, dialled?), end(listening, accepted?)))
}

fn endpoint(server: Option<ServerConfig>, datagram: u16) -> Result<(Runtime, Endpoint)> {
    let socket = UdpSocket::bind(LOOPBACK)?;
    setsockopt(&socket, sockopt::RcvBuf, &(WINDOW as usize))?;
    setsockopt(&socket, sockopt::SndBuf, &(WINDOW as usize))?;
    let mut config = EndpointConfig::default();
    config.max_udp_payload_size(datagram)?;
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let endpoint = runtime
        .block_on(async { Endpoint::new(config, server, socket, Arc::new(TokioRuntime)) })?;
    Ok((runtime, endpoint))
}

impl Sender for End {
    fn send(&mut self, count: usize) -> Result<()> {
        self.runtime.block_on(async {
            let (send, receive) = match &mut self.streams {
                Some(streams) => streams,
                None => self.streams.insert(self.connection.open_bi().await?),
            };
            for _ in 0..count {
                send.write_chunk(self.message.clone()).await?;
            }
            Ok(receive.read_exact(&mut [0]).await?)
        })
    }
}

impl Receiver for End {
    fn receive(&mut self, count: usize) -> Result<()> {
        self.runtime.block_on(async {
            let (send, receive) = match &mut self.streams {
                Some(streams) => streams,
                None => self.streams.insert(self.connection.accept_bi().await?),
            };
            let mut missing = count * self.message.len();
            let mut chunks = [const { Bytes::new() }; 64];
            while missing > 0 {
                let filled = receive.read_chunks(&mut chunks).await?.context("the stream ended")?;
                missing -= chunks[..filled].iter().map(Bytes::len).sum::<usize>();
            }
            Ok(send.write_all(&[0]).await?)
        })
    }

    fn linger(&mut self) {
        self.runtime.block_on(self.connection.closed());
    }
}

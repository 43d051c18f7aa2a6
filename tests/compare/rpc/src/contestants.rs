//! Each way to echo bytes, as a server and as a client.

use crate::adapter::{Remote, answer};
use anyhow::{Context, Result, bail};
use bytes::Bytes;
use futures::StreamExt;
use quinn::rustls::RootCertStore;
use quinn::rustls::pki_types::PrivatePkcs8KeyDer;
use sctp_btl_async::settings::Settings;
use sctp_btl_async::{Auth, Incoming, Name, Node, Peer};
use std::marker::PhantomData;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use tarpc::server::{BaseChannel, Channel};
use tarpc::tokio_serde::formats::Bincode;
use tarpc::tokio_util::codec::LengthDelimitedCodec;
use tarpc::{context, serde_transport};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};

const LOOPBACK: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
const LARGEST: usize = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Contestant {
    /// tarpc over its own TCP, with nodelay.
    TarpcTcp,
    /// tarpc through the adapter, where a node's calls replace its channel.
    TarpcCalls,
    /// All of tarpc, with a node's stream in place of the TCP stream.
    TarpcStream,
    /// A request on a new stream.
    Quinn,
    Call,
}

/// How to reach a server.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Contact(String, Vec<u8>);

#[tarpc::service]
pub trait Echo {
    async fn echo(data: Bytes) -> Bytes;
}

#[derive(Clone)]
struct Server;

impl Echo for Server {
    async fn echo(self, _: context::Context, data: Bytes) -> Bytes {
        data
    }
}

fn bind(rank: u32) -> Result<Node> {
    let config = Settings::load(std::iter::empty::<(&str, &str)>(), None)?.config().clone();
    Ok(Node::bind_to(config, Name::new(1, rank), Auth::key("benchmark"), &[LOOPBACK])?)
}

fn framed<S: AsyncRead + AsyncWrite, In, Out>(
    stream: S,
) -> serde_transport::Transport<S, In, Out, Bincode<In, Out>>
where
    In: serde::de::DeserializeOwned,
    Out: serde::Serialize,
{
    let frames = LengthDelimitedCodec::builder().max_frame_length(LARGEST).new_framed(stream);
    serde_transport::new(frames, Bincode::default())
}

async fn serve_tarpc(stream: impl AsyncRead + AsyncWrite + Send + 'static) {
    let requests = BaseChannel::with_defaults(framed(stream)).execute(Server.serve());
    requests.for_each(async |response| drop(tokio::spawn(response))).await;
}

/// Starts a server on the current runtime. Each request gets a task of its own.
pub async fn serve(contestant: Contestant) -> Result<Contact> {
    match contestant {
        Contestant::TarpcTcp => {
            let listener = TcpListener::bind(LOOPBACK).await?;
            let contact = Contact(listener.local_addr()?.to_string(), Vec::new());
            tokio::spawn(async move {
                let (stream, _) = listener.accept().await?;
                stream.set_nodelay(true)?;
                serve_tarpc(stream).await;
                anyhow::Ok(())
            });
            Ok(contact)
        }
        Contestant::Quinn => serve_quinn(),
        _ => {
            let node = bind(0)?;
            node.accept_any(true);
            let contact = Contact(node.card().to_string(), Vec::new());
            tokio::spawn(serve_node(node, contestant));
            Ok(contact)
        }
    }
}

async fn serve_node(node: Node, contestant: Contestant) {
    while let Some(incoming) = node.recv().await {
        match incoming {
            Incoming::Stream(stream) => drop(tokio::spawn(serve_tarpc(stream))),
            Incoming::Call(call) if contestant == Contestant::Call => {
                let data = call.data().clone();
                tokio::spawn(call.reply(data));
            }
            Incoming::Call(call) => drop(tokio::spawn(answer(call, Server.serve()))),
            _ => {}
        }
    }
}

fn serve_quinn() -> Result<Contact> {
    let issued = rcgen::generate_simple_self_signed(["localhost".into()])?;
    let key = PrivatePkcs8KeyDer::from(issued.signing_key.serialize_der());
    let config = quinn::ServerConfig::with_single_cert(vec![issued.cert.der().clone()], key.into());
    let endpoint = quinn::Endpoint::server(config?, LOOPBACK)?;
    let contact = Contact(endpoint.local_addr()?.to_string(), issued.cert.der().to_vec());
    tokio::spawn(async move {
        let connection = endpoint.accept().await.context("closed")?.await?;
        while let Ok((mut to, mut from)) = connection.accept_bi().await {
            tokio::spawn(async move {
                to.write_chunk(from.read_to_end(LARGEST).await?.into()).await?;
                anyhow::Ok(to.finish()?)
            });
        }
        anyhow::Ok(())
    });
    Ok(contact)
}

/// tarpc's own ten seconds can be too few for 100 MB on a busy machine.
fn patient() -> context::Context {
    let mut context = context::current();
    context.deadline += std::time::Duration::from_secs(110);
    context
}

pub enum Client {
    Channel(EchoClient),
    Adapter(EchoClient<Remote<EchoRequest, EchoResponse>>),
    Quinn(quinn::Connection),
    Call(Peer),
}

impl Client {
    pub async fn connect(contestant: Contestant, contact: Contact) -> Result<Client> {
        let (Contact(address, certificate), settings) = (contact, tarpc::client::Config::default());
        let peer = || anyhow::Ok(bind(1)?.add_peer(&address.parse()?)?);
        Ok(match contestant {
            Contestant::TarpcTcp => {
                let stream = TcpStream::connect(&address).await?;
                stream.set_nodelay(true)?;
                Client::Channel(EchoClient::new(settings, framed(stream)).spawn())
            }
            Contestant::TarpcStream => {
                Client::Channel(EchoClient::new(settings, framed(peer()?.open().await?)).spawn())
            }
            Contestant::TarpcCalls => Client::Adapter(Remote(peer()?, PhantomData).into()),
            Contestant::Call => Client::Call(peer()?),
            Contestant::Quinn => {
                let mut roots = RootCertStore::empty();
                roots.add(certificate.into())?;
                let config = quinn::ClientConfig::with_root_certificates(Arc::new(roots))?;
                let endpoint = quinn::Endpoint::client(LOOPBACK)?;
                Client::Quinn(endpoint.connect_with(config, address.parse()?, "localhost")?.await?)
            }
        })
    }

    pub async fn echo(&self, data: &Bytes) -> Result<()> {
        let reply = match self {
            Client::Channel(client) => client.echo(patient(), data.clone()).await?,
            Client::Adapter(client) => client.echo(patient(), data.clone()).await?,
            Client::Call(peer) => peer.call(data.clone()).await?,
            Client::Quinn(connection) => {
                let (mut to, mut from) = connection.open_bi().await?;
                to.write_chunk(data.clone()).await?;
                to.finish()?;
                from.read_to_end(LARGEST).await?.into()
            }
        };
        if reply != data {
            bail!("the echo differs");
        }
        Ok(())
    }
}

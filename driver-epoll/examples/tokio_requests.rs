//! Request and reply inside tokio, with back-pressure and peers that come and go.
//!
//! A server accepts any process that holds the job's key. Clients arrive in waves, ask faster
//! than the small queues allow, check every reply, and leave.

use sctp_btl_epoll::{
    Auth, Batch, Card, Config, Driver, Event, Name, PeerChange, PeerId, SendError,
};
use std::collections::{HashMap, VecDeque};
use std::time::Duration;
use tokio::io::{Interest, unix::AsyncFd};
use tokio::task::JoinSet;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const WAVES: u32 = 3;
const CLIENTS_A_WAVE: u32 = 4;
const REQUESTS: u32 = 500;

/// A driver that tokio waits for.
struct Node(AsyncFd<Driver>);

impl Node {
    fn bind(rank: u32) -> Result<Node> {
        let mut config = Config::default();
        config.set("send_queue", "32k")?;
        config.set("window", "32k")?;
        let (name, loopback) = (Name::new(7, rank), ["127.0.0.1:0".parse()?]);
        let driver = Driver::bind_to(config, name, Auth::key("secret"), &loopback)?;
        // SAFETY: a driver owns its one descriptor for life, and this one is never replaced.
        let watched = unsafe { AsyncFd::register_with_interest(driver, Interest::READABLE) };
        Ok(Node(watched.map_err(std::io::Error::from)?))
    }

    fn driver(&mut self) -> &mut Driver {
        self.0.get_mut()
    }

    /// The next event. It is safe to cancel, as in a `select!`.
    async fn event(&mut self) -> Result<Event> {
        loop {
            if let Some(event) = self.driver().poll_event() {
                return Ok(event);
            }
            match self.driver().timeout().unwrap_or(Duration::MAX) {
                Duration::ZERO => tokio::task::yield_now().await,
                limit => {
                    if let Ok(ready) = tokio::time::timeout(limit, self.0.readable_mut()).await {
                        ready?.clear_ready();
                    }
                }
            }
            self.driver().turn(Some(Duration::ZERO))?;
        }
    }
}

/// Replies that wait for room in one client's queue.
type Owed = VecDeque<Vec<u8>>;

/// Answers each request with its bytes reversed, until `clients` have come and gone.
async fn serve(mut node: Node, mut clients: u32) -> Result {
    node.driver().transport().accept_any(true);
    let mut owed: HashMap<PeerId, Owed> = HashMap::new();
    while clients > 0 {
        let peer = match node.event().await? {
            Event::Messages(batch) => {
                owed.entry(batch.peer()).or_default().extend(reversed(&batch));
                batch.peer()
            }
            Event::Writable { peer, .. } => peer,
            Event::Peer { peer, change: PeerChange::Closed | PeerChange::Failed(_), .. } => {
                owed.remove(&peer);
                clients -= 1;
                continue;
            }
            _ => continue,
        };
        let Some(replies) = owed.get_mut(&peer) else { continue };
        let transport = node.driver().transport();
        while replies.front().is_some_and(|it| transport.send(peer.lane(0), 0, &[it]).is_ok()) {
            replies.pop_front();
        }
        // A client that does not take its replies is not read, which holds up only that client.
        // These fail only for one that has left, and the event that says so is on its way.
        let _ = if replies.is_empty() { transport.unpause(peer) } else { transport.pause(peer) };
    }
    Ok(())
}

fn reversed(batch: &Batch) -> impl Iterator<Item = Vec<u8>> {
    batch.iter().map(|message| message.data.iter().rev().copied().collect())
}

/// Returns how often the queue was full.
async fn ask(rank: u32, server: Card) -> Result<u32> {
    let request = |number: u32| format!("{rank}:{number:01000}").into_bytes();
    let mut node = Node::bind(rank)?;
    let lane = node.driver().transport().add_peer(&server)?.lane(0);
    let (mut sent, mut answered, mut waits) = (0, 0, 0);
    while answered < REQUESTS {
        while sent < REQUESTS {
            match node.driver().transport().send(lane, 0, &[&request(sent)]) {
                Ok(_) => sent += 1,
                // `Event::Writable` follows, and ends the wait below.
                Err(SendError::WouldBlock) => {
                    waits += 1;
                    break;
                }
                Err(error) => return Err(error.into()),
            }
        }
        match node.event().await? {
            Event::Messages(batch) => reversed(&batch).for_each(|reply| {
                assert_eq!(reply, request(answered));
                answered += 1;
            }),
            Event::Sent { result, .. } => result?,
            _ => {}
        }
    }
    // `Driver::close` would block the runtime.
    let deadline = node.driver().now() + Duration::from_secs(5);
    node.driver().transport().close(deadline);
    while !matches!(node.event().await?, Event::Closed) {}
    Ok(waits)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let mut node = Node::bind(0)?;
    let card = node.driver().card().clone();
    let server = tokio::spawn(serve(node, WAVES * CLIENTS_A_WAVE));
    for wave in 0..WAVES {
        let ranks = (1..=CLIENTS_A_WAVE).map(|client| wave * CLIENTS_A_WAVE + client);
        let clients: JoinSet<_> = ranks.map(|rank| ask(rank, card.clone())).collect();
        let waits: u32 = clients.join_all().await.into_iter().sum::<Result<_>>()?;
        assert!(waits > 0, "the requests outrun the queues");
        println!("wave {wave}: every reply was right; a queue was full {waits} times");
    }
    server.await?
}

//! Two nodes, and a way to run one test under every executor, driver and carrier.

use sctp_btl_async::sim::Simulation;
use sctp_btl_async::{Auth, Bytes, Call, Config, Incoming, Message, Name, Node, Peer, Stream};
use sctp_btl_driver::{Driver, Readiness};
use sctp_btl_epoll::Epoll;
use sctp_btl_poll::Poll;
use std::sync::LazyLock;
use std::time::Duration;

/// Only a test that would hang reaches it.
pub(crate) const LIMIT: Duration = Duration::from_secs(300);

pub(crate) type Settings<'a> = &'a [(&'a str, &'a str)];

pub(crate) fn config(settings: Settings) -> Config {
    let mut config = Config::default();
    settings.iter().for_each(|(name, value)| config.set(name, value).unwrap());
    config
}

pub(crate) fn bind<R: Readiness>(settings: Settings, rank: u32) -> Node {
    let (name, loopback) = (Name::new(1, rank), ["127.0.0.1:0".parse().unwrap()]);
    let driver = Driver::<R>::bind_to(config(settings), name, Auth::key("k"), &loopback);
    Node::from_driver(driver.unwrap()).unwrap()
}

#[derive(Clone)]
pub(crate) struct Pair {
    pub(crate) a: Node,
    pub(crate) b: Node,
    pub(crate) to_a: Peer,
    pub(crate) to_b: Peer,
}

impl Pair {
    pub(crate) fn new(a: Node, b: Node) -> Pair {
        Pair { to_a: b.add_peer(a.card()).unwrap(), to_b: a.add_peer(b.card()).unwrap(), a, b }
    }

    pub(crate) fn bind<R: Readiness>(settings: Settings) -> Pair {
        Pair::new(bind::<R>(settings, 0), bind::<R>(settings, 1))
    }
}

/// Makes a module of tests from each `async fn name(Pair)`, with its settings.
macro_rules! everywhere {
    ($($test:ident $settings:expr),+ $(,)?) => {$(
        mod $test {
            use crate::support::{on_real_sockets, on_the_simulator};

            #[test]
            fn tcp() {
                on_real_sockets(&[&[("carrier", "tcp")], &$settings[..]].concat(), super::$test);
            }

            #[test]
            #[ignore = "needs kernel SCTP"]
            fn sctp() {
                on_real_sockets(&[&[("carrier", "sctp")], &$settings[..]].concat(), super::$test);
            }

            #[test]
            fn simulated() {
                on_the_simulator(&$settings, super::$test);
            }
        }
    )+};
}
pub(crate) use everywhere;

pub(crate) fn on_real_sockets<F: Future<Output = ()>>(settings: Settings, test: fn(Pair) -> F) {
    let run = async |pair: Pair| pair.a.clone().timeout(LIMIT, test(pair)).await.unwrap();
    println!("under tokio, on epoll");
    let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    tokio.block_on(run(Pair::bind::<Epoll>(settings)));
    println!("under another executor, on epoll, one-to-one");
    let one_to_one = [settings, &[("if_11", "1")]].concat();
    futures::executor::block_on(run(Pair::bind::<Epoll>(&one_to_one)));
    println!("blocking, on poll, with no association peeled off");
    let pair = Pair::bind::<Poll>(&[settings, &[("peel_off", "0")]].concat());
    pair.a.clone().block_on(run(pair));
}

pub(crate) fn on_the_simulator<F>(settings: Settings, test: fn(Pair) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    for seed in 0..8 {
        let mut simulation = Simulation::new(seed);
        let [a, b] = [(); 2].map(|()| simulation.add_node(config(settings), async |_| {}).unwrap());
        simulation.network(|network| network.reset_after(a, b, 1000 * seed as usize));
        let task =
            simulation.node(a).spawn(test(Pair::new(simulation.node(a), simulation.node(b))));
        assert!(simulation.run_until(100 * LIMIT, task).is_some(), "seed {seed} hangs");
    }
}

pub(crate) fn pattern(len: usize) -> Bytes {
    static ALL: LazyLock<Vec<u8>> = LazyLock::new(|| Vec::from_iter(0..251).repeat(40_000));
    Bytes::from_static(&ALL[len % 251..][..len])
}

pub(crate) async fn next_message(node: &Node) -> Message {
    let Some(Incoming::Message(message)) = node.recv().await else { panic!("not a message") };
    message
}

pub(crate) async fn next_call(node: &Node) -> Call {
    let Some(Incoming::Call(call)) = node.recv().await else { panic!("not a call") };
    call
}

pub(crate) async fn next_stream(node: &Node) -> Stream {
    let Some(Incoming::Stream(stream)) = node.recv().await else { panic!("not a stream") };
    stream
}

pub(crate) async fn echo_once(node: &Node) {
    let call = next_call(node).await;
    let data = call.data().clone();
    call.reply(data).await.unwrap();
}

pub(crate) fn bytes_received(node: &Node) -> u64 {
    node.metrics().peers[0].counters.bytes_received
}

//! Two hosts with default parameters, on a link with delay, loss, a rate and an MTU of 1500.

use crate::support::{LIMIT, config, pattern};
use sctp_btl_async::{Auth, Incoming, Name, Node, Remote, Rights, Span};
use std::process::Command;
use std::sync::Barrier;
use std::thread;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const LARGE: usize = 1_200_000;

/// Gives this thread, and those that it starts, a network of their own. Returns its id.
fn become_host() -> i32 {
    // SAFETY: neither call takes a pointer.
    unsafe {
        assert_eq!(libc::unshare(libc::CLONE_NEWNET), 0, "cannot make a network namespace");
        libc::gettid()
    }
}

fn run(script: &str) {
    let script = format!("PATH=$PATH:/usr/sbin:/sbin; {script}");
    assert!(Command::new("sh").args(["-ec", &script]).status().unwrap().success(), "{script}");
}

#[tokio::main(flavor = "current_thread")]
async fn be_rank(rank: u32, carrier: &str) {
    run(&format!(
        "ip link set lo up; ip address add 10.9.0.{}/24 dev end{rank}
         ip link set end{rank} mtu 1500 up
         tc qdisc add dev end{rank} root netem delay 5ms loss 0.1% rate 100mbit
         until ip link show end{rank} | grep -q 'state UP'; do sleep 0.1; done",
        rank + 1
    ));
    let (settings, name) = (config(&[("carrier", carrier)]), Name::new(1, rank));
    let node = Node::join(settings, name, Auth::key("k"), "10.9.0.1:7000", 2).await.unwrap();
    let work = async { if rank == 0 { serve(&node).await } else { ask(&node).await } };
    node.timeout(LIMIT, work).await.unwrap();
    node.close(LIMIT).await;
}

async fn serve(node: &Node) {
    let region = node.register(vec![0u8; LARGE], Rights::ALL);
    loop {
        match node.recv().await.unwrap() {
            Incoming::Call(call) => {
                let reply = [&region.key().to_bytes()[..], call.data()].concat();
                call.reply(reply).await.unwrap();
            }
            Incoming::Stream(stream) => {
                let (mut from, mut to) = tokio::io::split(stream);
                tokio::spawn(async move { tokio::io::copy(&mut from, &mut to).await });
            }
            _ => return assert!(region.release().await.unwrap() == pattern(LARGE)),
        }
    }
}

async fn ask(node: &Node) {
    let (peer, data) = (node.peer(Name::new(1, 0)).unwrap(), pattern(LARGE));
    let (mut from, mut to) = tokio::io::split(peer.open().await.unwrap());
    let mut back = Vec::new();
    let write = async { to.write_all(&data).await.and(to.shutdown().await) };
    let (written, read, reply) =
        tokio::join!(write, from.read_to_end(&mut back), peer.call(data.clone()));
    written.and(read).unwrap();
    let reply = reply.unwrap();
    assert!(back == data && reply[16..] == data);
    let key = Remote::from_bytes(*reply.first_chunk().unwrap());
    peer.put(key, 0, data.clone()).await.unwrap();
    assert!(peer.get(key, Span::new(0, LARGE as u64)).await.unwrap() == data);
    peer.send(0, 0, "done").await.unwrap().delivered().await.unwrap();
}

#[test]
#[ignore = "needs kernel SCTP, netem and network namespaces"]
fn two_hosts_join_and_use_every_operation() {
    for carrier in ["auto", "sctp", "tcp"] {
        let (linked, (tell, told)) = (&Barrier::new(2), std::sync::mpsc::channel());
        thread::scope(|scope| {
            scope.spawn(move || {
                tell.send(become_host()).unwrap();
                linked.wait();
                be_rank(1, carrier);
            });
            scope.spawn(move || {
                let other = told.recv().unwrap();
                let link = std::panic::catch_unwind(|| {
                    become_host();
                    run(&format!("ip link add end0 type veth peer name end1 netns {other}"));
                });
                linked.wait();
                link.unwrap();
                be_rank(0, carrier);
            });
        });
    }
}

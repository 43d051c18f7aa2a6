//! The application. It does not know whether its network is real.
//!
//! Rank 0 leases numbers to workers, which square them, and it sums the squares. A number whose
//! lease runs out goes to another worker, so its square may be reported twice.

use sctp_btl_async::{Incoming, Name, Node};
use std::collections::{BTreeSet, VecDeque};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub(crate) type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub(crate) const RANKS: u32 = 4;
const NUMBERS: u64 = 60;
pub(crate) const RIGHT_SUM: u64 = NUMBERS * (NUMBERS + 1) * (2 * NUMBERS + 1) / 6;

const WORK: Duration = Duration::from_millis(20);
const LEASE: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(5);

/// Runs one rank. Rank 0 gives the sum. `is_naive` plants the bug.
pub(crate) async fn run(node: Node, head: Vec<SocketAddr>, is_naive: bool) -> Result<Option<u64>> {
    node.gather(&head, RANKS).await?;
    let sum = match node.name().rank {
        0 => Some(lead(&node, is_naive).await?),
        _ => work(&node).await.map(|()| None)?,
    };
    node.close(PATIENCE).await;
    Ok(sum)
}

async fn lead(node: &Node, is_naive: bool) -> Result<u64> {
    let waiting = Arc::new(Mutex::new(VecDeque::from_iter(1..=NUMBERS)));
    let (mut done, mut dismissed, mut sum) = (BTreeSet::new(), BTreeSet::new(), 0);
    while dismissed.len() + 1 < RANKS as usize {
        let Some(Incoming::Call(call)) = node.recv().await else { Err("not a call")? };
        if let Some((number, square)) = str::from_utf8(call.data())?.split_once(' ') {
            let is_new = done.insert(number.parse::<u64>()?);
            if is_new || is_naive {
                sum += square.parse::<u64>()?;
            }
        }
        let next =
            std::iter::from_fn(|| waiting.lock().ok()?.pop_front()).find(|it| !done.contains(it));
        let order = if let Some(number) = next {
            let (lease, waiting) = (node.sleep(LEASE), waiting.clone());
            node.spawn(async move {
                lease.await;
                waiting.lock().expect("no task panics").push_back(number);
            });
            number.to_string()
        } else if done.len() as u64 == NUMBERS {
            dismissed.insert(call.caller().name());
            "stop".into()
        } else {
            "wait".into()
        };
        // A worker that has gone needs no order, and its lease will run out.
        call.reply(order).await.ok();
    }
    Ok(sum)
}

async fn work(node: &Node) -> Result {
    let leader = node.peer(Name::new(node.name().job, 0))?;
    let mut report = String::new();
    loop {
        let Ok(order) = node.timeout(PATIENCE, leader.call(report.clone())).await else { continue };
        node.sleep(WORK).await;
        report = match str::from_utf8(&order?)? {
            "stop" => return Ok(()),
            "wait" => String::new(),
            number => format!("{number} {}", number.parse::<u64>()?.pow(2)),
        };
    }
}

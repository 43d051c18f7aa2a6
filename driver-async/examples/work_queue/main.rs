//! One work queue, run as four real processes and on 1,000 simulated networks with faults.
//!
//! `work_queue` does both, and `work_queue --naive` finds the planted bug.

mod queue;

use futures::channel::mpsc;
use futures::{StreamExt, TryFutureExt};
use queue::{RANKS, RIGHT_SUM, Result};
use sctp_btl_async::sim::Simulation;
use sctp_btl_async::{Auth, Config, Name, Node};
use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

const SEEDS: u64 = 1000;

fn main() -> Result {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments[..] {
        [] => {
            println!("real processes: the sum is {}", real_processes()?);
            all_seeds(false)
        }
        [naive] if naive == "--naive" => all_seeds(true),
        [rank, head] => real_rank(bind(rank.parse()?)?, vec![head.parse()?]).map(drop),
        _ => Err("usage: work_queue [--naive]".into()),
    }
}

fn bind(rank: u32) -> Result<Node> {
    let (name, loopback) = (Name::new(1, rank), ["127.0.0.1:0".parse()?]);
    Ok(Node::bind_to(Config::default(), name, Auth::key("the job's secret"), &loopback)?)
}

#[tokio::main(flavor = "current_thread")]
async fn real_rank(node: Node, head: Vec<SocketAddr>) -> Result<Option<u64>> {
    queue::run(node, head, false).await
}

fn real_processes() -> Result<u64> {
    let (leader, program) = (bind(0)?, std::env::current_exe()?);
    let head: Vec<SocketAddr> = leader.card().addresses().collect();
    let start =
        |rank: u32| Command::new(&program).args([rank.to_string(), head[0].to_string()]).spawn();
    let workers = (1..RANKS).map(start).collect::<std::io::Result<Vec<_>>>()?;
    assert_eq!(real_rank(leader, head)?, Some(RIGHT_SUM));
    for mut worker in workers {
        assert!(worker.wait()?.success());
    }
    Ok(RIGHT_SUM)
}

/// Gives the sum, and a digest of the whole run.
fn simulate(seed: u64, is_naive: bool) -> Result<(u64, u64)> {
    let (mut simulation, mut dice) = (Simulation::new(seed), fastrand::Rng::with_seed(seed));
    let host = simulation.network(|network| network.next_host(1));
    let head = vec![SocketAddr::new(host.interfaces[0].address, host.port)];
    let (sums, mut sum) = mpsc::unbounded();
    let main = move |node| {
        let (sums, rank) = (sums.clone(), queue::run(node, head.clone(), is_naive));
        rank.map_ok_or_else(drop, move |sum| {
            sum.into_iter().for_each(|it| _ = sums.unbounded_send(it))
        })
    };
    let nodes = (0..RANKS).map(|_| simulation.add_node(Config::default(), main.clone()));
    let nodes = nodes.collect::<std::result::Result<Vec<_>, _>>()?;
    for _ in 0..4 {
        simulation.run_for(Duration::from_millis(dice.u64(..200)));
        let (leader, worker) = (nodes[0], nodes[dice.usize(1..nodes.len())]);
        simulation.network(|network| match dice.u8(..5) {
            0 => network.reset(leader, worker),
            1 => network.partition(leader, worker),
            2 => network.pause(worker),
            3 => network.crash(worker),
            _ => network.power_off(worker),
        });
        simulation.run_for(Duration::from_millis(1 << dice.u8(..14)));
        simulation.network(|network| {
            network.heal();
            if network.is_running(worker) {
                network.resume(worker)
            } else {
                network.restart(worker)
            }
        });
    }
    let sum = simulation.run_until(Duration::from_secs(600), sum.next()).flatten();
    Ok((sum.ok_or("there is no sum")?, simulation.network(|network| network.digest())))
}

fn all_seeds(is_naive: bool) -> Result {
    for seed in 0..SEEDS {
        let (sum, _) = simulate(seed, is_naive).map_err(|error| format!("seed {seed}: {error}"))?;
        if sum != RIGHT_SUM {
            return Err(format!("seed {seed}: the sum is {sum}, not {RIGHT_SUM}").into());
        }
    }
    println!("{SEEDS} seeds: every sum is right");
    Ok(())
}

#[test]
fn a_seed_finds_the_planted_bug() {
    assert!(all_seeds(true).unwrap_err().to_string().contains("the sum is"));
}

#[test]
fn a_seed_replays_its_run_exactly() {
    let runs = || (0..20).map(|seed| simulate(seed, false).unwrap()).collect::<Vec<_>>();
    let first = runs();
    assert_eq!(first, runs());
    assert!(first.windows(2).all(|pair| pair[0].0 == pair[1].0 && pair[0].1 != pair[1].1));
}

//! Echoes between two processes on loopback, each with one tokio thread.
//!
//!     cargo run --release --manifest-path tests/compare/rpc/Cargo.toml [ROUNDS [ROW]]
//!
//! In each round the contestants of a row take turns. It prints a line of JSON for each row, with
//! each run's microseconds for one echo: of time, and of both processes' processor time.

mod adapter;
mod contestants;

use anyhow::{Context, Result};
use bytes::Bytes;
use contestants::Contestant::{self, Call, Quinn, TarpcCalls, TarpcStream, TarpcTcp};
use contestants::{Client, serve};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;
use std::io::{Read, Write, stdin, stdout};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::task::JoinSet;

const TARPC: &[Contestant] = &[TarpcTcp, TarpcCalls, TarpcStream];

struct Row {
    name: &'static str,
    size: usize,
    tasks: usize,
    echoes_each: usize,
    contestants: &'static [Contestant],
}

const ROWS: [Row; 5] = [
    Row { name: "32 B, one task", size: 32, tasks: 1, echoes_each: 5000, contestants: TARPC },
    Row { name: "32 B, 64 tasks", size: 32, tasks: 64, echoes_each: 500, contestants: TARPC },
    Row { name: "64 KiB, 8 tasks", size: 64 << 10, tasks: 8, echoes_each: 300, contestants: TARPC },
    Row { name: "100 MB", size: 100_000_000, tasks: 1, echoes_each: 2, contestants: TARPC },
    Row { name: "32 B call", size: 32, tasks: 1, echoes_each: 5000, contestants: &[Quinn, Call] },
];

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if arguments == ["serve"] {
        return server();
    }
    let rounds = arguments.first().map_or(Ok(9), |rounds| rounds.parse())?;
    let wanted = |row: &&Row| arguments.get(1).is_none_or(|name| row.name.contains(name));
    for row in ROWS.iter().filter(wanted) {
        let round = |_| row.contestants.iter().map(|&it| measure(row, it)).collect();
        let rounds: Vec<Vec<[f64; 2]>> = (0..rounds).map(round).collect::<Result<_>>()?;
        let runs = |index: usize| Vec::from_iter(rounds.iter().map(|round| round[index]));
        let samples = row.contestants.iter().enumerate().map(|(index, it)| (it, runs(index)));
        println!("{}", serde_json::json!({ "name": row.name, "samples": Vec::from_iter(samples) }));
    }
    Ok(())
}

/// Serves until its standard input ends.
#[tokio::main(flavor = "current_thread")]
async fn server() -> Result<()> {
    bincode::serialize_into(stdout(), &serve(bincode::deserialize_from(stdin())?).await?)?;
    stdout().flush()?;
    tokio::task::spawn_blocking(|| stdin().read_to_end(&mut Vec::new())).await??;
    Ok(())
}

/// Microseconds of time, and of processor time, for one echo.
#[tokio::main(flavor = "current_thread")]
async fn measure(row: &Row, contestant: Contestant) -> Result<[f64; 2]> {
    let mut command = Command::new(std::env::current_exe()?);
    let mut server = command.arg("serve").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    bincode::serialize_into(server.stdin.as_mut().context("it is piped")?, &contestant)?;
    let contact = bincode::deserialize_from(server.stdout.as_mut().context("it is piped")?)?;
    let client = Arc::new(Client::connect(contestant, contact).await?);
    let data: Bytes = (0..row.size).map(|at| (at % 251) as u8).collect();
    let processes = [Pid::this(), Pid::from_raw(server.id().try_into()?)];
    let processor = || -> Result<Duration> {
        processes.iter().map(|&pid| Ok(Duration::from(clock_getcpuclockid(pid)?.now()?))).sum()
    };

    echo(&client, &data, row.tasks, row.echoes_each.div_ceil(10)).await?;
    let before = (Instant::now(), processor()?);
    echo(&client, &data, row.tasks, row.echoes_each).await?;
    let spent = [before.0.elapsed(), processor()? - before.1];
    server.wait()?;
    Ok(spent.map(|it| it.as_secs_f64() * 1e6 / (row.tasks * row.echoes_each) as f64))
}

async fn echo(client: &Arc<Client>, data: &Bytes, tasks: usize, each: usize) -> Result<()> {
    let task = |_| {
        let (client, data) = (client.clone(), data.clone());
        async move {
            for _ in 0..each {
                client.echo(&data).await?;
            }
            Ok(())
        }
    };
    (0..tasks).map(task).collect::<JoinSet<_>>().join_all().await.into_iter().collect()
}

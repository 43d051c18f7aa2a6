//! A job of local processes. The parent runs its own command line again in each child, and talks
//! to them in lines of JSON over their standard input and output.

use crate::exit::{BAD_USAGE, usage};
use crate::job::random;
use crate::options::{Common, KEY_VARIABLE};
use anyhow::{Context, Result, anyhow, ensure};
use rustix::process::{Signal, set_parent_process_death_signal};
use sctp_btl_driver::settings::Source;
use sctp_btl_poll::Config;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, SyncSender};
use std::{env, mem, thread};

#[derive(Serialize, Deserialize)]
enum FromChild<T> {
    Gather(String),
    Report(T),
}

/// A line from a rank, or `None` when it has ended.
type Line = (usize, Option<String>);

/// Kills those that still run when it is dropped.
struct Children(Vec<Child>);

impl Drop for Children {
    fn drop(&mut self) {
        // All are stopped first, so that none reports the end of another. Either call fails only
        // for a child that is already gone.
        for child in &mut self.0 {
            let _ = child.kill();
        }
        for child in &mut self.0 {
            let _ = child.wait();
        }
    }
}

/// Runs `procs` children to their end, handing each of their reports to `on_report` with the
/// rank. When one fails the others are killed.
pub(crate) fn run<T: DeserializeOwned>(
    common: &Common,
    procs: u32,
    mut on_report: impl FnMut(u32, T) -> Result<()>,
) -> Result<()> {
    let environment = environment(common)?;
    let (sender, lines) = mpsc::sync_channel(64);
    let mut children = Children(Vec::new());
    for rank in 0..procs as usize {
        let mut command = Command::new(env::current_exe()?);
        command.arg(format!("--child={rank}")).args(env::args_os().skip(1));
        command.envs(environment.iter().cloned());
        children.start(command, &sender).with_context(|| format!("cannot start rank {rank}"))?;
    }
    drop(sender);

    let mut gathered = vec![None; children.0.len()];
    let mut ended = 0;
    for (rank, line) in lines {
        match line.map(|line| serde_json::from_str(&line)).transpose()? {
            Some(FromChild::Report(report)) => on_report(rank as u32, report)?,
            Some(FromChild::Gather(line)) => gathered[rank] = Some(line),
            None => {
                children.reap(rank)?;
                ended += 1;
            }
        }
        let waiting = gathered.iter().flatten().count();
        ensure!(waiting == 0 || ended == 0, "a process ended while others waited for it");
        if waiting == gathered.len() {
            children.tell_all(&serde_json::to_string(&gathered)?);
            gathered.fill(None);
        }
    }
    Ok(())
}

/// A fresh job key, and every parameter that was set.
fn environment(common: &Common) -> Result<Vec<(String, String)>> {
    let key = format!("{:032x}", u128::from_ne_bytes(random()?));
    let set = common.settings.iter().filter(|(_, _, source)| **source != Source::Default);
    let set = set.map(|(name, value, _)| (format!("OMPI_MCA_{}{name}", Config::PREFIX), value));
    Ok(set.chain([(KEY_VARIABLE.to_owned(), key)]).collect())
}

impl Children {
    fn start(&mut self, mut command: Command, lines: &SyncSender<Line>) -> io::Result<()> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let output = BufReader::new(child.stdout.take().expect("it was piped"));
        let (rank, lines) = (self.0.len(), lines.clone());
        self.0.push(child);
        let forward = move || {
            let mut all = output.lines().map_while(Result::ok).map(Some).chain([None]);
            all.try_for_each(|line| lines.send((rank, line)))
        };
        thread::Builder::new().spawn(forward).map(drop)
    }

    fn tell_all(&mut self, line: &str) {
        for input in self.0.iter_mut().filter_map(|child| child.stdin.as_mut()) {
            // A child that cannot be written to has ended, which its output shows next.
            let _ = writeln!(input, "{line}");
        }
    }

    fn reap(&mut self, rank: usize) -> Result<()> {
        let status = self.0[rank].wait()?;
        let message = format!("rank {rank} failed ({status})");
        match status.code() {
            Some(0) => Ok(()),
            Some(code) if code == i32::from(BAD_USAGE) => Err(usage(message)),
            _ => Err(anyhow!(message)),
        }
    }
}

/// Makes this child end when its parent does. If that has happened already, its next word with
/// the parent fails.
pub(crate) fn follow_parent() -> Result<()> {
    Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
}

/// In a child that has failed: keeps its sockets open until it exits. A peer that saw them close
/// could fail first, and the parent would kill this child before it has named the cause.
pub(crate) fn hold_until_exit<T>(sockets: T) {
    mem::forget(sockets);
}

/// In a child: blocks until every child has given its line, and returns them all by rank.
pub(crate) fn all_gather(line: &str) -> Result<Vec<String>> {
    tell_parent(&FromChild::<()>::Gather(line.to_owned()))?;
    let answer = io::stdin().lines().next().context("the parent process has gone")??;
    Ok(serde_json::from_str(&answer)?)
}

/// In a child: hands a value to the parent's `on_report`.
pub(crate) fn report(value: &impl Serialize) -> Result<()> {
    tell_parent(&FromChild::Report(value))
}

fn tell_parent(message: &FromChild<impl Serialize>) -> Result<()> {
    let line = serde_json::to_string(message)?;
    writeln!(io::stdout(), "{line}").context("the parent process has gone")
}

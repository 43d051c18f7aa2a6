//! `sctp-btl pipe`, as a user starts it.

use crate::meter::Meter;
use crate::options::Options;
use anyhow::{Context, Result};
use sctp_btl_tests::{Host, Switched, program};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

/// Dropping it kills it.
pub(crate) struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub(crate) fn start(
    options: &Options,
    [near, far]: &[Host; 2],
    meter: &Meter,
) -> Result<Vec<Process>> {
    let own = (0..options.rates.len()).map(|link| format!("{}:0", Switched::address(1, link)));
    let mut listen = command(options, "--listen", &own.collect::<Vec<_>>().join(","));
    let mut listener = Process(far.enter(|| listen.stdout(Stdio::piped()).spawn())?);
    let mut log = log_of(&mut listener);
    let address = log.by_ref().find_map(|line| match line.split_once("listening on ") {
        Some((_, address)) => Some(address.to_owned()),
        None => {
            log::warn!("{line}");
            None
        }
    });
    let address = address.context("the listener did not start")?;
    let output = listener.0.stdout.take().expect("it was piped");
    meter.spawn(far, "output", move |recorder| recorder.drain(output))?;

    let (mut connect, input) = (command(options, "--connect", &address), File::open("/dev/zero")?);
    let mut dialler = Process(near.enter(|| connect.stdin(input).spawn())?);
    for (name, log) in [("receiver", log), ("sender", log_of(&mut dialler))] {
        meter.spawn(near, name, move |_| {
            log.for_each(|line| log::warn!("{line}"));
            Ok(())
        })?;
    }
    Ok(vec![dialler, listener])
}

fn command(options: &Options, role: &str, address: &str) -> Command {
    let mut command = Command::new(options.program.clone().unwrap_or_else(|| program("sctp-btl")));
    command.args(["pipe", role, address, "--driver", &options.driver]);
    for pair in options.mca.chunks(2) {
        command.arg("--mca").args(pair);
    }
    command.args((0..options.verbose).map(|_| "-v"));
    command.env("SCTP_BTL_KEY", "links").stderr(Stdio::piped());
    command
}

fn log_of(process: &mut Process) -> impl Iterator<Item = String> + use<> {
    BufReader::new(process.0.stderr.take().expect("it was piped")).lines().map_while(Result::ok)
}

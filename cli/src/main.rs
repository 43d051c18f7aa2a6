//! The `sctp-btl` command line.

#[macro_use]
mod options;

mod bench;
mod blocking;
mod events;
mod exchange;
mod exit;
mod info;
mod job;
mod labels;
mod local;
mod paths;
mod pipe;
mod probe;
mod progress;
mod sim;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use options::{Common, Flags};
use std::process::ExitCode;

/// Messages, puts and gets between the processes of a parallel job, over SCTP or TCP.
#[derive(Parser)]
#[command(version, after_help = "Exit status: 0 done, 1 failed, 2 bad usage or parameters.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Subcommand)]
enum Command {
    /// Send, put and get among several processes, and check every byte
    Exchange(exchange::Args),
    /// Show the round trip to each address of each peer, or why there is none
    Probe(probe::Args),
    /// Copy the dialler's standard input to the listener's standard output
    Pipe(pipe::Args),
    /// Measure latency, message rate or bandwidth between two processes
    Bench(bench::Args),
    /// Show whether the kernel has SCTP, the selected addresses and every parameter
    Info,
    /// Run seeded jobs on a simulated network, with faults, and check every guarantee
    Sim(sim::Args),
}

fn main() -> ExitCode {
    let Cli { command, flags } = parse();
    events::start_logging(&flags);
    exit::status(run(&flags, &command))
}

/// `--mca` is not a global option, since clap would drop its uses before the command's name when
/// there are some after it.
fn parse() -> Cli {
    let syntax = Cli::command();
    let mca = syntax.get_arguments().find(|option| option.get_id() == "mca").cloned();
    let matches = syntax.mut_subcommands(|command| command.args(&mca)).get_matches();
    let mut cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let later = matches.subcommand().and_then(|(_, command)| command.get_many("mca"));
    cli.flags.mca.extend(later.into_iter().flatten().cloned());
    cli
}

fn run(flags: &Flags, command: &Command) -> anyhow::Result<()> {
    if flags.child.is_some() {
        local::follow_parent()?;
    }
    let common = &Common::load(flags)?;
    if matches!(command, Command::Sim(_)) && flags.sets_parameters() {
        log::warn!("sim does not use --mca or --params: each seed picks its own parameters");
    }
    match command {
        Command::Exchange(args) => exchange::run(common, args),
        Command::Probe(args) => probe::run(common, args),
        Command::Pipe(args) => pipe::run(common, args),
        Command::Bench(args) => bench::run(common, args),
        Command::Info => info::run(common),
        Command::Sim(args) => sim::run(common, args),
    }
}

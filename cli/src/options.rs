//! The options that every command takes.

use crate::blocking::Blocking;
use crate::exit::usage;
use anyhow::{Context, Result};
use clap::{ArgAction, ValueEnum};
use sctp_btl_driver::settings::Settings;
use sctp_btl_poll::{Auth, Config, Wire};
use serde::Serialize;
use std::fmt;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

pub(crate) const KEY_VARIABLE: &str = "SCTP_BTL_KEY";
const MAX_KEY: usize = 64 << 10;

/// Calls a function that is generic over `Readiness` with the one that `--driver` chose.
macro_rules! with_driver {
    ($common:expr, $($function:ident)::+($($argument:expr),* $(,)?)) => {
        match $common.driver {
            $crate::options::DriverChoice::Poll => {
                $($function)::+::<sctp_btl_poll::Poll>($($argument),*)
            }
            $crate::options::DriverChoice::Epoll => {
                $($function)::+::<sctp_btl_epoll::Epoll>($($argument),*)
            }
        }
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum DriverChoice {
    Poll,
    Epoll,
}

impl fmt::Display for DriverChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == DriverChoice::Poll { "poll" } else { "epoll" })
    }
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Options of every command")]
pub(crate) struct Flags {
    /// How to wait for sockets
    #[arg(long, global = true, default_value = "epoll")]
    driver: DriverChoice,
    /// Set a parameter; `info` lists them
    #[arg(long, num_args = 2, value_names = ["NAME", "VALUE"], allow_negative_numbers = true)]
    pub(crate) mca: Vec<String>,
    /// Read parameters from a file of `name = value` lines
    #[arg(long, global = true, value_name = "FILE")]
    params: Option<PathBuf>,
    /// Read the job key from a file instead of SCTP_BTL_KEY
    #[arg(long, global = true, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// Go without a job key: anyone who can reach the port can join
    #[arg(long, global = true)]
    no_key: bool,
    /// Write results as JSON, one object per line
    #[arg(long, global = true)]
    json: bool,
    /// Log connections and paths to standard error; repeat for more
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub(crate) verbose: u8,
    /// This process's rank, if another `sctp-btl` started it.
    #[arg(long, global = true, hide = true)]
    pub(crate) child: Option<u32>,
}

impl Flags {
    pub(crate) fn sets_parameters(&self) -> bool {
        !self.mca.is_empty() || self.params.is_some()
    }
}

/// The flags, with their files read: once, since a file may be a pipe.
pub(crate) struct Common {
    pub(crate) driver: DriverChoice,
    pub(crate) json: bool,
    pub(crate) child: Option<u32>,
    pub(crate) settings: Settings,
    /// `None` leaves it to the environment.
    auth: Option<Auth>,
}

impl Common {
    pub(crate) fn load(flags: &Flags) -> Result<Common> {
        // A child has the files' contents in its environment.
        let [params, key_file] = [&flags.params, &flags.key_file]
            .map(|file| file.as_deref().filter(|_| flags.child.is_none()));
        let pairs = flags.mca.chunks_exact(2).map(|pair| (&pair[0], &pair[1]));
        let settings = Settings::load(pairs, params)?;
        let auth = match (key_file, flags.no_key) {
            // clap would miss this if the command's name came between them.
            (Some(_), true) => return Err(usage("--key-file cannot be used with --no-key")),
            (Some(path), false) => {
                let place = format!("the key file {}", path.display());
                let text = read_key(path).map_err(|error| usage(format!("{place}: {error}")))?;
                Some(key(&text, &place)?)
            }
            (None, no_key) => no_key.then(Auth::none),
        };
        Ok(Common { driver: flags.driver, json: flags.json, child: flags.child, settings, auth })
    }

    pub(crate) fn config(&self) -> &Config {
        self.settings.config()
    }

    pub(crate) fn auth(&self) -> Result<Auth> {
        match (&self.auth, std::env::var_os(KEY_VARIABLE)) {
            (Some(auth), _) => Ok(auth.clone()),
            (None, Some(text)) => key(text.as_encoded_bytes(), KEY_VARIABLE),
            (None, None) if self.config().wire() == Wire::Classic => Ok(Auth::none()),
            (None, None) => Err(usage(format!(
                "no job key: give every process the same text in {KEY_VARIABLE} or in \
                 --key-file FILE, or go without by --no-key"
            ))),
        }
    }

    /// Writes one result to standard output.
    pub(crate) fn print(&self, result: &(impl Serialize + fmt::Display)) -> Result<()> {
        self.write(io::stdout(), result)
    }

    pub(crate) fn write(
        &self,
        to: impl AsFd,
        result: &(impl Serialize + fmt::Display),
    ) -> Result<()> {
        let line = if self.json { serde_json::to_string(result)? } else { result.to_string() };
        Blocking(to).write_all((line + "\n").as_bytes()).context("cannot write the result")
    }
}

/// White space around a key is dropped, so that a file and a variable agree.
fn key(text: &[u8], place: &str) -> Result<Auth> {
    match text.trim_ascii() {
        [] => Err(usage(format!("{place} is empty; to go without a key use --no-key"))),
        key => Ok(Auth::key(key)),
    }
}

fn read_key(path: &Path) -> io::Result<Vec<u8>> {
    let mut key = Vec::new();
    File::open(path)?.take(MAX_KEY as u64 + 1).read_to_end(&mut key)?;
    if key.len() > MAX_KEY {
        return Err(io::Error::other("larger than the limit of 64 KiB"));
    }
    Ok(key)
}

/// The value parser for sizes and counts.
pub(crate) fn size(text: &str) -> Result<u64, &'static str> {
    sctp_btl_poll::parse_size(text).ok_or("expected a whole number, such as 4096, 64k or 1m")
}

/// The largest message that `config` allows, once it is clear that no `--size` is above it.
pub(crate) fn message_limit(config: &Config, sizes: &[u64]) -> Result<u64> {
    let (limit, parameter) = match config.wire() {
        Wire::Classic => (config.max_send_size() as u64, "max_send_size"),
        _ => (config.max_message_size(), "max_message_size"),
    };
    match sizes.iter().find(|size| **size > limit) {
        Some(size) => {
            Err(usage(format!("--size {size} is over btl_sctp_{parameter}, which is {limit}")))
        }
        None => Ok(limit),
    }
}

//! The options that every command takes.

use crate::exit::usage;
use anyhow::{Context, Result};
use clap::{ArgAction, ValueEnum};
use sctp_btl_driver::settings::{Settings, SettingsError};
use sctp_btl_poll::{Auth, Config, Wire};
use serde::Serialize;
use std::cell::OnceCell;
use std::fmt;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStringExt;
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
pub(crate) struct Common {
    /// How to wait for sockets
    #[arg(long, global = true, default_value = "epoll")]
    pub(crate) driver: DriverChoice,
    /// Set a parameter; `info` lists them
    #[arg(long, num_args = 2, value_names = ["NAME", "VALUE"], allow_negative_numbers = true)]
    pub(crate) mca: Vec<String>,
    /// Read parameters from a file of `name = value` lines
    #[arg(long, global = true, value_name = "FILE")]
    params: Option<PathBuf>,
    /// Read the job key from a file instead of SCTP_BTL_KEY
    #[arg(long, global = true, value_name = "FILE", conflicts_with = "no_key")]
    pub(crate) key_file: Option<PathBuf>,
    /// Go without a job key: anyone who can reach the port can join
    #[arg(long, global = true)]
    no_key: bool,
    /// Write results as JSON, one object per line
    #[arg(long, global = true)]
    pub(crate) json: bool,
    /// Log connections and paths to standard error; repeat for more
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub(crate) verbose: u8,
    /// This process's rank, if another `sctp-btl` started it.
    #[arg(long, global = true, hide = true)]
    pub(crate) child: Option<u32>,
    /// Read once, since the file may be a pipe.
    #[arg(skip)]
    settings: OnceCell<Result<Settings, SettingsError>>,
}

impl Common {
    pub(crate) fn settings(&self) -> Result<&Settings> {
        let flags = self.mca.chunks_exact(2).map(|pair| (&pair[0], &pair[1]));
        // A child has the file's values in its environment.
        let file = self.params.as_deref().filter(|_| self.child.is_none());
        let loaded = self.settings.get_or_init(|| Settings::load(flags, file));
        loaded.as_ref().map_err(|error| error.clone().into())
    }

    pub(crate) fn config(&self) -> Result<Config> {
        Ok(self.settings()?.config().clone())
    }

    pub(crate) fn auth(&self) -> Result<Auth> {
        if self.no_key {
            return Ok(Auth::none());
        }
        match self.key()? {
            Some(key) => Ok(Auth::key(key)),
            None if self.config()?.wire() == Wire::Classic => Ok(Auth::none()),
            None => Err(usage(format!(
                "no job key: give every process the same text in {KEY_VARIABLE} or in \
                 --key-file FILE, or go without by --no-key"
            ))),
        }
    }

    /// White space around a key is dropped, so that a file and a variable agree.
    pub(crate) fn key(&self) -> Result<Option<Vec<u8>>> {
        let file = self.key_file.as_ref().filter(|_| self.child.is_none());
        let (key, place) = match (file, std::env::var_os(KEY_VARIABLE)) {
            (Some(path), _) => {
                let place = format!("the key file {}", path.display());
                (read_key(path).map_err(|error| usage(format!("{place}: {error}")))?, place)
            }
            (None, Some(text)) => (text.into_vec(), KEY_VARIABLE.to_owned()),
            (None, None) => return Ok(None),
        };
        match key.trim_ascii() {
            [] => Err(usage(format!("{place} is empty; to go without a key use --no-key"))),
            key => Ok(Some(key.to_vec())),
        }
    }

    /// Writes one result to standard output.
    pub(crate) fn print(&self, result: &(impl Serialize + fmt::Display)) -> Result<()> {
        self.write(io::stdout(), result)
    }

    pub(crate) fn write(
        &self,
        mut to: impl Write,
        result: &(impl Serialize + fmt::Display),
    ) -> Result<()> {
        let line = if self.json { serde_json::to_string(result)? } else { result.to_string() };
        to.write_all((line + "\n").as_bytes()).context("cannot write the result")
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

//! The command line as a process of a host.

use crate::{Host, Setup, eventually, program};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use std::fs;
use std::io::{Seek, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use tempfile::{NamedTempFile, tempfile};

/// A command that is yet to start.
#[derive(Debug)]
pub struct Launch {
    words: Vec<String>,
    key: String,
    input: Stdio,
}

impl Launch {
    /// `sctp-btl` with these words, `--json`, and the setup's driver, parameters and key.
    pub fn new(setup: &Setup, words: &str) -> Launch {
        let mut all = vec![program("sctp-btl").to_str().unwrap().to_owned(), "--json".into()];
        all.extend(setup.arguments());
        all.extend(words.split_whitespace().map(String::from));
        Launch { words: all, key: setup.key.clone(), input: Stdio::null() }
    }

    /// Has another command start it.
    #[must_use]
    pub fn through(mut self, wrapper: &[&str]) -> Launch {
        self.words.splice(..0, wrapper.iter().map(ToString::to_string));
        self
    }

    /// Gives it a host name, and this file as `/etc/hosts`.
    #[must_use]
    pub fn named(self, name: &str, hosts: &NamedTempFile) -> Launch {
        let script = r#"echo "$0" >/proc/sys/kernel/hostname && mount --bind "$1" /etc/hosts &&
            shift && exec "$@""#;
        let hosts = hosts.path().to_str().unwrap();
        self.through(&["unshare", "--mount", "--uts", "sh", "-c", script, name, hosts])
    }

    /// Gives it these bytes as standard input.
    #[must_use]
    pub fn fed(self, bytes: &[u8]) -> Launch {
        let mut file = tempfile().unwrap();
        file.write_all(bytes).and_then(|()| file.rewind()).unwrap();
        Launch { input: file.into(), ..self }
    }

    /// Leaves its standard input to [`Running::input`].
    #[must_use]
    pub fn piped(self) -> Launch {
        Launch { input: Stdio::piped(), ..self }
    }

    /// Starts it.
    pub fn on(self, host: &Host) -> Running {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).env("SCTP_BTL_KEY", self.key).stdin(self.input);
        command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        Running { process: host.enter(|| command.spawn()).unwrap(), stdout, stderr }
    }
}

/// A command whose output goes to files. Dropping it kills it.
#[derive(Debug)]
pub struct Running {
    process: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    /// Its standard input, if that is [piped](Launch::piped).
    pub fn input(&mut self) -> ChildStdin {
        self.process.stdin.take().expect("it was piped")
    }

    /// Its standard output so far.
    pub fn output(&self) -> Vec<u8> {
        fs::read(&self.stdout).unwrap()
    }

    /// Its standard error so far.
    pub fn log(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    /// The last line of its standard output or, as for `pipe`, its standard error.
    pub fn result(&self) -> Value {
        let last = |text: &str| serde_json::from_str(text.lines().last()?).ok();
        last(&self.log()).or_else(|| last(str::from_utf8(&self.output()).ok()?)).expect("a result")
    }

    /// Waits until its standard error has `text`.
    #[track_caller]
    pub fn until_it_says(&self, text: &str) {
        eventually(&format!("it says {text:?}"), || self.log().contains(text).then_some(()));
    }

    /// Sends it a signal.
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.process.id() as i32), signal).unwrap();
    }

    /// Waits for its exit status.
    #[track_caller]
    pub fn status(&mut self) -> Option<i32> {
        eventually("the command ends", || self.process.try_wait().unwrap()).code()
    }

    /// Waits for it, and asserts its exit status.
    #[track_caller]
    pub fn exits(mut self, status: i32) -> Running {
        assert_eq!(self.status(), Some(status));
        self
    }

    /// Asserts that its standard error has `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Running {
        assert!(self.log().contains(text), "it does not say {text:?}");
        self
    }

    /// Asserts that this `pipe --listen` and its dialler succeed, and that `data` came out.
    #[track_caller]
    pub fn copies(self, dialler: Running, data: &[u8]) -> Running {
        let dialler = dialler.exits(0);
        assert!(self.exits(0).output() == data, "the output differs from the input");
        dialler
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("process {} said: {:.3000}", self.process.id(), self.log());
        }
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// A file that lasts as long as the value.
pub fn scratch(content: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    file
}

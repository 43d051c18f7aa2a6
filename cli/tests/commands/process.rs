//! Starting the program, and looking at how it ended.

use serde_json::Value;
use std::fs::File;
use std::io::{Read, Seek};
use std::net::{Ipv4Addr, SocketAddr};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

/// Only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(240);

/// The program with a key, on TCP unless the words say otherwise.
pub(crate) fn program(words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sctp-btl"));
    command.args(words.split_whitespace()).env_clear().env("SCTP_BTL_KEY", "the tests' key");
    command.env("OMPI_MCA_btl_sctp_carrier", "tcp").env("OMPI_MCA_btl_sctp_if_include", "lo");
    command
}

/// An address that no other test uses: loopback's part comes from our process id, and the port is
/// below those that the kernel hands out.
pub(crate) fn fresh_address() -> SocketAddr {
    static NEXT: AtomicU16 = AtomicU16::new(21000);
    let ip = Ipv4Addr::from_bits(127 << 24 | 1 << 22 | std::process::id());
    (ip, NEXT.fetch_add(1, Ordering::Relaxed)).into()
}

pub(crate) fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Killed when dropped.
pub(crate) struct Process {
    pub(crate) child: Child,
    stdout: tempfile::NamedTempFile,
    stderr: tempfile::NamedTempFile,
}

impl Process {
    pub(crate) fn start(words: &str) -> Process {
        Process::with(program(words), Stdio::null(), None)
    }

    pub(crate) fn fed(words: &str, input: &[u8]) -> Process {
        let mut file = tempfile::tempfile().unwrap();
        std::io::Write::write_all(&mut file, input).unwrap();
        file.rewind().unwrap();
        Process::with(program(words), file.into(), None)
    }

    pub(crate) fn with(mut command: Command, input: Stdio, output: Option<Stdio>) -> Process {
        let [stdout, stderr] = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        let output = output.unwrap_or_else(|| stdout.reopen().unwrap().into());
        command.stdin(input).stdout(output).stderr(stderr.reopen().unwrap());
        Process { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub(crate) fn stdout(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        File::open(&self.stdout).unwrap().read_to_end(&mut bytes).unwrap();
        bytes
    }

    pub(crate) fn stderr(&self) -> String {
        std::fs::read_to_string(&self.stderr).unwrap()
    }

    pub(crate) fn wait_to_say(&self, text: &str) {
        wait_for(text, || self.stderr().contains(text).then_some(()));
    }

    #[track_caller]
    pub(crate) fn exits(mut self, status: i32) -> Process {
        let ended = wait_for("a process to end", || self.child.try_wait().unwrap());
        let output = String::from_utf8_lossy(&self.stdout()).chars().take(2000).collect::<String>();
        assert_eq!(ended.code(), Some(status), "{}{output}", self.stderr());
        self
    }

    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Process {
        assert!(self.stderr().contains(text), "no {text:?} in: {}", self.stderr());
        self
    }

    /// The objects on standard output, which must hold nothing else.
    pub(crate) fn results(&self) -> Vec<Value> {
        let text = String::from_utf8(self.stdout()).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The object that `pipe` ends standard error with.
    pub(crate) fn totals(&self) -> Value {
        serde_json::from_str(self.stderr().lines().last().unwrap()).unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A file that lasts as long as the value, which displays as its path.
pub(crate) struct Scratch(tempfile::NamedTempFile);

impl Scratch {
    pub(crate) fn new(content: impl AsRef<[u8]>) -> Scratch {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, content).unwrap();
        Scratch(file)
    }

    pub(crate) fn peers(addresses: &[SocketAddr]) -> Scratch {
        let lines = addresses.iter().enumerate().map(|(rank, at)| format!("{rank} {at}\n"));
        Scratch::new(lines.collect::<String>())
    }
}

impl std::fmt::Display for Scratch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.path().display().fmt(f)
    }
}

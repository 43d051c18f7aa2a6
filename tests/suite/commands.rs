//! The command line between two hosts.

use crate::faults::abort_rule;
use sctp_btl_tests::{Host, Network, Setup, Style, eventually, pattern, program};
use serde_json::Value;
use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use tempfile::{NamedTempFile, tempfile};

/// A running command, whose output goes to files.
struct Running {
    process: Child,
    output: [File; 2],
}

impl Running {
    fn start(host: &Host, setup: &Setup, arguments: &[&str], input: Stdio) -> Running {
        let output = [tempfile().unwrap(), tempfile().unwrap()];
        let mut command = Command::new(program("sctp-btl"));
        command
            .args(arguments)
            .arg("--json")
            .args(setup.arguments())
            .env("SCTP_BTL_KEY", &setup.key);
        command
            .stdin(input)
            .stdout(output[0].try_clone().unwrap())
            .stderr(output[1].try_clone().unwrap());
        Running { process: host.enter(|| command.spawn()).unwrap(), output }
    }

    /// Standard output and standard error, once it has succeeded.
    fn succeed(mut self) -> [Vec<u8>; 2] {
        let status = eventually("the command ends", || self.process.try_wait().unwrap());
        let output = self.output.each_ref().map(|mut file| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
            bytes
        });
        assert!(status.success(), "{status}: {}", String::from_utf8_lossy(&output[1]));
        output
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn last_json_line(output: &[u8]) -> Value {
    serde_json::from_str(str::from_utf8(output).unwrap().lines().last().unwrap()).unwrap()
}

/// A host's two addresses, as the command line takes them.
fn addresses(network: &Network, host: usize, port: u16) -> String {
    [0, 1].map(|link| SocketAddr::new(network.address(host, link), port).to_string()).join(",")
}

each_driver!(exchange_passes_between_two_hosts);
fn exchange_passes_between_two_hosts(setup: &Setup) {
    let (network, peers) = (Network::new(setup), NamedTempFile::new().unwrap());
    let line =
        |rank: u16| format!("{rank} {}\n", addresses(&network, rank as usize % 2, 7000 + rank));
    fs::write(&peers, [0, 1, 2].map(line).concat()).unwrap();
    let ranks = [0, 1, 2].map(|rank: usize| {
        let (file, own) = (peers.path().to_str().unwrap(), rank.to_string());
        let arguments = ["exchange", "--messages", "20", "--peers", file, "--rank", &own];
        Running::start(&network.hosts[rank % 2], setup, &arguments, Stdio::null())
    });
    for rank in ranks {
        let result = last_json_line(&rank.succeed()[0]);
        assert_eq!(result["carrier"], if setup.style == Style::Tcp { "tcp" } else { "sctp" });
        assert_eq!(result["errors"], 0);
        assert!(result["bytes"].as_u64().unwrap() > 0);
    }
}

each_carrier!(pipe_delivers_its_input_through_aborts);
fn pipe_delivers_its_input_through_aborts(setup: &Setup) {
    let (network, data) = (Network::new(setup), pattern::bytes(0, 4 << 20));
    let mut input = tempfile().unwrap();
    input.write_all(&data).and_then(|()| input.rewind()).unwrap();
    network.filter(&abort_rule(setup, 23));
    let address = addresses(&network, 1, 7000);
    let listener =
        Running::start(&network.hosts[1], setup, &["pipe", "--listen", &address], Stdio::null());
    let dialler =
        Running::start(&network.hosts[0], setup, &["pipe", "--connect", &address], input.into());
    let result = last_json_line(&dialler.succeed()[1]);
    assert!(listener.succeed()[0] == data, "the output differs from the input");
    assert!(result["reconnects"].as_u64().unwrap() > 0, "{result}");
}

//! `rig measure` times failover, striping and isolation. `rig node` is what tests start.

use sctp_btl_tests::{measure, node};
use std::process::ExitCode;

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["node", setup] => node::run(&serde_json::from_str(setup).expect("a setup in JSON")),
        ["measure"] => measure::run(&["rails", "failover", "frozen"]),
        ["measure", what @ ("rails" | "failover" | "frozen")] => measure::run(&[what]),
        _ => {
            eprintln!("usage: rig measure [rails|failover|frozen]");
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}

//! No peers file upsets the parser, and what it accepts reads back. No name is resolved.
#![no_main]

use arbitrary::Arbitrary;
use sctp_btl_driver::settings::PeersFile;
use std::net::SocketAddr;

#[derive(Arbitrary, Debug)]
enum File<'a> {
    Bytes(&'a [u8]),
    /// Nearly good lines, which get further than random text.
    Lines(Vec<(u8, Option<SocketAddr>, &'a str)>),
}

libfuzzer_sys::fuzz_target!(|file: File<'_>| {
    let line = |(rank, address, rest): &(u8, Option<SocketAddr>, &str)| {
        format!("{} {}{rest}\n", rank % 4, address.map(|it| it.to_string()).unwrap_or_default())
    };
    let parsed = match file {
        File::Bytes(bytes) => PeersFile::parse(bytes),
        File::Lines(lines) => {
            PeersFile::parse(lines.iter().map(line).collect::<String>().as_bytes())
        }
    };
    match parsed {
        Err(error) => assert!(!error.to_string().is_empty()),
        Ok(peers) => {
            let lines = peers.addresses().enumerate().map(|(rank, it)| format!("{rank} {it}\n"));
            let again = PeersFile::parse(lines.collect::<String>().as_bytes()).unwrap();
            assert!(again.addresses().eq(peers.addresses()));
        }
    }
});

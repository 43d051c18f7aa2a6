//! The peers file: a line `RANK ADDR` for each process of a job.

use super::text::{Text, excerpt, unquote};
use super::{Address, SettingsError, Source};
use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::path::Path;

/// Each rank costs every other process memory, whether or not the two ever talk.
const MAX_RANKS: usize = 65_536;

/// The addresses of ranks 0 to N-1, each listed once. There are at most 65,536.
///
/// ```
/// use sctp_btl_driver::settings::PeersFile;
///
/// let peers = PeersFile::parse(b"1 [::1]:7001\n0 127.0.0.1:7000, [::1]:7000\n")?;
/// assert_eq!(peers.resolve()?[0].len(), 2);
/// # Ok::<(), sctp_btl_driver::settings::SettingsError>(())
/// ```
#[derive(Clone, Debug)]
pub struct PeersFile {
    ranks: Vec<(Source, Address)>,
}

impl PeersFile {
    /// Reads a file.
    ///
    /// # Errors
    /// It cannot be read, a line is malformed, a rank is missing or there twice, two ranks have
    /// the same addresses, or there are too many.
    pub fn read(path: &Path) -> Result<PeersFile, SettingsError> {
        PeersFile::from_text(&Text::read(path)?)
    }

    /// Reads the bytes of a file.
    ///
    /// # Errors
    /// As for [`read`](Self::read).
    pub fn parse(bytes: &[u8]) -> Result<PeersFile, SettingsError> {
        PeersFile::from_text(&Text::unnamed(bytes)?)
    }

    /// Each rank's address as it was written, by rank.
    pub fn addresses(&self) -> impl ExactSizeIterator<Item = &Address> {
        self.ranks.iter().map(|(_, address)| address)
    }

    /// Each rank's socket addresses, by rank. It may block on the name service.
    ///
    /// # Errors
    /// A host name does not resolve.
    pub fn resolve(&self) -> Result<Vec<Vec<SocketAddr>>, SettingsError> {
        let resolve = |(place, address): &(Source, Address)| {
            address.resolve().map_err(|error| SettingsError::at(place, error))
        };
        self.ranks.iter().map(resolve).collect()
    }

    fn from_text(text: &Text) -> Result<PeersFile, SettingsError> {
        let mut ranks = BTreeMap::<u32, (Source, Address)>::new();
        for line in text.lines() {
            let (place, line) = line?;
            if ranks.len() == MAX_RANKS {
                let cause = format!("more than the limit of {MAX_RANKS} ranks");
                return Err(SettingsError::at(&place, cause));
            }
            let (rank, address) = entry(line).map_err(|cause| SettingsError::at(&place, cause))?;
            if let Some((first, _)) = ranks.insert(rank, (place.clone(), address)) {
                let cause = format!("rank {rank} is listed twice");
                return Err(SettingsError::between([&first, &place], cause));
            }
        }
        if ranks.is_empty() {
            return Err(SettingsError::at(
                &text.whole(),
                "no ranks: expected lines of `RANK ADDR`",
            ));
        }
        let mut owners = HashMap::new();
        for ((&rank, (place, address)), expected) in ranks.iter().zip(0..) {
            if rank != expected {
                let cause = format!("rank {rank} is listed, but rank {expected} is missing");
                return Err(SettingsError::at(place, cause));
            }
            if let Some((other, first)) = owners.insert(address, (rank, place)) {
                let cause = format!("ranks {other} and {rank} have the same address, {address}");
                return Err(SettingsError::between([first, place], cause));
            }
        }
        Ok(PeersFile { ranks: ranks.into_values().collect() })
    }
}

fn entry(line: &str) -> Result<(u32, Address), String> {
    let fields = line.split_once(char::is_whitespace);
    let (rank, address) = fields
        .and_then(|(rank, address)| Some((unquote(rank).parse().ok()?, address)))
        .ok_or_else(|| {
            format!("expected `RANK ADDR`, such as `0 node1:7000`, found {}", excerpt(line))
        })?;
    let address = address.parse::<Address>().map_err(|error| error.to_string())?;
    if address.has_port_zero() {
        return Err(format!("rank {rank} has port 0, which its peers cannot dial"));
    }
    Ok((rank, address))
}

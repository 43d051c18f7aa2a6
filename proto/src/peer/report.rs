//! A peer's status, for the application.

use crate::connection::path::Path;
use crate::driving::PathState;
use crate::one_or_more::OneOrMore;
use crate::peer::rail::Rail;
use crate::peer::scope::Profile;
use crate::session::context::Party;
use crate::status::PeerStatus;
use alloc::vec::Vec;

use crate::status;

pub(crate) fn peer_status(party: &Party, profile: &Profile, rails: &OneOrMore<Rail>) -> PeerStatus {
    let ready = |number: usize| rails[number].paths().iter().filter(|path| path.is_ready());
    let mut paths: Vec<_> =
        profile.addresses.iter().map(|&(address, state)| status::Path { address, state }).collect();
    let connections: Vec<_> = (0..rails.len()).flat_map(ready).map(Path::status).collect();
    for address in connections
        .iter()
        .filter_map(|path| path.remote)
        .map(|remote| profile.contact.listed(remote))
    {
        if paths.iter().all(|path| path.address != address) {
            paths.push(status::Path { address, state: PathState::Up });
        }
    }
    PeerStatus {
        name: party.name,
        state: rails[0].life().state(),
        carrier: ready(0).next().map(|path| path.conn.carrier),
        paths,
        last_error: profile.last_error,
        queued: rails[0].session.lanes.queued,
        counters: party.counters,
        incarnation: rails[0].session.id,
        connections,
        sealed: rails[0].session.is_sealed,
    }
}

//! The processes that we know, and how to reach them.

mod contact;
mod matching;
mod tables;

pub(crate) use contact::{Contact, Local};
pub use tables::{AssocTable, ProcTable};

use crate::endpoint::Endpoint;
use crate::io::PathState;
use crate::lane::packing::Packer;
use crate::reassembly::Framing;
use crate::session::Party;
use crate::wire::{MAX_ADDRESSES, classic};
use crate::{Card, Config, Event, Fault, Path, PeerId, Wire};
use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::net::SocketAddr;
use smallvec::{SmallVec, smallvec};

#[derive(Debug)]
pub(crate) struct Peer {
    pub(crate) party: Party,
    pub(crate) contact: Contact,
    pub(crate) framing: Framing,
    /// By rail. The first carries the messages, and its session is the peer's.
    pub(crate) endpoints: SmallVec<[Endpoint; 1]>,
    /// Messages that wait for the application to unpause the peer.
    pub(crate) parked: Option<Box<(Packer, VecDeque<Event>)>>,
    /// The paths of which the carrier has said something.
    pub(crate) paths: Vec<Path>,
    pub(crate) last_error: Option<Fault>,
    /// The peer's own `max_message_size`, once it has told us.
    pub(crate) largest_message: u64,
    /// The application never added it, so it is forgotten when its session ends.
    pub(crate) guest: bool,
    /// It has said goodbye in this session.
    pub(crate) leaving: bool,
    /// Our close has nothing more to do with it.
    pub(crate) finished: bool,
    pub(crate) fallback_reported: bool,
    /// It is in the transport's list of peers that wait for a pooled buffer.
    pub(crate) awaits_pool: bool,
}

fn framing_for(card: &Card, local: Local<'_>) -> Framing {
    match local.config.wire() {
        Wire::Classic => {
            Framing::Classic(classic::header_order(local.card.byte_order, card.byte_order))
        }
        Wire::Native => Framing::Native,
    }
}

impl Peer {
    pub(crate) fn new(id: PeerId, card: &Card, local: Local<'_>) -> Peer {
        let framing = framing_for(card, local);
        Peer {
            party: Party::new(id, card.name),
            contact: Contact::new(card.clone(), local),
            framing,
            endpoints: smallvec![Endpoint::new(local.config, framing)],
            parked: None,
            paths: Vec::new(),
            last_error: None,
            largest_message: u64::MAX,
            guest: false,
            leaving: false,
            finished: false,
            fallback_reported: false,
            awaits_pool: false,
        }
    }

    pub(crate) fn update(&mut self, card: &Card, local: Local<'_>) {
        if self.contact.given != *card {
            self.contact = Contact::new(card.clone(), local);
            self.framing = framing_for(card, local);
            self.endpoints.iter_mut().for_each(|endpoint| endpoint.session.reframe(self.framing));
        }
    }

    pub(crate) fn open_rail(&mut self, rail: u8, config: &Config) -> &mut Endpoint {
        while self.endpoints.len() <= rail.into() {
            self.endpoints.push(Endpoint::new(config, self.framing));
        }
        &mut self.endpoints[usize::from(rail)]
    }

    /// Whether any operation of ours has not ended.
    #[inline]
    pub(crate) fn is_busy(&self) -> bool {
        self.endpoints[0].session.queued > 0 || self.party.operations > 0
    }

    /// Returns whether that is news. A path of which nothing was said is up.
    pub(crate) fn set_path(&mut self, address: SocketAddr, state: PathState) -> bool {
        if let Some(path) = self.paths.iter_mut().find(|path| path.address == address) {
            return core::mem::replace(&mut path.state, state) != state;
        }
        if self.paths.len() == MAX_ADDRESSES {
            self.paths.remove(0);
        }
        self.paths.reserve_exact(1);
        self.paths.push(Path { address, state });
        state != PathState::Up
    }
}

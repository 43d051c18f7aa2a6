//! What a peer's rails, dialler and paths work with.

use crate::driving::{Action, PathState};
use crate::error::Fault;
use crate::event::{Event, PeerChange};
use crate::ids::ConnId;
use crate::out::requests::Out;
use crate::out::timers::Timer;
use crate::peer::contact::Contact;
use crate::peer::life::Parting;
use crate::session::context::Party;
use crate::shared::Shared;
use crate::time::Time;
use crate::wire::card_error::MAX_ADDRESSES;
use alloc::vec::Vec;
use core::net::SocketAddr;
use core::time::Duration;

/// What is known of a peer, whatever its connections.
#[derive(Debug)]
pub(crate) struct Profile {
    pub(crate) contact: Contact,
    /// Its addresses of which a carrier has said something.
    pub(crate) addresses: Vec<(SocketAddr, PathState)>,
    pub(crate) last_error: Option<Fault>,
    /// Its own `max_message_size`, once it has told us.
    pub(crate) largest_message: u64,
    pub(crate) timeout: Duration,
    pub(crate) parting: Parting,
    pub(crate) alarm: Option<Time>,
    /// The application never added it, so it is forgotten when its session ends.
    pub(crate) is_guest: bool,
    pub(crate) fallback_reported: bool,
    pub(crate) clear_reported: bool,
    /// It is in `Out::needy`.
    pub(crate) is_needy: bool,
    /// It is in `Shared::pool_waiters`.
    pub(crate) awaits_pool: bool,
    /// It is in `Shared::unread`.
    pub(crate) awaits_reading: bool,
    /// A socket of its own is not being read.
    pub(crate) is_stopped: bool,
}

impl Profile {
    pub(crate) fn new(contact: Contact, timeout: Duration, is_guest: bool) -> Profile {
        Profile {
            contact,
            addresses: Vec::new(),
            last_error: None,
            largest_message: u64::MAX,
            timeout,
            parting: Parting::Staying,
            alarm: None,
            is_guest,
            fallback_reported: false,
            clear_reported: false,
            is_needy: false,
            awaits_pool: false,
            awaits_reading: false,
            is_stopped: false,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Scope<'a> {
    pub(crate) party: &'a mut Party,
    pub(crate) profile: &'a mut Profile,
    pub(crate) shared: &'a mut Shared,
    pub(crate) out: &'a mut Out,
}

impl Scope<'_> {
    pub(crate) fn we_are_lower(&self) -> bool {
        self.shared.card.name < self.party.name
    }

    pub(crate) fn announce(&mut self, change: PeerChange) {
        self.shared.emit(Event::Peer { peer: self.party.id, name: self.party.name, change });
    }

    /// Tells the application, if it is news. An address of which nothing was said is up.
    pub(crate) fn set_address(&mut self, address: SocketAddr, state: PathState) {
        // Traffic cannot avoid a peer's only address, so one missed answer there is no news.
        if state == PathState::Suspect && self.profile.contact.latest().addresses.len() == 1 {
            return;
        }
        let address = self.profile.contact.listed(address);
        let known = &mut self.profile.addresses;
        let before = match known.iter_mut().find(|known| known.0 == address) {
            // Another association to it has only now missed an answer.
            Some((_, PathState::Down)) if state == PathState::Suspect => return,
            Some(known) => core::mem::replace(&mut known.1, state),
            None => {
                known.drain(..usize::from(known.len() == MAX_ADDRESSES));
                known.reserve_exact(1);
                known.push((address, state));
                PathState::Up
            }
        };
        if (before == PathState::Down) != (state == PathState::Down) {
            let what = if state == PathState::Down { "lost" } else { "regained" };
            let link = self.shared.local().interface_towards(address).unwrap_or("a routed link");
            log::warn!(target: "sctp_btl::link", "{what} the link to peer {} at {} over {link}", self.party.name, address.ip());
        }
        if before != state {
            self.shared.inform(Event::Path { peer: self.party.id, address, state });
        }
    }

    /// Whether its messages that the application has not taken exceed `1 / divisor` of `window`.
    pub(crate) fn is_behind(&self, divisor: u64) -> bool {
        self.party.account.untaken > self.shared.config.window() / divisor
    }

    pub(crate) fn await_reading(&mut self) {
        self.profile.is_stopped = true;
        if !core::mem::replace(&mut self.profile.awaits_reading, true) {
            self.shared.unread.push(self.party.id);
        }
    }

    /// A connection to this address is ready.
    pub(crate) fn reached(&mut self, remote: Option<SocketAddr>) {
        if let Some(address) = remote.filter(|&remote| self.has_lost(remote)) {
            self.set_address(address, PathState::Up);
        }
    }

    pub(crate) fn has_lost(&self, address: SocketAddr) -> bool {
        let address = self.profile.contact.listed(address);
        self.profile.addresses.iter().any(|&known| known.0 == address && known.1 != PathState::Up)
    }

    pub(crate) fn inspect(&mut self, id: ConnId) {
        if self.shared.host.inspects {
            self.out.links.ask(Action::Inspect(self.out.links[id].link));
        }
    }

    pub(crate) fn wake_by(&mut self, due: Time) {
        if self.profile.alarm.is_none_or(|alarm| due < alarm) {
            self.set_alarm(Some(due));
        }
    }

    pub(crate) fn set_alarm(&mut self, due: Option<Time>) {
        self.out.timers.set(
            Timer::Peer(self.party.id),
            &mut self.profile.alarm,
            due,
            self.shared.now,
        );
    }
}

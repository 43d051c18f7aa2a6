//! What a founding handshake does to the session and to what is known of the peer.

use crate::connection::socket::Connection;
use crate::connection::terms::Terms;
use crate::error::Fault;
use crate::event::PeerChange;
use crate::peer::life::Parting;
use crate::peer::scope::Scope;
use crate::session::state::Session;
use crate::wire::card::Carrier;
use crate::wire::control::{Counts, Resume};
use crate::wire::hello::Hello;

pub(crate) fn learn(hello: &Hello, terms: Terms, scope: &mut Scope<'_>) {
    if terms.lacks_seal && !core::mem::replace(&mut scope.profile.clear_reported, true) {
        log::warn!(
            "traffic with peer {} is not encrypted: it has btl_sctp_encrypt=never, or is too old",
            scope.party.name
        );
    }
    scope.profile.contact.learn(&hello.card);
    scope.profile.largest_message = hello.max_message_size;
}

/// A failure here ends only the connection.
pub(crate) fn check_resume(
    session: &Session,
    resume: &Resume,
    conn: &Connection,
    scope: &Scope<'_>,
) -> Result<(), Fault> {
    if resume.session == 0 && scope.we_are_lower() {
        Err(Fault::Malformed("a resume without a session"))
    } else if resume.session == session.id && session.is_sealed && !conn.is_sealed() {
        Err(Fault::Unsealed)
    } else {
        Ok(())
    }
}

/// The higher name answers with its own `RESUME`. Returns whether the session goes on.
pub(crate) fn take_resume(
    session: &mut Session,
    resume: &Resume,
    conn: &mut Connection,
    scope: &mut Scope<'_>,
) -> Result<bool, Fault> {
    let we_are_lower = scope.we_are_lower();
    let new_id = if we_are_lower { resume.session } else { scope.shared.random_u64().max(1) };
    let resumed = resume.session != 0 && resume.session == session.id;
    let restarted = !resumed && session.confirmed;
    let (party, cx) = (&mut *scope.party, &mut scope.shared.cx);
    if resumed {
        session.resume(Counts(&resume.counts), party, cx)?;
        party.counters.reconnects += 1;
    } else {
        session.renew(new_id, party, cx);
    }
    session.confirmed |= we_are_lower;
    session.is_sealed = conn.is_sealed();
    if !we_are_lower {
        session.append_resume(&mut conn.outbox);
    }
    if session.is_first {
        if !resumed {
            party.account.close(&mut cx.budget);
        }
        party.account.open(&mut cx.budget);
        if restarted {
            scope.profile.parting = Parting::Staying;
            scope.announce(PeerChange::Restarted);
        }
    }
    Ok(resumed)
}

pub(crate) fn announce_connection(carrier: Carrier, resumed: bool, scope: &mut Scope<'_>) {
    scope.profile.contact.on_tcp = carrier == Carrier::Tcp;
    let fell_back = carrier == Carrier::Tcp && scope.shared.host.sctp;
    let fallback = fell_back && !core::mem::replace(&mut scope.profile.fallback_reported, true);
    scope.announce(PeerChange::Connected { carrier, resumed, fallback });
}

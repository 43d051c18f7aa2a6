//! A connection on the classic wire: an 8-byte name each way, then one lane's frames.

use crate::connection::plan::{LONG_WRITE, Plan};
use crate::connection::socket::Connection;
use crate::driving::Socket;
use crate::error::Fault;
use crate::peer::scope::Scope;
use crate::session::lanes::Lanes;
use crate::session::receive::Source;
use crate::session::state::Session;
use crate::wire::card::Carrier;
use crate::wire::classic::NAME_LEN;
use crate::wire::lane::WireLane;
use crate::wire::name::Name;

/// The name that comes first.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct NameReader {
    bytes: [u8; NAME_LEN],
    len: u8,
}

impl NameReader {
    pub(crate) fn read(&mut self, input: &mut &[u8]) -> Option<Name> {
        let (have, more);
        have = usize::from(self.len);
        (more, *input) = input.split_at(input.len().min(NAME_LEN - have));
        self.bytes[have..][..more.len()].copy_from_slice(more);
        self.len += more.len() as u8;
        self.name()
    }

    pub(crate) fn name(&self) -> Option<Name> {
        (usize::from(self.len) == NAME_LEN).then(|| Name::from_bits(u64::from_be_bytes(self.bytes)))
    }

    pub(crate) fn is_mid_name(&self) -> bool {
        self.len > 0 && self.name().is_none()
    }
}

#[derive(Debug)]
pub(crate) struct ClassicPath {
    /// Until the other side's name has come.
    unnamed: Option<NameReader>,
    owes_name: bool,
}

impl ClassicPath {
    /// Sends our name. A one-to-many dialler goes straight on; a one-to-one dialler awaits the other.
    pub(crate) fn dialled(
        reader: NameReader,
        me: Name,
        conn: &mut Connection,
    ) -> Option<ClassicPath> {
        conn.outbox.extend(me.to_bits().to_be_bytes());
        let path = ClassicPath { unnamed: Some(reader), owes_name: false };
        (conn.carrier == Carrier::SctpOneToMany).then_some(path)
    }

    pub(crate) fn named(owes_name: bool) -> ClassicPath {
        ClassicPath { unnamed: None, owes_name }
    }

    pub(crate) fn read(
        &mut self,
        conn: &Connection,
        session: &mut Session,
        input: &mut &[u8],
        source: Source<'_>,
        scope: &mut Scope<'_>,
    ) -> Result<(), Fault> {
        if let Some(reader) = &mut self.unnamed {
            match reader.read(input) {
                None => return Ok(()),
                Some(name) if name != scope.party.name => return Err(Fault::WrongName(name)),
                Some(_) => self.unnamed = None,
            }
        }
        let slot = session.lanes.slot(WireLane::user(0));
        session
            .receiver(slot, scope.party, &mut scope.shared.cx)
            .receive(core::mem::take(input), source)?;
        // With no credit, all that holds a sender back is that we stop reading.
        let socket = scope.out.links[conn.id].link.socket();
        let is_own = socket != Socket::Shared;
        if scope.shared.is_behind(1) || (is_own && scope.is_behind(1)) {
            scope.out.links.set_reading(socket, false);
            if is_own {
                scope.await_reading();
            }
        }
        Ok(())
    }

    /// Our name goes alone: at once to a one-to-one caller, else just before our first frame.
    pub(crate) fn plan(
        &mut self,
        conn: &mut Connection,
        plan: &mut Plan,
        lanes: &mut Lanes,
        me: Name,
    ) {
        let slot = lanes.slot(WireLane::user(0));
        let outbound = &lanes[slot].outbound;
        let is_name_due = outbound.sendable() > 0 || conn.carrier != Carrier::SctpOneToMany;
        if is_name_due && core::mem::take(&mut self.owes_name) {
            conn.outbox.extend(me.to_bits().to_be_bytes());
        }
        if conn.outbox.is_empty() {
            let most = if conn.carrier.is_sctp() {
                outbound.until_cut().min(conn.send_buffer.max(1))
            } else {
                outbound.sendable().min(LONG_WRITE as u64)
            };
            plan.take_from(lanes, slot, most);
        }
    }

    pub(crate) fn is_mid_name(&self) -> bool {
        self.unnamed.is_some_and(|reader| reader.is_mid_name())
    }
}

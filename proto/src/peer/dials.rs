//! A rail's connections that are not yet paths.

use crate::connection::greeting::{Greeting, Proof};
use crate::connection::socket::Connection;
use crate::driving::LinkInfo;
use crate::error::Fault;
use crate::ids::ConnId;
use crate::out::requests::{Exit, Loss};
use crate::peer::dialler::Dialler;
use crate::peer::joiner::Joiner;
use crate::peer::paths::Paths;
use crate::peer::scope::Scope;
use crate::session::state::Session;
use crate::time::Time;
use alloc::boxed::Box;
use core::mem;

const NO_DIAL: &str = "a connection that is no path is a dial";

#[derive(Debug, Default)]
pub(crate) enum Dials {
    #[default]
    Idle,
    /// No path is ready, and one is sought.
    Founding(Box<Dialler>),
    /// A path is ready, and more are sought.
    Joining(Box<Joiner>),
}

impl Dials {
    pub(crate) fn is_founding(&self) -> bool {
        matches!(self, Dials::Founding(_))
    }

    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        matches!(self, Dials::Idle)
    }

    pub(crate) fn dialler(&mut self) -> Option<&mut Dialler> {
        if let Dials::Founding(dialler) = self { Some(dialler) } else { None }
    }

    pub(crate) fn take_dialler(&mut self) -> Option<Box<Dialler>> {
        match mem::take(self) {
            Dials::Founding(dialler) => return Some(dialler),
            other => *self = other,
        }
        None
    }

    pub(crate) fn open_joins(&mut self, paths: &Paths, scope: &mut Scope<'_>) {
        if self.is_idle() {
            *self = Dials::Joining(Joiner::new(scope));
        }
        if let Dials::Joining(joiner) = self {
            joiner.open(paths, paths.most(), scope);
        }
    }

    pub(crate) fn forget_spent_joins(&mut self, now: Time) {
        if matches!(self, Dials::Joining(joiner) if joiner.is_spent(now)) {
            *self = Dials::Idle;
        }
    }

    pub(crate) fn stop_joins(&mut self, scope: &mut Scope<'_>) {
        match mem::take(self) {
            Dials::Joining(joiner) => joiner.stop(scope),
            other => *self = other,
        }
    }

    pub(crate) fn connections(&self) -> impl Iterator<Item = &Connection> {
        let (founding, joining) = match self {
            Dials::Idle => (None, None),
            Dials::Founding(dialler) => (Some(dialler.greetings()), None),
            Dials::Joining(joiner) => (None, Some(joiner.greetings())),
        };
        let greetings = founding.into_iter().flatten().chain(joining.into_iter().flatten());
        greetings.map(|greeting| &greeting.conn)
    }

    pub(crate) fn greeting(&mut self, id: ConnId) -> &mut Greeting {
        match self {
            Dials::Idle => unreachable!("{NO_DIAL}"),
            Dials::Founding(dialler) => dialler.greeting(id),
            Dials::Joining(joiner) => joiner.greeting(id),
        }
    }

    pub(crate) fn deadline(&self) -> Option<Time> {
        match self {
            Dials::Idle => None,
            Dials::Founding(dialler) => dialler.deadline(),
            Dials::Joining(joiner) => joiner.deadline(),
        }
    }

    pub(crate) fn expire(&mut self, scope: &mut Scope<'_>) {
        match self {
            Dials::Idle => {}
            Dials::Founding(dialler) => dialler.expire(scope),
            Dials::Joining(joiner) => joiner.expire(scope),
        }
    }

    pub(crate) fn come_up(
        &mut self,
        id: ConnId,
        info: LinkInfo,
        session: &Session,
        scope: &mut Scope<'_>,
    ) -> Option<Proof> {
        match self {
            Dials::Idle => unreachable!("{NO_DIAL}"),
            Dials::Founding(dialler) => dialler.come_up(id, info, scope),
            Dials::Joining(joiner) => {
                joiner.come_up(id, info, session, scope);
                None
            }
        }
    }

    pub(crate) fn read(
        &mut self,
        id: ConnId,
        stamp: u32,
        input: &mut &[u8],
        scope: &mut Scope<'_>,
    ) -> Result<Option<Proof>, Loss> {
        match self {
            Dials::Idle => unreachable!("{NO_DIAL}"),
            Dials::Founding(dialler) => dialler.heard(id, scope),
            Dials::Joining(joiner) => joiner.heard(id, scope),
        }
        self.greeting(id).read(stamp, input, scope.shared, scope.out).inspect_err(|loss| {
            scope.party.counters.rejected_records +=
                u64::from(matches!(loss.exit, Exit::Refuse(Fault::Damaged)));
        })
    }

    pub(crate) fn advance(&mut self, id: ConnId, len: usize, scope: &mut Scope<'_>) {
        let len = self.greeting(id).conn.advance(len, None, &mut scope.shared.plans);
        scope.party.counters.bytes_sent += len as u64;
        scope.out.links.schedule(id);
    }

    /// Gives up a proven connection, which becomes a path.
    pub(crate) fn release(&mut self, id: ConnId, scope: &mut Scope<'_>) -> Connection {
        match self {
            Dials::Idle => unreachable!("{NO_DIAL}"),
            Dials::Founding(dialler) => dialler.release(id),
            Dials::Joining(joiner) => joiner.release(id, scope),
        }
    }

    pub(crate) fn lose(&mut self, id: ConnId, loss: Loss, scope: &mut Scope<'_>) {
        match self {
            Dials::Idle => unreachable!("{NO_DIAL}"),
            Dials::Founding(dialler) => dialler.lose(id, loss, scope),
            Dials::Joining(joiner) => joiner.lose(id, loss, scope),
        }
    }
}

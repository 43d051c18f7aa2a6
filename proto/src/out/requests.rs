//! All that the parts have asked for.

use crate::connection::socket::Connection;
use crate::driving::{Action, Notice};
use crate::error::Fault;
use crate::ids::PeerId;
use crate::out::acks::DelayedAcks;
use crate::out::links::{Entry, Gate, Links, Owner};
use crate::out::timers::Timers;
use crate::wire::control::Control;
use alloc::collections::VecDeque;
use alloc::vec::Vec;

/// How a connection is closed.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Exit {
    /// The carrier has ended it already.
    Gone,
    Abort,
    /// Write what is in the outbox, then shut down.
    Flush,
    /// The same, with this reason at the end.
    Refuse(Fault),
}

/// Why a connection is closed, and how.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Loss {
    pub(crate) fault: Fault,
    pub(crate) exit: Exit,
}

impl Loss {
    pub(crate) fn gone(fault: Fault) -> Loss {
        Loss { fault, exit: Exit::Gone }
    }

    pub(crate) fn abort(fault: Fault) -> Loss {
        Loss { fault, exit: Exit::Abort }
    }

    pub(crate) fn refuse(fault: Fault) -> Loss {
        Loss { fault, exit: Exit::Refuse(fault) }
    }

    /// `is_failing` says that the carrier's last word on an address was bad.
    pub(crate) fn noticed(notice: Notice, is_failing: bool) -> Loss {
        match notice {
            Notice::Refused => Loss::gone(Fault::ConnectionRefused),
            Notice::Ended => Loss::gone(Fault::Ended),
            Notice::Lost if is_failing => Loss::gone(Fault::TimedOut),
            Notice::Lost | Notice::Aborted => Loss::gone(Fault::Reset),
            Notice::RecordCut => Loss::abort(Fault::Reset),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Out {
    pub(crate) links: Links,
    pub(crate) acks: DelayedAcks,
    pub(crate) timers: Timers,
    /// Peers that may need a dial, which needs the time.
    pub(crate) needy: VecDeque<PeerId>,
    /// Connections with last words to write, on their way to the lobby.
    pub(crate) farewells: Vec<Connection>,
}

impl Out {
    pub(crate) fn close(&mut self, mut conn: Connection, exit: Exit) {
        let Entry { is_up, gate, .. } = self.links[conn.id];
        self.acks.clear(conn.id, &mut self.links);
        match exit {
            Exit::Gone => self.links.close(conn.id, None),
            Exit::Flush | Exit::Refuse(_)
                if is_up && gate != Gate::Broken && conn.leave_lanes() =>
            {
                if let Exit::Refuse(fault) = exit {
                    Control::Refuse(fault).append_to(&mut conn.outbox);
                }
                self.links[conn.id].owner = Owner::Lobby;
                self.links.schedule(conn.id);
                self.farewells.push(conn);
            }
            _ => self.links.close(conn.id, Some(Action::Abort)),
        }
    }
}

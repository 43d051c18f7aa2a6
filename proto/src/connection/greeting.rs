//! A connection until it is known who is at the other end.

use crate::config::typed::Wire;
use crate::connection::classic::{ClassicPath, NameReader};
use crate::connection::frames::{FrameReader, Item};
use crate::connection::handshake::{Handshake, Proven};
use crate::connection::socket::Connection;
use crate::connection::terms::Intent;
use crate::driving::LinkInfo;
use crate::error::Fault;
use crate::out::links::{Owner, Route};
use crate::out::requests::{Exit, Loss, Out};
use crate::shared::Shared;
use crate::wire::card::Card;
use crate::wire::control::Control;
use crate::wire::header::kind;
use crate::wire::hello::stamp;
use crate::wire::name::Name;
use alloc::boxed::Box;

/// How far a connection got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Progress {
    Dialling,
    Up,
    /// A hello with the right name came.
    Greeted,
    Proven,
}

/// Who is at the other end.
#[derive(Debug)]
pub(crate) enum Proof {
    Native(Box<Proven>),
    Classic(Name, ClassicPath),
}

impl Proof {
    pub(crate) fn card(&self) -> Card {
        match self {
            Proof::Native(proven) => proven.hello.card.clone(),
            Proof::Classic(name, _) => Card::new(*name, []),
        }
    }

    /// Whether its hello has this in place of a rail.
    pub(crate) fn is_for(&self, purpose: u8) -> bool {
        matches!(self, Proof::Native(proven) if proven.hello.rail == purpose)
    }
}

#[derive(Debug)]
enum Exchange {
    Dialling,
    Native(FrameReader, Box<Handshake>),
    Classic(NameReader),
}

#[derive(Debug)]
pub(crate) struct Greeting {
    pub(crate) conn: Connection,
    exchange: Exchange,
    /// Whom we dialled.
    callee: Option<Name>,
    heard_anything: bool,
}

impl Greeting {
    pub(crate) fn new(conn: Connection) -> Greeting {
        Greeting { conn, exchange: Exchange::Dialling, callee: None, heard_anything: false }
    }

    pub(crate) fn dial(owner: Owner, route: &Route, out: &mut Out) -> Greeting {
        let id = out.links.dial(owner, route.clone());
        Greeting::new(Connection::new(id, route.carrier, route.remote.first().copied()))
    }

    pub(crate) fn come_up(&mut self, info: LinkInfo, shared: &mut Shared, out: &mut Out) {
        out.links[self.conn.id].is_up = true;
        self.conn.describe(info);
        self.exchange = match shared.config.wire() {
            Wire::Classic => Exchange::Classic(NameReader::default()),
            Wire::Native => {
                let nonce = shared.random_u128();
                let is_near = self.conn.remote.is_some_and(|remote| shared.host.owns(remote.ip()));
                self.conn.stamp_in = if self.conn.carrier.is_sctp() { stamp(nonce) } else { 0 };
                Exchange::Native(FrameReader::new(), Box::new(Handshake::new(nonce, is_near)))
            }
        };
    }

    /// The side that dialled speaks first. A classic one-to-many dialler waits for no answer.
    pub(crate) fn introduce(
        &mut self,
        to: Name,
        intent: Intent,
        shared: &mut Shared,
        out: &mut Out,
    ) -> Option<Proof> {
        self.callee = Some(to);
        out.links.schedule(self.conn.id);
        match &mut self.exchange {
            Exchange::Dialling => unreachable!("only a connection that is up can speak"),
            Exchange::Native(_, handshake) => {
                handshake.greet(to, intent, None, &mut self.conn, shared);
                None
            }
            Exchange::Classic(reader) => {
                let path = ClassicPath::dialled(*reader, shared.card.name, &mut self.conn);
                path.map(|path| Proof::Classic(to, path))
            }
        }
    }

    /// Stops after the bytes that complete the proof.
    pub(crate) fn read(
        &mut self,
        stamp: u32,
        input: &mut &[u8],
        shared: &mut Shared,
        out: &mut Out,
    ) -> Result<Option<Proof>, Loss> {
        if !self.conn.accepts(stamp) {
            *input = &[];
            return Ok(None);
        }
        self.heard_anything = true;
        out.links.schedule(self.conn.id);
        let me = shared.card.name;
        let result = match &mut self.exchange {
            Exchange::Dialling => unreachable!("only a connection that is up is read"),
            Exchange::Native(frames, handshake) => {
                shake(frames, handshake, &mut self.conn, input, shared)
            }
            Exchange::Classic(reader) => match reader.read(input) {
                None => Ok(None),
                Some(name) if name == me || self.callee.is_some_and(|callee| callee != name) => {
                    Err(Loss::abort(Fault::WrongName(name)))
                }
                Some(name) => {
                    Ok(Some(Proof::Classic(name, ClassicPath::named(self.callee.is_none()))))
                }
            },
        };
        result.map_err(|loss| match (loss.exit, loss.fault) {
            // In a merged dial the other side may have reached whom it wanted.
            (Exit::Refuse(_), Fault::WrongName(_)) if self.callee.is_some() => {
                Loss { exit: Exit::Refuse(Fault::Busy), ..loss }
            }
            (Exit::Refuse(_), Fault::WrongName(_)) => {
                Loss { exit: Exit::Refuse(Fault::WrongName(me)), ..loss }
            }
            _ => loss,
        })
    }

    /// How to turn it away.
    pub(crate) fn refusal(&self, fault: Fault) -> Loss {
        if let Exchange::Native(..) = self.exchange {
            Loss::refuse(fault)
        } else {
            Loss::abort(fault)
        }
    }

    /// Whether the other side can go on with an association that has restarted.
    pub(crate) fn outlives_restart(&self) -> bool {
        matches!(self.exchange, Exchange::Classic(_))
    }

    /// Whether the other side will send on it as soon as it reads what we have said. To drop it
    /// then loses those messages.
    pub(crate) fn is_binding(&self) -> bool {
        matches!(self.exchange, Exchange::Classic(_))
    }

    /// Who the other side says it is, and the rail that it names.
    pub(crate) fn claim(&self) -> Option<(Name, Option<u8>)> {
        match &self.exchange {
            Exchange::Dialling => None,
            Exchange::Native(_, handshake) => {
                handshake.claim().map(|hello| (hello.card.name, Some(hello.rail)))
            }
            Exchange::Classic(reader) => reader.name().map(|name| (name, None)),
        }
    }

    pub(crate) fn heard_anything(&self) -> bool {
        self.heard_anything
    }

    pub(crate) fn progress(&self) -> Progress {
        match &self.exchange {
            Exchange::Dialling => Progress::Dialling,
            Exchange::Native(_, handshake) if handshake.is_proven() => Progress::Proven,
            Exchange::Native(_, handshake) if handshake.claim().is_some() => Progress::Greeted,
            _ => Progress::Up,
        }
    }

    /// Closes it. Returns the fault, where an orderly end in the middle of a frame is a truncation.
    pub(crate) fn lose(self, loss: Loss, out: &mut Out) -> Fault {
        let is_mid_frame = match &self.exchange {
            Exchange::Dialling => false,
            Exchange::Native(frames, _) => frames.is_mid_frame(),
            Exchange::Classic(reader) => reader.is_mid_name(),
        };
        out.close(self.conn, loss.exit);
        loss.fault.at(is_mid_frame)
    }
}

fn shake(
    frames: &mut FrameReader,
    handshake: &mut Handshake,
    conn: &mut Connection,
    input: &mut &[u8],
    shared: &mut Shared,
) -> Result<Option<Proof>, Loss> {
    // A record that holds a `RESUME` has nothing of use behind it.
    let record = conn.unseal(input, &mut shared.cx.store.receive_pool).map_err(Loss::refuse)?;
    let mut opened = record.as_deref().unwrap_or_default();
    let was_sealed = conn.is_sealed();
    loop {
        let next = if was_sealed { frames.next(&mut opened) } else { frames.next(input) };
        let frame = match next.map_err(Loss::refuse)? {
            None => return Ok(None),
            Some((Item::Head(header, body), _))
                if ![kind::DATA, kind::SLICE].contains(&header.kind) =>
            {
                Control::decode(header, body)
            }
            _ => Err(Fault::Malformed("data before the handshake has ended")),
        };
        let proven = match frame.map_err(Loss::refuse)? {
            Control::Refuse(fault) => return Err(Loss::abort(fault)),
            frame => handshake.take(frame, conn, shared).map_err(Loss::refuse)?,
        };
        if proven.is_some() || conn.is_sealed() != was_sealed {
            return Ok(proven.map(|proven| Proof::Native(Box::new(proven))));
        }
    }
}

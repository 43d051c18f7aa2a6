//! The native exchange of hellos and proofs. It is symmetric, because two crossing one-to-many
//! dials merge into one association on which both sides speak first.

use crate::auth::Auth;
use crate::connection::socket::Connection;
use crate::error::Fault;
use crate::wire::card::Card;
use crate::wire::control::{Control, Resume};
use crate::wire::hello::{Hello, PROBE, stamp};
use crate::wire::name::Name;
use alloc::vec::Vec;
use hmac::Mac;

/// This process, as its hellos present it.
#[derive(Debug)]
pub(crate) struct Identity {
    pub(crate) card: Card,
    pub(crate) auth: Auth,
    pub(crate) max_message_size: u64,
}

/// A handshake's result.
#[derive(Debug)]
pub(crate) struct Proven {
    pub(crate) hello: Hello,
    /// How many connections peers had adopted when that hello came.
    pub(crate) adoptions_at_hello: u64,
    /// From the lower name, which has adopted the connection. None if that is us.
    pub(crate) resume: Option<Resume>,
}

#[derive(Debug)]
pub(crate) struct Handshake {
    nonce: u128,
    /// Our hello, and the name and rail in it.
    ours: Option<(Vec<u8>, Name, u8)>,
    theirs: Option<(Vec<u8>, Hello)>,
    proven: bool,
    adoptions_at_hello: u64,
}

impl Handshake {
    pub(crate) fn new(nonce: u128) -> Handshake {
        Handshake { nonce, ours: None, theirs: None, proven: false, adoptions_at_hello: 0 }
    }

    /// The other side's hello, proven or not.
    pub(crate) fn claim(&self) -> Option<&Hello> {
        self.theirs.as_ref().map(|(_, hello)| hello)
    }

    pub(crate) fn is_proven(&self) -> bool {
        self.proven
    }

    /// Sends our hello, unless it has been sent.
    pub(crate) fn greet(&mut self, me: &Identity, to: Name, rail: u8, conn: &mut Connection) {
        if self.ours.is_none() {
            let Identity { card, max_message_size, .. } = me;
            let (card, max_message_size) = (card.clone(), *max_message_size);
            let body = Hello { rail, to, nonce: self.nonce, max_message_size, card }.encode();
            Control::Hello(&body).append_to(&mut conn.outbox);
            self.ours = Some((body, to, rail));
        }
    }

    /// The lower name is done at the proof, and the higher at the lower's `RESUME`.
    pub(crate) fn take(
        &mut self,
        frame: Control<'_>,
        me: &Identity,
        adoptions: u64,
        conn: &mut Connection,
    ) -> Result<Option<Proven>, Fault> {
        let resume = match frame {
            Control::Hello(body) => {
                self.adoptions_at_hello = adoptions;
                return self.take_hello(me, body, conn).map(|()| None);
            }
            Control::Proof(proof) => {
                let hello = self.take_proof(me, proof)?;
                if hello.rail != PROBE && hello.card.name < me.card.name {
                    return Ok(None);
                }
                None
            }
            Control::Resume { session, counts } if self.proven => {
                Some(Resume { session, counts: counts.0.to_vec() })
            }
            Control::Resume { .. } => return Err(Fault::Malformed("a resume before the proof")),
            _ => return Err(Fault::Malformed("a frame before the handshake has ended")),
        };
        let hello = self.claim().expect("a proof follows a hello").clone();
        Ok(Some(Proven { hello, adoptions_at_hello: self.adoptions_at_hello, resume }))
    }

    /// Answers with our hello if that is still due, and our proof.
    fn take_hello(
        &mut self,
        me: &Identity,
        body: &[u8],
        conn: &mut Connection,
    ) -> Result<(), Fault> {
        let hello = Hello::decode(body)?;
        let from = hello.card.name;
        if self.theirs.is_some() {
            return Err(Fault::Malformed("a second hello"));
        }
        conn.stamp_out = stamp(hello.nonce);
        match self.ours {
            Some((_, expected, _)) if expected != from => return Err(Fault::WrongName(from)),
            Some((_, _, rail)) if rail != hello.rail => return Err(Fault::Busy),
            _ if hello.to != me.card.name || from == me.card.name => {
                return Err(Fault::WrongName(hello.to));
            }
            _ => self.greet(me, from, hello.rail, conn),
        }
        self.theirs = Some((body.to_vec(), hello));
        let mac = me.auth.mac(me.card.name, self.transcript(me)?).finalize();
        Control::Proof(&mac.into_bytes()).append_to(&mut conn.outbox);
        Ok(())
    }

    fn take_proof(&mut self, me: &Identity, proof: &[u8]) -> Result<&Hello, Fault> {
        let transcript = self.transcript(me)?;
        let prover = self.claim().filter(|_| !self.proven).map(|hello| hello.card.name);
        let prover = prover.ok_or(Fault::Malformed("a second proof"))?;
        me.auth.mac(prover, transcript).verify_slice(proof).map_err(|_| Fault::WrongKey)?;
        self.proven = true;
        self.claim().ok_or(Fault::Unproven)
    }

    fn transcript(&self, me: &Identity) -> Result<[&[u8]; 2], Fault> {
        let (Some((ours, ..)), Some((theirs, hello))) = (&self.ours, &self.theirs) else {
            return Err(Fault::Malformed("a proof before the hello"));
        };
        Ok(if me.card.name < hello.card.name { [ours, theirs] } else { [theirs, ours] })
    }
}

//! The exchange of hellos and proofs. It is symmetric, because two crossing one-to-many dials
//! merge into one association on which both sides speak first.

use crate::wire::control::Control;
use crate::wire::hello::Hello;
use crate::{Auth, Card, Fault, Name};
use alloc::vec::Vec;
use hmac::Mac;

/// This process, as its hellos present it.
#[derive(Debug)]
pub(crate) struct Identity {
    pub(crate) card: Card,
    pub(crate) auth: Auth,
    pub(crate) max_message_size: u64,
}

#[derive(Debug)]
pub(crate) struct Handshake {
    nonce: u128,
    /// Our hello, and the name and rail in it.
    ours: Option<(Vec<u8>, Name, u8)>,
    theirs: Option<(Vec<u8>, Hello)>,
    proven: bool,
    /// How many connections the transport had adopted when the other side's hello came.
    pub(crate) adoptions_at_hello: u64,
}

impl Handshake {
    pub(crate) fn new(nonce: u128) -> Handshake {
        Handshake { nonce, ours: None, theirs: None, proven: false, adoptions_at_hello: 0 }
    }

    /// The other side's hello, proven or not.
    pub(crate) fn claim(&self) -> Option<&Hello> {
        self.theirs.as_ref().map(|(_, hello)| hello)
    }

    pub(crate) fn proven(&self) -> Option<&Hello> {
        self.claim().filter(|_| self.proven)
    }

    /// Sends our hello, unless it has been sent.
    pub(crate) fn greet(&mut self, me: &Identity, to: Name, rail: u8, out: &mut Vec<u8>) {
        if self.ours.is_none() {
            let Identity { card, max_message_size, .. } = me;
            let (card, max_message_size) = (card.clone(), *max_message_size);
            let body = Hello { rail, to, nonce: self.nonce, max_message_size, card }.encode();
            Control::Hello(&body).append_to(out);
            self.ours = Some((body, to, rail));
        }
    }

    /// Answers with our hello if that is still due, and our proof.
    pub(crate) fn take_hello(
        &mut self,
        me: &Identity,
        hello: Hello,
        body: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        let from = hello.card.name;
        if self.theirs.is_some() {
            return Err(Fault::Malformed("a second hello"));
        }
        match self.ours {
            Some((_, expected, _)) if expected != from => return Err(Fault::WrongName(from)),
            Some((_, _, rail)) if rail != hello.rail => return Err(Fault::Busy),
            _ if hello.to != me.card.name || from == me.card.name => {
                return Err(Fault::WrongName(hello.to));
            }
            _ => self.greet(me, from, hello.rail, out),
        }
        self.theirs = Some((body.to_vec(), hello));
        let mac = me.auth.mac(me.card.name, self.transcript(me)?).finalize();
        Control::Proof(&mac.into_bytes()).append_to(out);
        Ok(())
    }

    pub(crate) fn take_proof(&mut self, me: &Identity, proof: &[u8]) -> Result<&Hello, Fault> {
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

//! The native exchange of hellos and proofs. It is symmetric, because two crossing one-to-many
//! dials merge into one association on which both sides speak first.

use crate::connection::socket::Connection;
use crate::connection::terms::{Intent, Terms};
use crate::error::Fault;
use crate::seal::{CIPHER, Ephemeral};
use crate::shared::Shared;
use crate::wire::control::{Control, Resume};
use crate::wire::hello::{Hello, MAX_RAILS, feature, stamp};
use crate::wire::name::Name;
use alloc::vec::Vec;
use hmac::Mac;

/// A handshake's result.
#[derive(Debug)]
pub(crate) struct Proven {
    pub(crate) hello: Hello,
    pub(crate) terms: Terms,
    /// How many connections peers had adopted when that hello came.
    pub(crate) adoptions_at_hello: u64,
    /// From the lower name, which has adopted the connection. None if that is us, and for a join.
    pub(crate) resume: Option<Resume>,
}

#[derive(Debug)]
pub(crate) struct Handshake {
    nonce: u128,
    /// The connection's addresses are this host's.
    is_near: bool,
    /// Each hello, with its bytes.
    ours: Option<(Vec<u8>, Hello)>,
    theirs: Option<(Vec<u8>, Hello)>,
    ephemeral: Option<Ephemeral>,
    /// Known once the other side has proved the key.
    terms: Option<Terms>,
    adoptions_at_hello: u64,
}

impl Handshake {
    pub(crate) fn new(nonce: u128, is_near: bool) -> Handshake {
        Handshake {
            nonce,
            is_near,
            ours: None,
            theirs: None,
            ephemeral: None,
            terms: None,
            adoptions_at_hello: 0,
        }
    }

    /// The other side's hello, proven or not.
    pub(crate) fn claim(&self) -> Option<&Hello> {
        self.theirs.as_ref().map(|(_, hello)| hello)
    }

    pub(crate) fn is_proven(&self) -> bool {
        self.terms.is_some()
    }

    /// Sends our hello, unless it has been sent. It needs no key if `theirs` shows that none will be used.
    pub(crate) fn greet(
        &mut self,
        to: Name,
        intent: Intent,
        theirs: Option<&Hello>,
        conn: &mut Connection,
        shared: &mut Shared,
    ) {
        if self.ours.is_some() {
            return;
        }
        let mut hello = Hello {
            rail: intent.rail,
            to,
            nonce: self.nonce,
            max_message_size: shared.cx.dialect.largest_arrival,
            card: shared.card.clone(),
            features: intent.features(&shared.config, self.is_near),
            most_paths: shared.config.paths() as u8,
            session: intent.session,
            sealing: None,
        };
        if theirs.map_or(hello.has(feature::CAN_SEAL), |theirs| {
            Terms::new(&hello, theirs, self.is_near).is_sealed
        }) {
            hello.sealing = Some((CIPHER, self.ephemeral.insert(shared.take_ephemeral()).public()));
        }
        let body = hello.encode();
        Control::Hello(&body).append_to(&mut conn.outbox);
        self.ours = Some((body, hello));
    }

    /// To found a session, the higher name is done only at the lower's `RESUME`; all others at the proof.
    pub(crate) fn take(
        &mut self,
        frame: Control<'_>,
        conn: &mut Connection,
        shared: &mut Shared,
    ) -> Result<Option<Proven>, Fault> {
        let resume = match frame {
            Control::Hello(body) => return self.take_hello(body, conn, shared).map(|()| None),
            Control::Proof(proof) => {
                self.take_proof(proof, conn, shared)?;
                if self.claim().is_some_and(|hello| {
                    hello.rail < MAX_RAILS && hello.card.name < shared.card.name
                }) {
                    return Ok(None);
                }
                None
            }
            Control::Resume { session, counts } => {
                Some(Resume { session, counts: counts.0.to_vec() })
            }
            _ => return Err(Fault::Malformed("a frame before the handshake has ended")),
        };
        let (hello, terms) = self
            .claim()
            .cloned()
            .zip(self.terms)
            .ok_or(Fault::Malformed("a resume before the proof"))?;
        Ok(Some(Proven { hello, terms, adoptions_at_hello: self.adoptions_at_hello, resume }))
    }

    /// Answers with our hello if that is still due, and our proof.
    fn take_hello(
        &mut self,
        body: &[u8],
        conn: &mut Connection,
        shared: &mut Shared,
    ) -> Result<(), Fault> {
        let hello = Hello::decode(body)?;
        let (me, from) = (shared.card.name, hello.card.name);
        if self.theirs.is_some() {
            return Err(Fault::Malformed("a second hello"));
        }
        conn.stamp_out = stamp(hello.nonce);
        match &self.ours {
            Some((_, ours)) if ours.to != from => return Err(Fault::WrongName(from)),
            Some((_, ours)) if (ours.rail, ours.session) != (hello.rail, hello.session) => {
                return Err(Fault::Busy);
            }
            _ if hello.to != me || from == me => return Err(Fault::WrongName(hello.to)),
            _ => self.greet(
                from,
                Intent { session: hello.session, ..Intent::rail(hello.rail) },
                Some(&hello),
                conn,
                shared,
            ),
        }
        (self.theirs, self.adoptions_at_hello) = (Some((body.to_vec(), hello)), shared.adoptions);
        let mac = shared.auth.mac(me, self.hellos()?.2).finalize();
        Control::Proof(&mac.into_bytes()).append_to(&mut conn.outbox);
        Ok(())
    }

    /// If they agree to seal, all that follows the proofs is sealed.
    fn take_proof(
        &mut self,
        proof: &[u8],
        conn: &mut Connection,
        shared: &mut Shared,
    ) -> Result<(), Fault> {
        let ephemeral = self.ephemeral.take();
        let (ours, theirs, transcript) = self.hellos()?;
        if self.is_proven() {
            return Err(Fault::Malformed("a second proof"));
        }
        shared
            .auth
            .mac(theirs.card.name, transcript)
            .verify_slice(proof)
            .map_err(|_| Fault::WrongKey)?;
        let terms = Terms::new(ours, theirs, self.is_near);
        terms.check(ours, theirs)?;
        if terms.is_sealed {
            let (Some(ephemeral), Some((CIPHER, key))) = (ephemeral, theirs.sealing) else {
                return Err(Fault::Version);
            };
            let (is_lower, is_ordered) =
                (ours.card.name < theirs.card.name, !conn.carrier.is_sctp());
            let keys =
                ephemeral.agree(key, &shared.auth.sealing_key(), transcript, is_lower, is_ordered);
            conn.start_sealing(keys.ok_or(Fault::Malformed("a public key of low order"))?);
        } else if let Some(unused) = ephemeral {
            shared.return_ephemeral(unused);
        }
        self.terms = Some(terms);
        Ok(())
    }

    /// Ours, theirs, and the bytes of both with the lower name's first.
    fn hellos(&self) -> Result<(&Hello, &Hello, [&[u8]; 2]), Fault> {
        let (Some((our_bytes, ours)), Some((their_bytes, theirs))) = (&self.ours, &self.theirs)
        else {
            return Err(Fault::Malformed("a proof before the hello"));
        };
        let is_lower = ours.card.name < theirs.card.name;
        Ok((
            ours,
            theirs,
            if is_lower { [our_bytes, their_bytes] } else { [their_bytes, our_bytes] },
        ))
    }
}

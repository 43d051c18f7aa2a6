//! One process's part in joining, over any transport.

use super::error::JoinError;
use super::head::Head;
use super::member::Member;
use super::note::{Here, Note, Wish};
use super::post::{Post, TAG};
use sctp_btl_proto::{Card, Event, Name, PeerChange, Time, Transport};
use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;

pub(crate) fn random_token() -> u64 {
    RandomState::new().hash_one(std::process::id())
}

#[derive(Debug)]
enum Role {
    Head(Head),
    Member(Box<Member>),
}

#[derive(Debug)]
enum Heard {
    Note(Note),
    Change(PeerChange),
}

/// One process's part in joining, for a loop of your own. It makes no system call.
///
/// Show it every event, and call [`advance`](Self::advance) after the last of each turn and at its
/// [`deadline`](Self::deadline). Go on doing so after the outcome, and ranks that restart can join
/// again. It sends and reads messages with the tag [`TAG`] on lane 0. Until the outcome the
/// transport accepts any name.
#[derive(Debug)]
pub struct Rendezvous {
    job: u32,
    role: Role,
    post: Post,
    heard: Vec<(Name, Heard)>,
    outcome: Option<Result<Vec<Card>, JoinError>>,
    /// Whether the transport goes on accepting any name after the outcome.
    pub(crate) accepts_any: bool,
}

impl Rendezvous {
    /// Starts to join a job of `ranks` processes, whose rank 0 listens on `head`. It gives up
    /// after `peer_timeout`.
    ///
    /// # Errors
    /// The transport's rank is not below `ranks`, or `head` cannot be dialled from here.
    pub fn new(
        transport: &mut Transport,
        head: &[SocketAddr],
        ranks: u32,
        now: Time,
    ) -> Result<Rendezvous, JoinError> {
        Rendezvous::with_token(transport, head, ranks, now, random_token())
    }

    pub(crate) fn with_token(
        transport: &mut Transport,
        head: &[SocketAddr],
        ranks: u32,
        now: Time,
        token: u64,
    ) -> Result<Rendezvous, JoinError> {
        let (card, until) = (transport.card().clone(), now + transport.config().peer_timeout());
        let Name { job, rank } = card.name();
        let role = match rank {
            _ if rank >= ranks => return Err(JoinError::NoSuchRank { rank, ranks }),
            0 => Role::Head(Head::new(job, ranks, until)),
            _ => {
                let head = Card::new(Name::new(job, 0), head.iter().copied());
                transport.add_peer(&head)?;
                let here = Here { ranks, token, wish: Wish::Cards, card };
                Role::Member(Box::new(Member::new(head, here, until)))
            }
        };
        // A rank that has the cards may dial one that does not have them yet.
        transport.accept_any(true);
        let (post, heard, outcome, accepts_any) = Default::default();
        let mut rendezvous = Rendezvous { job, role, post, heard, outcome, accepts_any };
        rendezvous.advance(transport, now);
        Ok(rendezvous)
    }

    /// How many of the sends that `event` ends were its own. Ask before [`observe`](Self::observe).
    pub fn own_sends(&self, event: &Event) -> u64 {
        if let Event::Sent { lane, range, .. } = event { self.post.count(*lane, range) } else { 0 }
    }

    /// Notes what an event means for joining.
    pub fn observe(&mut self, event: &Event) {
        match event {
            Event::Messages(batch) if batch.lane().index == 0 => {
                let notes = batch.iter().filter(|message| message.tag == TAG);
                let notes = notes.filter_map(|message| Note::decode(message.data));
                self.heard.extend(notes.map(|note| (batch.name(), Heard::Note(note))));
            }
            Event::Peer { name, change, .. } => {
                self.heard.push((*name, Heard::Change(change.clone())));
            }
            Event::Sent { lane, range, .. } => self.post.sent(*lane, range.end),
            _ => {}
        }
    }

    /// Acts on what it has observed, and on the time. Each rank's card is added to the transport.
    pub fn advance(&mut self, transport: &mut Transport, now: Time) {
        let post = &mut self.post;
        for (from, heard) in self.heard.drain(..) {
            match (&mut self.role, heard) {
                (Role::Head(head), Heard::Note(Note::Here(here))) => {
                    head.hear(post, from, here, now)
                }
                (Role::Head(head), Heard::Change(PeerChange::Closed | PeerChange::Failed(_))) => {
                    head.left(from);
                }
                (Role::Member(member), heard) if from == Name::new(self.job, 0) => match heard {
                    Heard::Note(note) => member.hear(transport, note),
                    Heard::Change(change) => member.head_changed(post, change, now),
                },
                _ => {}
            }
        }
        let outcome = match &mut self.role {
            Role::Head(head) => head.advance(transport, post, now),
            Role::Member(member) => member.advance(transport, post, now),
        };
        if let Some(outcome) = post.send(transport).err().map(|it| Err(it.into())).or(outcome) {
            transport.accept_any(self.accepts_any);
            self.outcome = Some(outcome);
        }
    }

    /// When [`advance`](Self::advance) is next due without an event.
    pub fn deadline(&self) -> Option<Time> {
        match &self.role {
            _ if !self.heard.is_empty() => Some(Time::ZERO),
            Role::Head(head) => head.deadline(),
            Role::Member(member) => member.deadline(),
        }
    }

    /// Every rank's card, in order, or why there are none. It is given once.
    pub fn take_outcome(&mut self) -> Option<Result<Vec<Card>, JoinError>> {
        self.outcome.take()
    }

    pub(crate) fn has_outcome(&self) -> bool {
        self.outcome.is_some()
    }

    /// Whether all that it sent has ended in an event.
    pub(super) fn is_quiet(&self) -> bool {
        self.post.is_empty()
    }
}

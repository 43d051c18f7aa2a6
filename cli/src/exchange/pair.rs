//! One rank's work with one peer: greet, send the messages, work on its memory, say so.

use super::memory::Memory;
use super::plan::{Flow, Pattern, Plan};
use super::tally::Tally;
use crate::exit::usage;
use anyhow::{Context, Result};
use sctp_btl_poll::{Batch, Message, PeerId, Remote, SendError, Transport};

/// Carries the sender's plan and the key of its region.
const GREETING: u8 = 1;
/// The sender has our greeting, which messages on other lanes could otherwise overtake.
const READY: u8 = 2;
/// The sender has finished with our region.
const FINISHED: u8 = 3;

fn data_tag(index: u64) -> u8 {
    128 + (index % 127) as u8
}

pub(super) struct Pair {
    peer: PeerId,
    /// From us to the peer.
    flow: Flow,
    plan: Plan,
    memory: Memory,
    /// Until it is sent.
    greeting: Option<Vec<u8>>,
    /// From the peer's greeting.
    remote: Option<Remote>,
    we_are_ready: bool,
    they_are_ready: bool,
    sent: u64,
    unacknowledged: u64,
    received: u64,
    received_by_lane: Vec<u64>,
    we_finished: bool,
    they_finished: bool,
}

impl Pair {
    pub(super) fn new(peer: PeerId, flow: Flow, plan: Plan, memory: Memory, own: Remote) -> Pair {
        Pair {
            peer,
            flow,
            plan,
            memory,
            greeting: Some([&plan.to_bytes()[..], &own.to_bytes()].concat()),
            remote: None,
            we_are_ready: false,
            they_are_ready: false,
            sent: 0,
            unacknowledged: 0,
            received: 0,
            received_by_lane: vec![0; 256],
            we_finished: false,
            they_finished: false,
        }
    }

    pub(super) fn rank(&self) -> u32 {
        self.flow.to
    }

    pub(super) fn memory(&mut self) -> &mut Memory {
        &mut self.memory
    }

    /// We have all of the peer's work, and it has all of ours.
    pub(super) fn is_done(&self) -> bool {
        let all_here = self.they_finished && self.received >= self.plan.messages;
        all_here && self.we_finished && self.unacknowledged == 0
    }

    pub(super) fn acknowledged(&mut self, count: u64) -> Result<()> {
        let left = self.unacknowledged.checked_sub(count);
        self.unacknowledged = left.context("a send ended twice")?;
        Ok(())
    }

    /// Submits what can go now.
    pub(super) fn advance(&mut self, transport: &mut Transport, pattern: &Pattern) -> Result<()> {
        match self.submit(transport, pattern) {
            Ok(()) | Err(SendError::WouldBlock) => Ok(()),
            Err(error) => {
                Err(error).with_context(|| format!("cannot send to rank {}", self.rank()))
            }
        }
    }

    fn submit(&mut self, transport: &mut Transport, pattern: &Pattern) -> Result<(), SendError> {
        if let Some(greeting) = &self.greeting {
            transport.send(self.peer.lane(0), GREETING, &[greeting])?;
            self.greeting = None;
            self.unacknowledged += 1;
        }
        let Some(remote) = self.remote else { return Ok(()) };
        if !self.we_are_ready {
            transport.send(self.peer.lane(0), READY, &[])?;
            self.we_are_ready = true;
            self.unacknowledged += 1;
        }
        if !self.they_are_ready {
            return Ok(());
        }
        while self.sent < self.plan.messages {
            self.send_next(transport, pattern)?;
            self.sent += 1;
            self.unacknowledged += 1;
        }
        self.memory.advance(transport, pattern, self.peer, remote)?;
        if self.memory.is_done() && !self.we_finished {
            transport.send(self.peer.lane(0), FINISHED, &[])?;
            self.we_finished = true;
            self.unacknowledged += 1;
        }
        Ok(())
    }

    /// Messages take turns at the lanes and at the ways to send.
    fn send_next(&self, transport: &mut Transport, pattern: &Pattern) -> Result<u64, SendError> {
        let index = self.sent;
        let (lane, tag) = (self.peer.lane((index % self.plan.lanes) as u8), data_tag(index));
        let data = pattern.payload(self.flow, index, self.plan.size_of(self.flow, index));
        let cut = data.len().min(14);
        match index % 7 {
            0 => transport.send(lane, tag, &[&data[..cut], &data[cut..]]),
            1 if data.len() <= transport.config().max_send_size() => {
                let mut buffer = transport.buffer(self.peer, data.len())?;
                buffer.copy_from_slice(&data);
                transport.send_buffer(lane, tag, buffer).map_err(|(error, _)| error)
            }
            _ => transport.send_bytes(lane, tag, &data[..cut], &data.slice(cut..)),
        }
    }

    pub(super) fn receive(
        &mut self,
        batch: &Batch,
        pattern: &Pattern,
        tally: &mut Tally,
    ) -> Result<()> {
        let lane = batch.lane().index;
        for message in batch.iter() {
            match message.tag {
                _ if self.remote.is_none() => self.read_greeting(message)?,
                READY if !self.they_are_ready => self.they_are_ready = true,
                FINISHED if !self.they_finished => self.they_finished = true,
                _ => self.check(lane, message, pattern, tally),
            }
        }
        Ok(())
    }

    fn read_greeting(&mut self, message: Message<'_>) -> Result<()> {
        let rank = self.rank();
        let (plan, remote) = (message.data.split_first_chunk().filter(|_| message.tag == GREETING))
            .and_then(|(plan, remote)| Some((plan, remote.try_into().ok()?)))
            .with_context(|| format!("rank {rank} is not running `exchange`"))?;
        let differs = || usage(format!("rank {rank} was given another --messages or --size"));
        self.plan = self.plan.agree(plan).ok_or_else(differs)?;
        self.remote = Some(Remote::from_bytes(remote));
        Ok(())
    }

    fn check(&mut self, lane: u8, message: Message<'_>, pattern: &Pattern, tally: &mut Tally) {
        let (flow, plan) = (self.flow.reversed(), self.plan);
        let count = &mut self.received_by_lane[usize::from(lane)];
        let index = *count * plan.lanes + u64::from(lane);
        *count += 1;
        self.received += 1;
        tally.messages += 1;
        tally.bytes += message.data.len() as u64;
        let was_due = u64::from(lane) < plan.lanes && index < plan.messages;
        let expected = pattern.payload(flow, index, plan.size_of(flow, index));
        tally.check(
            was_due && message.tag == data_tag(index) && *message.data == expected,
            format_args!(
                "message {index} from rank {} on lane {lane} is not what was sent",
                flow.from
            ),
        );
    }
}

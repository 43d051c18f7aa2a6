//! What one end has written, until it is acknowledged.

use sctp_btl_proto::{Bytes, Time};
use std::collections::VecDeque;

/// One write, or a part of one.
#[derive(Debug)]
pub(super) struct Record {
    pub(super) stream: u16,
    pub(super) stamp: u32,
    pub(super) bytes: Bytes,
    /// The kernel memory that it takes.
    pub(super) charge: usize,
}

impl Record {
    /// Takes at most `most` bytes from the front, with their share of the charge.
    fn split_to(&mut self, most: usize) -> Record {
        let len = most.min(self.bytes.len());
        let charge = (self.charge as u64 * len as u64 / self.bytes.len() as u64) as usize;
        self.charge -= charge;
        Record { bytes: self.bytes.split_to(len), charge, ..*self }
    }
}

#[derive(Debug, Default)]
pub(super) struct Outbox {
    unsent: VecDeque<Record>,
    unsent_bytes: usize,
    /// Each with the time at which it arrives.
    flying: VecDeque<(Record, Time)>,
    flying_bytes: usize,
    /// The first that flies has been delivered in part.
    mid_record: bool,
    /// The charges of what was delivered, each with the time at which its sender can know.
    delivered: VecDeque<(usize, Time)>,
}

impl Outbox {
    pub(super) fn push(&mut self, record: Record) {
        self.unsent_bytes += record.bytes.len();
        self.unsent.push_back(record);
    }

    pub(super) fn unsent_bytes(&self) -> usize {
        self.unsent_bytes
    }

    pub(super) fn flying_bytes(&self) -> usize {
        self.flying_bytes
    }

    pub(super) fn is_delivered(&self) -> bool {
        self.unsent.is_empty() && self.flying.is_empty()
    }

    /// Sends at most `most` bytes of the first write. `arrival` is given their number.
    pub(super) fn launch(&mut self, most: usize, arrival: impl FnOnce(usize) -> Time) {
        let Some(first) = self.unsent.front_mut() else { return };
        let record = first.split_to(most);
        if first.bytes.is_empty() {
            self.unsent.pop_front();
        }
        let len = record.bytes.len();
        self.unsent_bytes -= len;
        self.flying_bytes += len;
        self.flying.push_back((record, arrival(len)));
    }

    /// The place and length of the first record that has arrived and is not behind another of its
    /// stream, or else the time at which one will. Pieces of two records never interleave.
    pub(super) fn next_due(
        &self,
        now: Time,
        in_order: bool,
    ) -> Result<(usize, usize), Option<Time>> {
        let rivals = if self.mid_record || in_order { 1 } else { usize::MAX };
        let mut waiting_streams = 0u64;
        let mut soonest: Option<Time> = None;
        for (place, (record, due)) in self.flying.iter().enumerate().take(rivals) {
            let stream = 1 << (record.stream % 64);
            if waiting_streams & stream == 0 {
                if *due <= now {
                    return Ok((place, record.bytes.len()));
                }
                soonest = Some(soonest.map_or(*due, |soonest| soonest.min(*due)));
            }
            waiting_streams |= stream;
        }
        Err(soonest)
    }

    /// Takes `len` bytes of a record, to be acknowledged at `known`. Its rest is due at `rest`.
    pub(super) fn land(&mut self, place: usize, len: usize, rest: Time, known: Time) -> Record {
        let (mut record, _) = self.flying.remove(place).expect("next_due found it");
        let piece = record.split_to(len);
        self.flying_bytes -= len;
        self.delivered.push_back((piece.charge, known));
        self.mid_record = !record.bytes.is_empty();
        if self.mid_record {
            self.flying.push_front((record, rest));
        }
        piece
    }

    /// The charge that the acknowledgements until `now` free.
    pub(super) fn acknowledge(&mut self, now: Time) -> usize {
        let due = self.delivered.iter().take_while(|&&(_, known)| known <= now).count();
        self.delivered.drain(..due).map(|(charge, _)| charge).sum()
    }

    pub(super) fn next_acknowledgement(&self) -> Option<Time> {
        self.delivered.front().map(|&(_, known)| known)
    }
}

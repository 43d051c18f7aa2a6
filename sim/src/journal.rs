//! The digest of a run, and its trace.

use crate::ids::NodeId;
use fnv::FnvHasher;
use sctp_btl_proto::{Event, Time};
use std::fmt;
use std::hash::Hasher;

type Tracer = Box<dyn FnMut(&str) + Send>;

#[derive(Default)]
pub(crate) struct Journal {
    digest: FnvHasher,
    pub(crate) tracer: Option<Tracer>,
}

impl fmt::Debug for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.digest())
    }
}

impl Journal {
    pub(crate) fn digest(&self) -> u64 {
        self.digest.finish()
    }

    pub(crate) fn trace(&mut self, now: Time, who: impl fmt::Display, what: fmt::Arguments<'_>) {
        if let Some(tracer) = &mut self.tracer {
            let nanos = now.as_nanos();
            tracer(&format!(
                "{:4}.{:09} {who}: {what}",
                nanos / 1_000_000_000,
                nanos % 1_000_000_000
            ));
        }
    }

    /// Adds the length and the first bytes: the checkers read the rest.
    pub(crate) fn sample(&mut self, bytes: &[u8]) {
        self.mix(&[bytes.len() as u64]);
        self.digest.write(&bytes[..bytes.len().min(32)]);
    }

    pub(crate) fn event(&mut self, now: Time, node: NodeId, event: &Event) {
        self.mix(&[now.as_nanos(), node.index() as u64]);
        match event {
            Event::Messages(batch) => {
                for message in batch.iter() {
                    self.mix(&[u64::from(batch.lane().index) << 8 | u64::from(message.tag)]);
                    self.sample(message.data);
                }
                let (count, name, lane) = (batch.len(), batch.name(), batch.lane().index);
                self.trace(now, node, format_args!("{count} messages from {name} on lane {lane}"));
            }
            Event::Sent { lane, range, result: Ok(()), .. } => {
                self.mix(&[lane.peer.to_bits(), lane.index.into(), range.start, range.end]);
                self.trace(now, node, format_args!("{event:?}"));
            }
            Event::Released { region, .. } => {
                self.mix(&[region.to_bits()]);
                self.trace(now, node, format_args!("released {region:?}"));
            }
            _ => {
                let text = format!("{event:?}");
                self.digest.write(text.as_bytes());
                self.trace(now, node, format_args!("{text}"));
            }
        }
    }

    fn mix(&mut self, words: &[u64]) {
        words.iter().for_each(|word| self.digest.write(&word.to_le_bytes()));
    }
}

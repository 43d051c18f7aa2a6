//! Per-tag handlers on top of the core's events.

use sctp_btl_proto::{Batch, Event, Lane, Transport};
use std::collections::VecDeque;

type Handler = Box<dyn FnMut(&mut Transport, Lane, &[u8]) + Send>;

/// Taking a batch from the core gives its sender credit. So once the events that no handler took
/// weigh this much, the rest stay in the core until the application has caught up.
const HOLD_LIMIT: usize = 16 << 20;

#[derive(Default)]
pub(crate) struct Handlers {
    /// Empty until the first is set.
    by_tag: Vec<Option<Handler>>,
    /// Events that no handler took, each with its weight.
    passed: VecDeque<(Event, usize)>,
    weight: usize,
    unhandled: u64,
}

impl Handlers {
    pub(crate) fn set(&mut self, tag: u8, handler: Handler) {
        self.by_tag.resize_with(256, || None);
        self.by_tag[usize::from(tag)] = Some(handler);
    }

    pub(crate) fn unhandled(&self) -> u64 {
        self.unhandled
    }

    #[inline]
    pub(crate) fn has_events(&self) -> bool {
        !self.passed.is_empty()
    }

    /// Runs the handlers on the core's events. Returns true if there were any of either.
    #[inline]
    pub(crate) fn dispatch(&mut self, transport: &mut Transport) -> bool {
        let has_work = !self.by_tag.is_empty() && transport.has_events();
        if has_work {
            self.take(transport, HOLD_LIMIT);
        }
        has_work
    }

    /// Takes the core's events while the application cannot, up to `memory_limit`.
    pub(crate) fn hold(&mut self, transport: &mut Transport) {
        self.take(transport, transport.config().memory_limit().try_into().unwrap_or(usize::MAX));
    }

    #[inline(always)]
    pub(crate) fn poll_event(&mut self, transport: &mut Transport) -> Option<Event> {
        if self.passed.is_empty() && self.by_tag.is_empty() {
            transport.poll_event()
        } else {
            self.next_passed(transport)
        }
    }

    fn next_passed(&mut self, transport: &mut Transport) -> Option<Event> {
        if self.passed.is_empty() {
            self.dispatch(transport);
        }
        let (event, weight) = self.passed.pop_front()?;
        self.weight -= weight;
        Some(event)
    }

    fn take(&mut self, transport: &mut Transport, limit: usize) {
        while self.weight < limit
            && let Some(mut event) = transport.poll_event()
        {
            let mut weight = size_of::<Event>();
            if let Event::Messages(batch) = &mut event {
                if !self.by_tag.is_empty() && !self.deliver(transport, batch) {
                    continue;
                }
                let bytes: usize = batch.iter().map(|message| message.data.len()).sum();
                // A batch holds on to the whole buffer that it was read into.
                weight += bytes.max(transport.config().endpoint_cache());
            }
            self.weight += weight;
            self.passed.push_back((event, weight));
        }
    }

    /// Leaves in the batch the messages that have no handler. Returns true if there are any.
    fn deliver(&mut self, transport: &mut Transport, batch: &mut Batch) -> bool {
        let (lane, before) = (batch.lane(), self.unhandled);
        for message in batch.iter() {
            match &mut self.by_tag[usize::from(message.tag)] {
                Some(handler) => handler(transport, lane, message.data),
                None => self.unhandled += 1,
            }
        }
        if self.unhandled == before {
            return false;
        }
        batch.retain_tags(|tag| self.by_tag[usize::from(tag)].is_none());
        true
    }
}

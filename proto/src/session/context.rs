//! What a session works with besides its own lanes.

use crate::lane::Store;
use crate::lane::credit::{Account, Budget};
use crate::lane::packing::Packer;
use crate::operations::{Operations, Outcome};
use crate::pool::{ReceivePool, SendPool};
use crate::regions::Regions;
use crate::wire::classic;
use crate::{Batch, ByteOrder, Config, Counters, Event, Name, OpId, PeerId, Wire};
use alloc::collections::VecDeque;
use alloc::vec::Vec;

/// No pool keeps more than this idle, whatever `memory_limit` allows.
const MOST_IDLE: u64 = 256 << 20;
const LEAST_IDLE: u64 = 256 << 10;

/// What all peers share. Of `memory_limit`, half is for credit, a quarter for copies of sends,
/// and an eighth for each pool's idle buffers.
#[derive(Debug)]
pub(crate) struct Context {
    pub(crate) store: Store,
    pub(crate) operations: Operations,
    pub(crate) budget: Budget,
    /// The cost of all batches that the application has not taken.
    pub(crate) held: u64,
    packer: Packer,
    pub(crate) byte_order: ByteOrder,
    pub(crate) send_queue: u64,
    pub(crate) copy_limit: u64,
    pub(crate) largest_arrival: u64,
}

impl Context {
    pub(crate) fn new(config: &Config, byte_order: ByteOrder) -> Context {
        let memory = config.memory_limit();
        let idle = (memory / 8).clamp(LEAST_IDLE, MOST_IDLE) as usize;
        let mut largest_arrival = config.max_message_size().min(isize::MAX as u64 / 2);
        if config.wire() == Wire::Classic {
            let largest_frame = classic::MAX_SEND.max(config.max_send_size() as u64);
            largest_arrival = largest_arrival.min(largest_frame);
        }
        Context {
            store: Store {
                send_pool: SendPool::new(config, idle),
                receive_pool: ReceivePool::new(idle),
                regions: Regions::default(),
                events: VecDeque::new(),
                backlogs: Vec::new(),
            },
            operations: Operations::default(),
            budget: Budget::new(memory / 2, config.window()),
            held: 0,
            packer: Packer::default(),
            byte_order,
            send_queue: config.send_queue(),
            copy_limit: memory / 4,
            largest_arrival,
        }
    }
}

/// What the sessions with one peer share.
#[derive(Debug)]
pub(crate) struct Party {
    pub(crate) id: PeerId,
    pub(crate) name: Name,
    pub(crate) account: Account,
    pub(crate) counters: Counters,
    /// Our puts, gets and atomics in progress.
    pub(crate) operations: usize,
    /// The application was told that a call would block.
    pub(crate) blocked: bool,
}

impl Party {
    pub(crate) fn new(id: PeerId, name: Name) -> Party {
        let (account, counters) = Default::default();
        Party { id, name, account, counters, operations: 0, blocked: false }
    }

    #[inline]
    pub(crate) fn wake(&mut self, cx: &mut Context) {
        if core::mem::take(&mut self.blocked) {
            cx.store.events.push_back(Event::Writable { peer: self.id });
        }
    }

    #[inline]
    pub(crate) fn deliver(&mut self, batch: Batch, cx: &mut Context) {
        self.counters.messages_received += u64::from(batch.count);
        self.account.held += batch.cost();
        cx.held += batch.cost();
        cx.packer.push(&mut cx.store.events, batch);
    }

    pub(crate) fn end_piece(&mut self, op: OpId, outcome: Outcome, cx: &mut Context) {
        if cx.operations.end(self.id, op, outcome, &mut cx.store) {
            self.operations -= 1;
            self.wake(cx);
        }
    }
}

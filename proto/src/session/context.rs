//! What a session works with besides its own lanes.

use crate::config::store::Config;
use crate::dialect::Dialect;
use crate::error::OpError;
use crate::event::Event;
use crate::ids::{OpId, PeerId};
use crate::lane::batch::Batch;
use crate::lane::credit::{Account, Budget};
use crate::lane::packing::Packer;
use crate::lane::store::Store;
use crate::operations::{Operations, Outcome};
use crate::pool::receive::ReceivePool;
use crate::pool::send::SendPool;
use crate::regions::Regions;
use crate::status::Counters;
use crate::wire::header::ByteOrder;
use crate::wire::name::Name;
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::ops::Range;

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
    pub(crate) untaken: u64,
    /// The cost of all messages that have arrived in part.
    pub(crate) assembling: u64,
    packer: Packer,
    pub(crate) byte_order: ByteOrder,
    pub(crate) send_queue: u64,
    pub(crate) copy_limit: u64,
    pub(crate) dialect: Dialect,
    pub(crate) eager_limit: u64,
    /// Nothing that was queued in one session goes to the next.
    pub(crate) binds_operations: bool,
}

impl Context {
    pub(crate) fn new(config: &Config, byte_order: ByteOrder) -> Context {
        let memory = config.memory_limit();
        let idle = (memory / 8).clamp(LEAST_IDLE, MOST_IDLE) as usize;
        Context {
            store: Store {
                send_pool: SendPool::new(config, idle),
                receive_pool: ReceivePool::new(idle),
                early_bytes: 0,
                regions: Regions::default(),
                events: VecDeque::new(),
                backlogs: Vec::new(),
            },
            operations: Operations::default(),
            budget: Budget::new(memory / 2, config.window()),
            untaken: 0,
            assembling: 0,
            packer: Packer::default(),
            byte_order,
            send_queue: config.send_queue(),
            copy_limit: memory / 4,
            dialect: Dialect::new(config),
            eager_limit: config.eager_limit() as u64,
            binds_operations: false,
        }
    }

    /// What a lane may queue however much the peer's other lanes have.
    #[inline]
    pub(crate) fn lane_reserve(&self) -> u64 {
        self.send_queue / 8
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
        self.account.untaken += batch.cost();
        cx.untaken += batch.cost();
        cx.packer.push(&mut cx.store.events, batch);
    }

    #[inline]
    pub(crate) fn report(
        &self,
        index: u8,
        range: Range<u64>,
        result: Result<(), OpError>,
        cx: &mut Context,
    ) {
        if !range.is_empty() {
            cx.store.events.push_back(Event::Sent { lane: self.id.lane(index), range, result });
        }
    }

    pub(crate) fn end_piece(&mut self, op: OpId, outcome: Outcome, cx: &mut Context) {
        if cx.operations.end(self.id, op, outcome, &mut cx.store) {
            self.operations -= 1;
            self.wake(cx);
        }
    }
}

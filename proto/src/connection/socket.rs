//! What a connection is in every stage of its life: its facts, and what it has yet to write.

use crate::connection::plan::{Plan, Plans};
use crate::driving::LinkInfo;
use crate::ids::ConnId;
use crate::session::lanes::Lanes;
use crate::wire::card::Carrier;
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::net::SocketAddr;

/// An outbox keeps this much room once the handshake is over.
const SMALL_OUTBOX: usize = 128;

#[derive(Debug)]
pub(crate) struct Connection {
    pub(crate) id: ConnId,
    pub(crate) carrier: Carrier,
    pub(crate) local: Option<SocketAddr>,
    pub(crate) remote: Option<SocketAddr>,
    pub(crate) streams: u16,
    pub(crate) send_buffer: u64,
    pub(crate) receive_buffer: u64,
    /// Unless 0, records with another payload protocol id are left over from an earlier connection.
    pub(crate) stamp_in: u32,
    pub(crate) stamp_out: u32,
    /// A peer has adopted it.
    pub(crate) adopted: bool,
    /// Control frames for the next plan.
    pub(crate) outbox: Vec<u8>,
    plan: Option<Box<Plan>>,
}

impl Connection {
    pub(crate) fn new(id: ConnId, carrier: Carrier, remote: Option<SocketAddr>) -> Connection {
        Connection {
            id,
            carrier,
            local: None,
            remote,
            streams: 1,
            send_buffer: 0,
            receive_buffer: 0,
            stamp_in: 0,
            stamp_out: 0,
            adopted: false,
            outbox: Vec::new(),
            plan: None,
        }
    }

    pub(crate) fn describe(&mut self, info: LinkInfo) {
        (self.local, self.remote) = (info.local, info.remote.or(self.remote));
        self.streams = info.streams;
        self.send_buffer = info.send_buffer as u64;
        self.receive_buffer = info.receive_buffer as u64;
    }

    /// Whether a record was written for this connection.
    #[inline]
    pub(crate) fn accepts(&self, stamp: u32) -> bool {
        self.stamp_in == 0 || stamp == self.stamp_in || (stamp == 0 && !self.adopted)
    }

    #[inline]
    pub(crate) fn is_flushed(&self) -> bool {
        self.plan.is_none() && self.outbox.is_empty()
    }

    /// The write that `prepare` said there is.
    #[inline]
    pub(crate) fn plan(&self) -> &Plan {
        self.plan.as_deref().expect("a write was prepared")
    }

    #[inline]
    pub(crate) fn is_writing(&self) -> bool {
        self.plan.is_some()
    }

    /// Makes the outbox, followed by `plan`, the next write, unless both are empty.
    #[inline]
    pub(crate) fn begin(&mut self, mut plan: Box<Plan>, plans: &mut Plans) {
        plan.prepend(&self.outbox);
        plan.stamp = self.stamp_out;
        self.outbox.clear();
        self.outbox.shrink_to(SMALL_OUTBOX);
        if plan.size == 0 { plans.give(plan) } else { self.plan = Some(plan) }
    }

    /// For a connection that has only its outbox to write. Returns whether there is a write.
    pub(crate) fn prepare(&mut self, plans: &mut Plans) -> bool {
        if !self.is_writing() {
            self.begin(plans.take(), plans);
        }
        self.is_writing()
    }

    /// The carrier took up to `len` bytes. Returns how many.
    #[inline]
    pub(crate) fn advance(
        &mut self,
        len: usize,
        lanes: Option<&mut Lanes>,
        plans: &mut Plans,
    ) -> usize {
        // A held write can outlive its plan, when the association restarts.
        let Some(plan) = &mut self.plan else { return 0 };
        let len = len.min(plan.size);
        plan.advance(len, lanes);
        if let Some(plan) = self.plan.take_if(|plan| plan.size == 0) {
            plans.give(plan);
        }
        len
    }

    /// Replaces the prepared write by `bytes`, its copy.
    pub(crate) fn detach(&mut self, bytes: &[u8], lanes: Option<&mut Lanes>) {
        self.plan.as_mut().expect("a write was prepared").detach(bytes, lanes);
    }

    /// Whether a write that is under way has only bytes of its own left.
    pub(crate) fn is_detached(&self) -> bool {
        self.plan.as_ref().is_some_and(|plan| !plan.uses_lanes())
    }

    /// Drops a write of lane bytes. Returns false if it has begun, as nothing can follow half a frame.
    pub(crate) fn leave_lanes(&mut self) -> bool {
        self.plan.take_if(|plan| plan.uses_lanes()).is_none_or(|plan| !plan.started)
    }
}

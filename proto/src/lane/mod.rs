//! One ordered sequence of frames in each direction: its queue, replay, credit and delivery.

mod batch;
pub(crate) mod credit;
pub(crate) mod inbound;
pub(crate) mod outbound;
pub(crate) mod packing;

pub(crate) use batch::Layout;
pub use batch::{Batch, Message};

use crate::Event;
use crate::pool::{ReceivePool, SendPool};
use crate::regions::Regions;
use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::vec::Vec;

/// What the lanes of all peers draw on, and where their results go.
#[derive(Debug)]
pub(crate) struct Store {
    pub(crate) send_pool: SendPool,
    pub(crate) receive_pool: ReceivePool,
    pub(crate) regions: Regions,
    pub(crate) events: VecDeque<Event>,
    #[expect(clippy::vec_box, reason = "lanes hold them boxed, to stay small when idle")]
    pub(crate) backlogs: Vec<Box<outbound::Backlog>>,
}

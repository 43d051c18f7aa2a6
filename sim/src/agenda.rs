//! The virtual clock, and what is due when.

use crate::ids::{EndId, NodeId};
use sctp_btl_proto::Time;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Task {
    /// A kernel looks at one end of a connection.
    Tick(EndId),
    /// The reset that this end sent arrives.
    Reset(EndId),
    /// A driver wakes.
    Turn(NodeId),
    Timer {
        node: NodeId,
        life: u32,
        token: u64,
    },
}

#[derive(Debug, Default)]
pub(crate) struct Agenda {
    now: Time,
    added: u64,
    tasks: BinaryHeap<Reverse<(Time, u64, Task)>>,
}

/// The one pending wake-up of an end or a driver. An earlier one makes a later one void.
#[derive(Debug, Default)]
pub(crate) struct Alarm(Option<Time>);

impl Agenda {
    pub(crate) fn now(&self) -> Time {
        self.now
    }

    pub(crate) fn add(&mut self, at: Time, task: Task) {
        self.added += 1;
        self.tasks.push(Reverse((at, self.added, task)));
    }

    pub(crate) fn set(&mut self, alarm: &mut Alarm, at: Time, task: Task) {
        if alarm.0.is_none_or(|set| at < set) {
            alarm.0 = Some(at);
            self.add(at, task);
        }
    }

    /// Whether the task that was just taken is the one that `alarm` stands for.
    pub(crate) fn rings(&self, alarm: &mut Alarm) -> bool {
        alarm.0.take_if(|at| *at == self.now).is_some()
    }

    /// Moves the clock to the next task, or to `until` if that comes first.
    pub(crate) fn next(&mut self, until: Time) -> Option<Task> {
        match self.tasks.peek() {
            Some(&Reverse((at, _, task))) if at <= until => {
                self.tasks.pop();
                self.now = self.now.max(at);
                Some(task)
            }
            _ => {
                self.now = self.now.max(until);
                None
            }
        }
    }
}

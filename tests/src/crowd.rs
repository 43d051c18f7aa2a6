//! More peers than there could be processes.

use crate::{Host, Node, PATIENCE, Setup, sockets};
use sctp_btl_poll::{Driver, Event, PeerChange};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Under emulation, one crowd starves another past the time-outs that it tests.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

/// Drivers inside the test's own process, ranks 1 and up, that all talk to one node.
pub struct Crowd<'a> {
    host: &'a Host,
    members: Vec<Member>,
    _alone: MutexGuard<'static, ()>,
}

struct Member {
    driver: Driver,
    request: Vec<u8>,
    answered: bool,
}

impl std::fmt::Debug for Crowd<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let answered = self.members.iter().filter(|member| member.answered).count();
        write!(f, "{answered} of {} were answered", self.members.len())
    }
}

impl<'a> Crowd<'a> {
    /// Makes `count` peers, each of which dials `server` with a message of its own.
    pub fn dial(host: &'a Host, setup: &Setup, count: u32, server: &Node) -> Crowd<'a> {
        let _alone = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        sockets::allow_many();
        let member = |rank| {
            let mut driver = Driver::bind(setup.config(), Setup::name(rank), setup.auth()).unwrap();
            server.add(driver.card());
            let peer = driver.transport().add_peer(&server.card).unwrap();
            let request = format!("from rank {rank}").into_bytes();
            driver.transport().send(peer.lane(0), 1, &[&request]).unwrap();
            driver.flush().unwrap();
            Member { driver, request, answered: false }
        };
        Crowd { host, members: host.enter(|| (1..=count).map(member).collect()), _alone }
    }

    /// Gives every member one turn. None may be given up or get a wrong answer.
    pub fn turn(&mut self) {
        let members = &mut self.members;
        self.host.enter(|| members.iter_mut().for_each(Member::turn));
    }

    /// Turns until each has its message back from a server that echoes.
    pub fn until_answered(&mut self) {
        let waiting = |crowd: &Self| crowd.members.iter().filter(|m| !m.answered).count();
        let mut progress = Instant::now();
        while let before @ 1.. = waiting(self) {
            self.turn();
            if waiting(self) < before {
                progress = Instant::now();
            }
            assert!(progress.elapsed() < PATIENCE, "only {self:?}");
        }
    }
}

impl Member {
    fn turn(&mut self) {
        self.driver.turn(Some(Duration::ZERO)).unwrap();
        while let Some(event) = self.driver.poll_event() {
            match event {
                Event::Messages(batch) => {
                    for message in batch.iter() {
                        assert_eq!((message.data, self.answered), (&self.request[..], false));
                        self.answered = true;
                    }
                }
                Event::Peer { change: PeerChange::Failed(failure), .. } => panic!("{failure}"),
                _ => {}
            }
        }
    }
}

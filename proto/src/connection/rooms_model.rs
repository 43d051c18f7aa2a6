//! The lobby's rooms against a plain list of who waits, since when.

use crate::connection::rooms::{Rooms, Stage, Ticket};
use crate::ids::ConnId;
use crate::time::Time;
use alloc::vec::Vec;
use core::time::Duration;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestCaseResult;

const PATIENCE: Duration = Duration::from_secs(8);
/// Time counts up to this much between two looks at the timer.
const LONGEST_LOOK: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
enum Step {
    Enter {
        shared: bool,
        stage: Stage,
    },
    Greet(Index),
    Leave(Index),
    /// The timer fires this many milliseconds late.
    Fire(u64),
    /// Up to this many milliseconds pass, but never the timer's time.
    Wait(u64),
}

struct Guest {
    conn: ConnId,
    ticket: Ticket,
    shared: bool,
    stage: Stage,
    /// The time that it has waited while the process was polling.
    waited: Duration,
}

struct Model {
    rooms: Rooms,
    /// Oldest first.
    guests: Vec<Guest>,
    now: Time,
}

impl Model {
    fn unproven(&self, shared: bool) -> impl Iterator<Item = &Guest> {
        self.guests.iter().filter(move |it| it.shared == shared && it.stage != Stage::Adopted)
    }

    fn remove(&mut self, conn: ConnId) -> Guest {
        let place = self.guests.iter().position(|guest| guest.conn == conn);
        let guest = self.guests.remove(place.expect("it names one who waits"));
        self.rooms.leave(guest.ticket);
        guest
    }

    fn make_room(&mut self, shared: bool) -> TestCaseResult {
        let victim = self.rooms.victim(shared).expect("a full lobby has a victim");
        let kind = self.unproven(shared).find(|guest| guest.conn == victim).map(|it| it.stage);
        let (alike, others): (Vec<_>, Vec<_>) =
            self.unproven(shared).partition(|guest| Some(guest.stage) == kind);
        prop_assert_eq!(alike.first().map(|oldest| oldest.conn), Some(victim));
        prop_assert!(alike.len() >= others.len(), "a flood displaces the other kind");
        self.remove(victim);
        Ok(())
    }

    fn pass(&mut self, polled: Duration, unpolled: Duration) -> TestCaseResult {
        self.now = self.now + polled + unpolled;
        self.guests.iter_mut().for_each(|guest| guest.waited += polled);
        for conn in self.rooms.expired(self.now) {
            prop_assert!(self.remove(conn).waited >= PATIENCE, "one was ended early");
        }
        prop_assert!(self.guests.iter().all(|guest| guest.waited <= PATIENCE + LONGEST_LOOK));
        Ok(())
    }

    fn step(&mut self, conn: ConnId, step: Step) -> TestCaseResult {
        let until_due = self.rooms.deadline().map_or(PATIENCE, |due| due.since(self.now));
        match step {
            Step::Enter { shared, stage } => {
                if stage != Stage::Adopted && self.rooms.is_full(shared) {
                    self.make_room(shared)?;
                }
                let ticket = self.rooms.enter(self.now, conn, shared, stage);
                self.guests.push(Guest { conn, ticket, shared, stage, waited: Duration::ZERO });
            }
            Step::Greet(_) | Step::Leave(_) if self.guests.is_empty() => {}
            Step::Greet(index) => {
                let guest = index.get_mut(&mut self.guests);
                if guest.stage == Stage::Silent {
                    self.rooms.promote(&mut guest.ticket);
                    guest.stage = Stage::Greeted;
                }
            }
            Step::Leave(index) => _ = self.remove(index.get(&self.guests).conn),
            Step::Fire(late) => self.pass(until_due, Duration::from_millis(late))?,
            Step::Wait(millis) => {
                self.pass(Duration::from_millis(millis).min(until_due / 2), Duration::ZERO)?;
            }
        }
        Ok(())
    }
}

fn step() -> impl Strategy<Value = Step> {
    let stage = prop::sample::select(&[Stage::Silent, Stage::Silent, Stage::Adopted][..]);
    prop_oneof![
        6 => (prop::bool::weighted(0.2), stage).prop_map(|(shared, stage)| Step::Enter { shared, stage }),
        4 => any::<Index>().prop_map(Step::Greet),
        1 => any::<Index>().prop_map(Step::Leave),
        3 => prop_oneof![Just(0), 0..3_600_000u64].prop_map(Step::Fire),
        2 => (0..900u64).prop_map(Step::Wait),
    ]
}

proptest! {
    #[test]
    fn strangers_are_bounded_in_number_and_in_polled_time(
        descriptors in 0..40usize,
        steps in prop::collection::vec(step(), 0..200),
    ) {
        let rooms = Rooms::new(descriptors, PATIENCE);
        let mut model = Model { rooms, guests: Vec::new(), now: Time::ZERO };
        let most = (descriptors / 4).max(4);
        for (number, step) in (1..).zip(steps) {
            model.step(ConnId::from_bits(1 << 32 | number), step)?;
            prop_assert_eq!(model.rooms.len(), model.guests.len());
            prop_assert_eq!(model.rooms.deadline().is_some(), !model.guests.is_empty());
            prop_assert_eq!(model.rooms.is_full(false), model.unproven(false).count() == most);
            prop_assert!(!model.rooms.is_full(true), "the shared socket takes no descriptors");
        }
    }
}

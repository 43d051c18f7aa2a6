//! The poll driver inside a host's own poll loop, woken from another thread.
//!
//! The host watches a pipe of its own beside the driver's descriptors. A worker thread hands it
//! numbers to send; a peer squares each; and the pipe tells the host to stop.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use sctp_btl_poll::{Auth, Config, Driver, Event, Lane, Name, PeerChange};
use std::io::{PipeReader, pipe};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::Duration;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const NUMBER: u8 = 1;

fn host_loop(
    mut driver: Driver,
    lane: Lane,
    (requests, replies): (Receiver<u8>, Sender<Vec<u8>>),
    stop: PipeReader,
) -> Result {
    loop {
        let mut watched = vec![PollFd::new(&stop, PollFlags::IN)];
        for (fd, interest) in driver.interests() {
            let mut flags = PollFlags::empty();
            flags.set(PollFlags::IN, interest.read);
            flags.set(PollFlags::OUT, interest.write);
            watched.push(PollFd::from_borrowed_fd(fd, flags));
        }
        poll(&mut watched, driver.timeout().map(Timespec::try_from).transpose()?.as_ref())?;
        if !watched[0].revents().is_empty() {
            return Ok(driver.close(Duration::from_secs(5))?);
        }

        // The turn uses up the wake, so look for the other thread's work after it.
        driver.turn(Some(Duration::ZERO))?;
        for number in requests.try_iter() {
            driver.transport().send(lane, NUMBER, &[&[number]])?;
        }
        while let Some(event) = driver.poll_event() {
            if let Event::Messages(batch) = event {
                batch.iter().try_for_each(|message| replies.send(message.data.to_vec()))?;
            }
        }
    }
}

/// The peer lets the driver do the waiting, and answers from a handler.
fn square(mut driver: Driver) -> Result {
    driver.on_tag(NUMBER, |transport, lane, data| {
        let square = u16::from(data[0]).pow(2).to_be_bytes();
        transport.send(lane, NUMBER, &[&square]).expect("one reply at a time always fits");
    });
    loop {
        driver.turn(None)?;
        while let Some(event) = driver.poll_event() {
            if let Event::Peer { change: PeerChange::Closed, .. } = event {
                return Ok(());
            }
        }
    }
}

fn main() -> Result {
    let loopback = ["127.0.0.1:0".parse()?];
    let bind =
        |rank| Driver::bind_to(Config::default(), Name::new(7, rank), Auth::key("k"), &loopback);
    let (mut hosted, mut peer) = (bind(0)?, bind(1)?);
    let lane = hosted.transport().add_peer(peer.card())?.lane(0);
    peer.transport().add_peer(hosted.card())?;

    let ((ask, requests), (replies, answers)) = (channel(), channel());
    let (waker, (stop, keep_going)) = (hosted.waker(), pipe()?);
    let host = thread::spawn(move || host_loop(hosted, lane, (requests, replies), stop));
    let peer = thread::spawn(move || square(peer));
    for number in 0..=255 {
        ask.send(number)?;
        waker.wake();
        assert_eq!(answers.recv()?, u16::from(number).pow(2).to_be_bytes());
    }
    drop(keep_going);
    [host, peer].into_iter().try_for_each(|thread| thread.join().expect("no panic"))?;
    println!("256 numbers came back squared");
    Ok(())
}

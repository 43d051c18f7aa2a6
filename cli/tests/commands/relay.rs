//! A TCP relay that resets its connections, or spoils the data, at chosen bytes.

use crate::process::fresh_address;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::sockopt::set_socket_linger;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

/// How many bytes a connection may carry to the listener, and how many back.
pub(crate) type Allowance = [usize; 2];

pub(crate) struct Relay {
    pub(crate) address: SocketAddr,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    resets: AtomicUsize,
    carried: [AtomicUsize; 2],
    spoil_at: OnceLock<usize>,
    stop: AtomicBool,
}

impl Relay {
    /// Serves one connection at a time. Those past the end of `allowances` are left alone.
    pub(crate) fn start(to: SocketAddr, allowances: Vec<Allowance>) -> Relay {
        let listener = TcpListener::bind(fresh_address()).unwrap();
        let relay = Relay { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = relay.state.clone();
        thread::spawn(move || {
            let mut allowances = allowances.into_iter();
            for near in listener.incoming().flatten().take_while(|_| !state.stop.load(SeqCst)) {
                let Ok(far) = TcpStream::connect(to) else { continue };
                let _ = carry([near, far], allowances.next().unwrap_or([usize::MAX; 2]), &state);
            }
        });
        relay
    }

    /// Inverts the byte at this offset of all that goes to the listener.
    pub(crate) fn spoil(&self, offset: usize) {
        self.state.spoil_at.set(offset).unwrap();
    }

    pub(crate) fn resets(&self) -> usize {
        self.state.resets.load(SeqCst)
    }

    pub(crate) fn carried(&self) -> Allowance {
        self.state.carried.each_ref().map(|bytes| bytes.load(SeqCst))
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.state.stop.store(true, SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}

fn carry(ends: [TcpStream; 2], mut left: Allowance, state: &State) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    ends.iter().try_for_each(|end| end.set_nodelay(true))?;
    loop {
        let mut watched = ends.each_ref().map(|end| PollFd::new(end, PollFlags::IN));
        poll(&mut watched, None)?;
        for from in (0..2).filter(|from| !watched[*from].revents().is_empty()) {
            let read = (&ends[from]).read(&mut buffer)?;
            let passed = read.min(left[from]);
            let before = state.carried[from].fetch_add(passed, SeqCst);
            let spoilt = state.spoil_at.get().and_then(|offset| offset.checked_sub(before));
            if let Some(index) = spoilt.filter(|index| from == 0 && *index < passed) {
                buffer[index] = !buffer[index];
            }
            (&ends[1 - from]).write_all(&buffer[..passed])?;
            left[from] -= passed;
            if passed < read {
                state.resets.fetch_add(1, SeqCst);
                return Ok(ends
                    .iter()
                    .try_for_each(|end| set_socket_linger(end, Some(Duration::ZERO)))?);
            }
            if read == 0 {
                return Ok(());
            }
        }
    }
}

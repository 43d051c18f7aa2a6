//! The conditions that a node puts on its own process.

use crate::{Lack, Setup};
use libc::{c_int, c_long, c_ulong};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction, signal};
use std::mem::offset_of;
use std::sync::atomic::{AtomicU64, Ordering};

static SIGNALS: AtomicU64 = AtomicU64::new(0);

extern "C" fn count_signal(_: i32) {
    SIGNALS.fetch_add(1, Ordering::Relaxed);
}

pub(super) fn signals() -> u64 {
    SIGNALS.load(Ordering::Relaxed)
}

pub(super) fn apply(setup: &Setup) {
    // Without SA_RESTART, SIGUSR1 interrupts calls. SIGPIPE kills, as it does a C program.
    let count =
        SigAction::new(SigHandler::Handler(count_signal), SaFlags::empty(), SigSet::empty());
    // SAFETY: the one handler only adds to an atomic.
    unsafe {
        sigaction(Signal::SIGUSR1, &count).unwrap();
        signal(Signal::SIGPIPE, SigHandler::SigDfl).unwrap();
    }
    if let Some(limit) = setup.descriptors {
        setrlimit(Resource::RLIMIT_NOFILE, limit, limit).unwrap();
    }
    match setup.lacks {
        Some(Lack::Sctp) => refuse_sctp(libc::SYS_socket, 2, libc::EPROTONOSUPPORT),
        Some(Lack::SctpOptions) => refuse_sctp(libc::SYS_setsockopt, 1, libc::ENOPROTOOPT),
        None => {}
    }
}

pub(super) fn leave_signals_to_the_driver() {
    SigSet::from(Signal::SIGUSR1).thread_block().unwrap();
}

/// Makes a system call fail with `error` when the argument at `position` names SCTP.
fn refuse_sctp(call: c_long, position: usize, error: c_int) {
    let step = |code: u32, k: u32, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let load = |at: usize| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, at as u32, 0);
    let skip_unless = |value, steps| step(libc::BPF_JMP | libc::BPF_JEQ, value, steps);
    let mut steps = [
        load(offset_of!(libc::seccomp_data, nr)),
        skip_unless(call as u32, 3),
        load(offset_of!(libc::seccomp_data, args) + position * 8),
        skip_unless(libc::IPPROTO_SCTP as u32, 1),
        step(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | error as u32, 0),
        step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let [off, on, mode] = [0, 1, libc::SECCOMP_MODE_FILTER].map(c_ulong::from);
    // SAFETY: `program` and the steps that it points to outlive the call, which copies them.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, on, off, off, off), 0);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program), 0);
    }
}

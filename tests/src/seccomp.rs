//! A kernel that refuses some system calls to this process and to what it starts.

use libc::{c_int, c_long, c_ulong};
use std::mem::offset_of;

/// Makes a system call fail with `error` when it has each of `arguments`, a position and a value.
pub fn refuse(call: c_long, arguments: &[(usize, c_int)], error: c_int) {
    let step = |code: u32, k: u32, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let place = |position: usize| offset_of!(libc::seccomp_data, args) + position * 8;
    let mut tests = vec![(offset_of!(libc::seccomp_data, nr), call as u32)];
    tests.extend(arguments.iter().map(|&(position, value)| (place(position), value as u32)));
    let mut steps = Vec::new();
    for (later, (at, value)) in (0..tests.len() as u8).rev().zip(tests) {
        steps.push(step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, at as u32, 0));
        steps.push(step(libc::BPF_JMP | libc::BPF_JEQ, value, 2 * later + 1));
    }
    steps.push(step(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | error as u32, 0));
    steps.push(step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0));
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let [off, on, mode] = [0, 1, libc::SECCOMP_MODE_FILTER].map(c_ulong::from);
    // SAFETY: `program` and the steps that it points to outlive the call, which copies them.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, on, off, off, off), 0);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program), 0);
    }
}

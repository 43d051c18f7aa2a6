//! Moving the bytes, and taking events.

use super::types::{Event, Handle};
use crate::endpoint::{self, Endpoint};
use crate::error::Error;
use crate::pointers::Output;
use crate::registry::{enter, guarded, locked};
use std::ffi::c_int;
use std::time::Duration;

/// Writes, reads and fires timers. Returns how many events it stored, at most `capacity`. Pass
/// `sizeof *events`. It waits up to `timeout_ms` for the first: 0 never sleeps, and -1 has no
/// limit. A signal does not end the wait. One thread at a time may poll a transport.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sctp_btl_poll(
    transport: *mut Handle,
    events: *mut Event,
    capacity: c_int,
    event_size: usize,
    timeout_ms: c_int,
) -> c_int {
    enter(transport, |progress| {
        if capacity < 1 {
            return Err(Error::invalid("capacity must be at least 1"));
        }
        // SAFETY: lent for this call.
        let mut out = unsafe { Output::new(events, capacity as usize, event_size) }?;
        endpoint::poll(progress, &mut out, timeout_ms.try_into().ok().map(Duration::from_millis))?;
        Ok(out.len() as c_int)
    })
}

/// Dials, and writes what is queued as far as the kernel takes it. It reads nothing.
#[unsafe(no_mangle)]
pub extern "C" fn sctp_btl_flush(transport: *mut Handle) -> c_int {
    locked(transport, |endpoint| Ok(endpoint.driver.flush()?))
}

/// Makes the poll that is waiting, or else the next that finds no event, return 0.
#[unsafe(no_mangle)]
pub extern "C" fn sctp_btl_wake(transport: *mut Handle) -> c_int {
    guarded(transport, |guard| {
        endpoint::wake(guard);
        Ok(())
    })
}

/// Returns a descriptor that is readable whenever a poll has work, timers included. Watch it, by
/// level or by edge, and then poll once with a timeout of 0. Do not read or close it.
#[unsafe(no_mangle)]
pub extern "C" fn sctp_btl_descriptor(transport: *mut Handle) -> c_int {
    locked(transport, Endpoint::descriptor)
}

//! Sends.

use super::types::{Handle, Peer, Release};
use crate::completions::{Cookie, Receipt};
use crate::endpoint::Endpoint;
use crate::error::Result;
use crate::pointers::lend;
use crate::registry::locked;
use sctp_btl_driver::Loan;
use sctp_btl_epoll::{Bytes, Lane};
use std::ffi::{c_int, c_void};

#[inline(always)]
fn copy(endpoint: &mut Endpoint, to: Lane, tag: u8, parts: &[&[u8]], cookie: Cookie) -> Result {
    let number = endpoint.transport().send(to, tag, parts)?;
    if !cookie.0.is_null() {
        endpoint.mailbox.completions.add_send(to, number, Receipt::new(cookie));
    }
    Ok(())
}

/// Queues a copy of a message. The next poll or flush writes it.
/// SCTP_BTL_EVENT_DONE follows when the peer has it. With a null cookie that comes only after a
/// failure, and then one event may stand for as many sends as its value says.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sctp_btl_send(
    transport: *mut Handle,
    peer: Peer,
    lane: u8,
    tag: u8,
    data: *const c_void,
    size: usize,
    cookie: *mut c_void,
) -> c_int {
    locked(transport, |endpoint| {
        // SAFETY: lent for this call, which copies it.
        let data = unsafe { lend(data, size, "data") }?.as_static();
        copy(endpoint, endpoint.lane(peer, lane, tag)?, tag, &[data], Cookie(cookie))
    })
}

/// As sctp_btl_send, for one message made of a head and a body.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sctp_btl_send_parts(
    transport: *mut Handle,
    peer: Peer,
    lane: u8,
    tag: u8,
    head: *const c_void,
    head_size: usize,
    body: *const c_void,
    body_size: usize,
    cookie: *mut c_void,
) -> c_int {
    locked(transport, |endpoint| {
        // SAFETY: lent for this call, which copies them.
        let parts = unsafe { [lend(head, head_size, "head")?, lend(body, body_size, "body")?] };
        copy(
            endpoint,
            endpoint.lane(peer, lane, tag)?,
            tag,
            &parts.map(Loan::as_static),
            Cookie(cookie),
        )
    })
}

/// Queues a message whose head is copied. Above eager_limit its body is not, so leave that
/// unchanged until `release` is called, or if that is null, until SCTP_BTL_EVENT_DONE.
/// Unless this call fails, `release` runs once with the cookie, inside a poll or the close, and
/// before the event is returned. It may make any call but close, and a poll of this transport.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sctp_btl_send_in_place(
    transport: *mut Handle,
    peer: Peer,
    lane: u8,
    tag: u8,
    head: *const c_void,
    head_size: usize,
    body: *const c_void,
    body_size: usize,
    release: Release,
    cookie: *mut c_void,
) -> c_int {
    locked(transport, |endpoint| {
        // SAFETY: the head is lent for this call, and the body and the callback until the release.
        let (head, body, receipt) = unsafe {
            let receipt = Receipt::with_release(Cookie(cookie), release);
            (lend(head, head_size, "head")?, lend(body, body_size, "body")?, receipt)
        };
        let to = endpoint.lane(peer, lane, tag)?;
        let number = endpoint.transport().send_bytes(
            to,
            tag,
            head.as_static(),
            &Bytes::from_static(body.as_static()),
        )?;
        endpoint.mailbox.completions.add_send(to, number, receipt);
        Ok(())
    })
}

//! The Rust half of the Open MPI component: the functions that `shim/engine.h` declares.
//!
//! A panic cannot leave an `extern "C"` function: it prints its message and aborts the process,
//! and the launcher then ends the job.

mod engine;
mod memory;
mod parameters;
mod progress;
mod shim;

use engine::{Engine, Work};
use memory::{Handle, Loan};
use progress::with_engine;
use sctp_btl_epoll::{
    Auth, Card, CarrierChoice, Driver, Name, PeerId, RegionId, Rights, Wire, sctp_support,
};
use shim::Token;
use std::error::Error;
use std::ffi::{CStr, c_char, c_int};
use std::time::Duration;

/// Every rank has passed MPI_Finalize's fence by then, so only a spawned job waits this long.
const GOODBYE_LIMIT: Duration = Duration::from_secs(5);

/// Room for ob1's headers. Its own complaint about less often gets lost on the way to the launcher.
const LEAST_EAGER_LIMIT: usize = 64;

#[unsafe(no_mangle)]
extern "C" fn sctp_btl_list_parameters() {
    parameters::declare();
}

fn bind(name: Name) -> Result<Driver, Box<dyn Error>> {
    let config = parameters::config()?;
    if config.wire() != Wire::Native {
        return Err("btl_sctp_wire must be native: the classic wire has no key or get".into());
    }
    if config.eager_limit() < LEAST_EAGER_LIMIT {
        let why = format!("btl_sctp_eager_limit must be at least {LEAST_EAGER_LIMIT} for Open MPI");
        return Err(why.into());
    }
    if name.rank == 0
        && config.carrier() == CarrierChoice::Auto
        && let Err(why) = sctp_support()
    {
        shim::say(shim::ALWAYS, &format!("using TCP: {why}"));
    }
    // No socket is read before the key is set.
    Ok(Driver::bind(config, name, Auth::none())?)
}

#[unsafe(no_mangle)]
extern "C" fn sctp_btl_start(job: u32, rank: u32) {
    match bind(Name::new(job, rank)) {
        Ok(driver) => *progress::slot() = Some(Engine::new(driver)),
        Err(error) => shim::fail(&error.to_string()),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sctp_btl_number(parameter: *const c_char) -> u64 {
    // SAFETY: the shim passes a literal.
    let parameter = unsafe { CStr::from_ptr(parameter) }.to_string_lossy();
    let text = with_engine(|engine| engine.driver.transport().config().get(&parameter));
    text.and_then(|text| text.parse().ok()).expect("the shim asks only for numeric parameters")
}

#[unsafe(no_mangle)]
extern "C" fn sctp_btl_card(size: &mut usize) -> *const u8 {
    with_engine(|engine| {
        *size = engine.card.len();
        engine.card.as_ptr()
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sctp_btl_set_key(key: *const u8, size: usize) {
    // SAFETY: lent for this call.
    let auth = Auth::key(unsafe { Loan::new(key, size) }.as_static());
    with_engine(|engine| {
        engine.driver.transport().set_auth(auth);
        // Open MPI adds a peer on another node only when it first sends to it.
        engine.driver.transport().accept_any(true);
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sctp_btl_add_peer(card: *const u8, size: usize, peer: &mut u64) -> bool {
    // SAFETY: lent for this call.
    let added = match Card::from_bytes(unsafe { Loan::new(card, size) }.as_static()) {
        Ok(card) => with_engine(|engine| engine.add_peer(&card)).map_err(|why| why.to_string()),
        Err(why) => Err(format!("a peer's card is unreadable: {why}")),
    };
    added.map(|id| *peer = id.to_bits()).inspect_err(|why| shim::say(shim::ALWAYS, why)).is_ok()
}

#[unsafe(no_mangle)]
extern "C" fn sctp_btl_progress() -> c_int {
    progress::progress().try_into().unwrap_or(c_int::MAX)
}

#[unsafe(no_mangle)]
extern "C" fn sctp_btl_stop() {
    let engine = progress::slot().take();
    if let Some(Err(error)) = engine.map(|mut engine| engine.driver.close(GOODBYE_LIMIT)) {
        shim::say(shim::ALWAYS, &format!("cannot say goodbye: {error}"));
    }
}

fn submit(peer: u64, work: Work, token: Token) -> bool {
    with_engine(|engine| engine.submit(PeerId::from_bits(peer), work, token))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sctp_btl_send(
    peer: u64,
    tag: u8,
    head: *const u8,
    head_size: usize,
    body: *const u8,
    body_size: usize,
    token: Token,
) -> bool {
    // SAFETY: lent until the completion.
    let (head, body) = unsafe { (Loan::new(head, head_size), Loan::new(body, body_size)) };
    submit(peer, Work::Send { tag, head, body }, token)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sctp_btl_send_now(
    peer: u64,
    tag: u8,
    head: *const u8,
    head_size: usize,
    body: *const u8,
    body_size: usize,
) -> bool {
    // SAFETY: lent for this call, which copies them.
    let parts = unsafe { [Loan::new(head, head_size), Loan::new(body, body_size)] };
    with_engine(|engine| engine.send_now(PeerId::from_bits(peer), tag, &parts.map(Loan::as_static)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sctp_btl_register(
    base: *mut u8,
    size: usize,
    read: bool,
    write: bool,
    atomic: bool,
    handle: *mut Handle,
) -> u64 {
    let rights = [(read, Rights::READ), (write, Rights::WRITE), (atomic, Rights::ATOMIC)]
        .into_iter()
        .fold(Rights::NONE, |all, (asked, right)| if asked { all | right } else { all });
    // SAFETY: lent until it is deregistered, which Open MPI does after the last operation on it.
    let memory = Box::new(unsafe { Loan::new(base, size) });
    let (region, remote) = with_engine(|engine| engine.driver.transport().register(memory, rights));
    // SAFETY: the shim passes room for a handle.
    unsafe { handle.write(Handle::new(remote, base.addr() as u64)) };
    region.to_bits()
}

#[unsafe(no_mangle)]
extern "C" fn sctp_btl_deregister(region: u64) {
    // ob1 may release a request's registration after the module's end.
    if let Some(engine) = &mut *progress::slot() {
        engine.deregister(RegionId::from_bits(region));
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sctp_btl_put(
    peer: u64,
    handle: &Handle,
    address: u64,
    from: *const u8,
    size: usize,
    token: Token,
) {
    // SAFETY: lent until the completion.
    let from = unsafe { Loan::new(from, size) };
    submit(peer, Work::Put { at: handle.locate(address), from }, token);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sctp_btl_get(
    peer: u64,
    handle: &Handle,
    address: u64,
    into: *mut u8,
    size: usize,
    token: Token,
) {
    // SAFETY: lent, for writing, until the completion.
    let into = unsafe { Loan::new(into, size) };
    submit(peer, Work::Get { at: handle.locate(address), into }, token);
}

#[unsafe(no_mangle)]
extern "C" fn sctp_btl_fetch_add(
    peer: u64,
    handle: &Handle,
    address: u64,
    value: u64,
    token: Token,
) {
    submit(peer, Work::FetchAdd { at: handle.locate(address), value }, token);
}

#[unsafe(no_mangle)]
extern "C" fn sctp_btl_compare_swap(
    peer: u64,
    handle: &Handle,
    address: u64,
    expected: u64,
    new: u64,
    token: Token,
) {
    submit(peer, Work::CompareSwap { at: handle.locate(address), expected, new }, token);
}

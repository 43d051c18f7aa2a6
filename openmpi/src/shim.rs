//! Calls into the C half. No lock may be held across any of them: Open MPI calls straight back.

use std::ffi::{CStr, CString, c_char, c_int};

unsafe extern "C" {
    fn sctp_btl_shim_declare(parameter: *const c_char, initial: *const c_char, help: *const c_char);
    fn sctp_btl_shim_given(parameter: *const c_char) -> *const c_char;
    fn sctp_btl_shim_deliver(tag: u8, data: *const u8, size: usize);
    fn sctp_btl_shim_say(verbosity: c_int, text: *const c_char);
    fn sctp_btl_shim_fail(text: *const c_char) -> !;
}

/// The verbosity of what every user is told.
pub(crate) const ALWAYS: c_int = 0;
/// The verbosity of what `btl_base_verbose` adds.
pub(crate) const VERBOSE: c_int = 1;

#[repr(C)]
struct Completion {
    complete: unsafe extern "C" fn(*mut Completion, u64),
}

/// The shim's record of one operation, to be completed once.
#[derive(Debug)]
#[repr(transparent)]
pub(crate) struct Token(*mut Completion);

// SAFETY: Open MPI takes a completion on any thread that calls in.
unsafe impl Send for Token {}

impl Token {
    pub(crate) fn complete(self, value: u64) {
        // SAFETY: only the shim makes tokens, and each lives until this call, which consumes it.
        unsafe { ((*self.0).complete)(self.0, value) }
    }
}

fn c_text(text: &str) -> CString {
    CString::new(text).expect("texts come from C strings and literals, which hold no NUL")
}

pub(crate) fn declare(parameter: &str, initial: &str, help: &str) {
    let [parameter, initial, help] = [parameter, initial, help].map(c_text);
    // SAFETY: three C strings, which Open MPI copies.
    unsafe { sctp_btl_shim_declare(parameter.as_ptr(), initial.as_ptr(), help.as_ptr()) }
}

/// A declared parameter's value, if the user set it.
pub(crate) fn given(parameter: &str) -> Option<String> {
    // SAFETY: it takes a C string, and returns null or one that lives as long as the component.
    unsafe {
        let value = sctp_btl_shim_given(c_text(parameter).as_ptr());
        (!value.is_null()).then(|| CStr::from_ptr(value).to_string_lossy().into_owned())
    }
}

pub(crate) fn deliver(tag: u8, data: &[u8]) {
    // SAFETY: the receiver reads the bytes only during the call.
    unsafe { sctp_btl_shim_deliver(tag, data.as_ptr(), data.len()) }
}

pub(crate) fn say(verbosity: c_int, text: &str) {
    // SAFETY: a C string, read only during the call.
    unsafe { sctp_btl_shim_say(verbosity, c_text(text).as_ptr()) }
}

/// Prints the text and ends the job.
pub(crate) fn fail(text: &str) -> ! {
    // SAFETY: a C string; the process exits without unwinding.
    unsafe { sctp_btl_shim_fail(c_text(text).as_ptr()) }
}

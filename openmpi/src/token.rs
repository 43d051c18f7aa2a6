//! The shim's record of one operation, to be completed once.

#[repr(C)]
struct Completion {
    complete: unsafe extern "C" fn(*mut Completion, bool, u64),
}

#[derive(Debug)]
#[repr(transparent)]
pub(crate) struct Token(*mut Completion);

// SAFETY: Open MPI takes a completion on any thread that calls in.
unsafe impl Send for Token {}

impl Token {
    /// Calls into Open MPI, which may call straight back. `None` is a failure.
    pub(crate) fn complete(self, value: Option<u64>) {
        // SAFETY: only the shim makes tokens, and each lives until this call, which consumes it.
        unsafe { ((*self.0).complete)(self.0, value.is_some(), value.unwrap_or(0)) }
    }
}

//! Names the shared library for the loader.

fn main() {
    // nodelete: thread-local destructors may run after a dlclose.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libsctp_btl.so.1,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}

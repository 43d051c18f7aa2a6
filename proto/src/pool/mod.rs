//! Buffers that are reused, in sizes that are powers of two.

mod class;
pub(crate) mod receive;
pub(crate) mod send;

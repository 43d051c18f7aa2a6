//! The parameters, typed and by name.

pub(crate) mod error;
pub(crate) mod filter;
#[cfg(feature = "arbitrary")]
mod generate;
mod setters;
pub(crate) mod store;
pub(crate) mod table;
pub(crate) mod typed;
pub(crate) mod value;

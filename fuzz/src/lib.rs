//! Inputs that several targets share.

mod frames;
mod style;

pub use frames::{Frame, Number, Scene};
pub use style::{Style, network};

//! What passes between the core and a driver.

pub use crate::driving::{Action, Input, Link, LinkInfo, Notice, Origin, PathState, Socket};
pub use crate::ids::{AssocId, ConnId};
pub use crate::offer::{Held, Offer};
pub use crate::recv_buf::RecvBuf;

//! The bytes that processes exchange; `docs/wire.md` is the specification.

mod card;
mod card_text;
pub(crate) mod classic;
pub(crate) mod control;
mod cursor;
mod header;
pub(crate) mod hello;
mod name;
pub(crate) mod request;

pub(crate) use card::{Address, MAX_ADDRESSES};
pub use card::{Card, CardError, Carrier};
pub(crate) use header::kind;
pub use header::{ByteOrder, Header};
pub use name::Name;

const SHORT_BODY: crate::Fault = crate::Fault::Malformed("the body is too short");

/// A lane's number on the wire: requests, replies, then the application's lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WireLane(pub(crate) u16);

impl WireLane {
    pub(crate) const REQUESTS: WireLane = WireLane(0);
    pub(crate) const REPLIES: WireLane = WireLane(1);
    const FIRST_USER: u16 = 2;

    pub(crate) const fn user(index: u8) -> WireLane {
        WireLane(Self::FIRST_USER + index as u16)
    }

    pub(crate) fn checked(number: u16) -> Result<WireLane, crate::Fault> {
        if number > Self::user(u8::MAX).0 {
            return Err(crate::Fault::Malformed("no such lane"));
        }
        Ok(WireLane(number))
    }

    pub(crate) fn user_index(self) -> Option<u8> {
        self.0.checked_sub(Self::FIRST_USER).map(|index| index as u8)
    }

    /// The lane whose acknowledgement rides on this one's data. Requests and replies answer each
    /// other, so that neither can overtake the acknowledgement that made room for it.
    pub(crate) fn answers(self) -> WireLane {
        if self.0 < Self::FIRST_USER { WireLane(self.0 ^ 1) } else { self }
    }
}

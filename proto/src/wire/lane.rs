use crate::error::Fault;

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

    pub(crate) fn checked(number: u16) -> Result<WireLane, Fault> {
        if number > Self::user(u8::MAX).0 {
            return Err(Fault::Malformed("no such lane"));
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

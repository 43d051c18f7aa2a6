//! From an error to a message and an exit status.

use sctp_btl_driver::settings::{AddressError, SettingsError};
use std::fmt;
use std::process::ExitCode;

pub(crate) const BAD_USAGE: u8 = 2;

#[derive(Debug)]
struct Usage(String);

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

/// An error in what the user asked for, as opposed to one in doing it.
pub(crate) fn usage(message: impl fmt::Display) -> anyhow::Error {
    Usage(message.to_string()).into()
}

pub(crate) fn status(result: anyhow::Result<()>) -> ExitCode {
    let Err(error) = result else { return ExitCode::SUCCESS };
    log::error!("{error:#}");
    if error.is::<Usage>() || error.is::<SettingsError>() || error.is::<AddressError>() {
        ExitCode::from(BAD_USAGE)
    } else {
        ExitCode::FAILURE
    }
}

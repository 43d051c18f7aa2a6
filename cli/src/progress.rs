//! One line on a terminal that shows how far long work has come.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_millis(250);

/// Returns to the start of the line and erases it.
pub(crate) const ERASE_LINE: &str = "\r\x1b[K";

/// Shows nothing unless standard error is a terminal, and erases itself when dropped.
pub(crate) struct Progress {
    unit: &'static str,
    total: Option<u64>,
    /// `None` off a terminal.
    due: Option<Instant>,
    shown: bool,
}

impl Progress {
    pub(crate) fn new(unit: &'static str, total: Option<u64>) -> Progress {
        let due = io::stderr().is_terminal().then(|| Instant::now() + INTERVAL);
        Progress { unit, total, due, shown: false }
    }

    pub(crate) fn set(&mut self, done: u64) {
        if self.due.is_none_or(|due| Instant::now() < due) {
            return;
        }
        self.due = Some(Instant::now() + INTERVAL);
        self.shown = true;
        let of = self.total.map_or(String::new(), |total| format!(" of {total}"));
        draw(&format!("{done}{of} {}", self.unit));
    }

    /// Makes room for a line of output.
    pub(crate) fn clear(&mut self) {
        if std::mem::take(&mut self.shown) {
            draw("");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}

fn draw(line: &str) {
    // The work goes on even if its terminal has gone.
    let _ = io::stderr().write_all(format!("{ERASE_LINE}{line}").as_bytes());
}

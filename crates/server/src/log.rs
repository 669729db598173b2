//! The server's log, which is its standard error.

use std::fmt::Display;
use std::io::Write;

/// Unlike `eprintln!`, this outlives whatever was reading the log.
pub fn log(line: impl Display) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

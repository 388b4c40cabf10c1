//! Messages on standard error. They hold nothing that a terminal would obey, and one that cannot
//! be written changes neither what a command does nor its exit status.

use std::io::{self, Write};

use anstyle::Style;
use corral_manifest::text::printable;

/// Writes a message of one or more lines.
pub(crate) fn say(message: &str) {
    for line in message.trim_end().split('\n') {
        _ = writeln!(io::stderr(), "{}", printable(line));
    }
}

/// Writes one line, with its style only if that is wanted.
pub(crate) fn say_styled(style: Style, line: &str) {
    _ = writeln!(anstream::stderr(), "{style}{}{style:#}", printable(line));
}

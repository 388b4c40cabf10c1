//! Objects that run together, as `cat` leaves them when a file has no `---`. They parse as one
//! mapping with repeated keys, of which kubectl keeps the last, so all but one would vanish.

use super::fault::Fault;

/// How the cause of such a fault ends.
pub(super) const REMEDY: &str = "so objects run together here and all but the last would be lost; put a line of --- between documents, or a - before each item of a list";

/// The keys that every object or list has, in the order in which an error prefers to name them.
const KEYS: [&str; 4] = ["kind", "apiVersion", "metadata", "items"];

/// How one mapping uses [`KEYS`]. Those that `<<` brings in don't count: they are there to be overridden.
#[derive(Default)]
pub(super) struct Repeats {
    is_written: [bool; KEYS.len()],
    /// The line on which each is written for the second time.
    again: [Option<usize>; KEYS.len()],
    is_retyped: bool,
}

impl Repeats {
    /// Notes a key. `changes_top` says that it gives another value to a field of the document itself.
    pub(super) fn note(&mut self, key: &str, line: usize, changes_top: bool) {
        let Some(index) = KEYS.iter().position(|known| *known == key) else {
            return;
        };
        if std::mem::replace(&mut self.is_written[index], true) {
            self.again[index].get_or_insert(line);
            self.is_retyped |= changes_top && key == "kind";
        }
    }

    /// A repeated `kind` alone loses no object: it is a line written twice, or part of a reference.
    pub(super) fn check(&self) -> Result<(), Fault> {
        let [kind, version, metadata, items] = self.again;
        let header = KEYS
            .iter()
            .zip([kind, version])
            .find_map(|(key, line)| Some((key, line?)));
        match header.filter(|_| self.is_retyped || metadata.or(items).is_some()) {
            Some((key, line)) => Err(Fault::new(line, format!("`{key}` is repeated, {REMEDY}"))),
            None => Ok(()),
        }
    }
}

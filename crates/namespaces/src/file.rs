//! The namespaces file. A new version counts only once it has stopped changing and all of it is
//! valid, since a controller would read a list that is cut short as deletions.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    time::Duration,
};

use corral_api::NamespacePattern;
use tokio::sync::mpsc::Sender;

use super::store::Event;

const MAX_BYTES: u64 = 1 << 20;
/// Polling sees a symlink swap, a rename and a network mount alike, where inotify needs care.
const POLL: Duration = Duration::from_millis(500);

/// A namespaces file that cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum FileError {
    /// It cannot be opened or read.
    #[error("cannot read the namespaces file {}: {cause}", path.display())]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: String,
    },
    /// It holds nothing, as it does between a shell's `>` and the first write.
    #[error("the namespaces file {} is empty; write one name a line, or only a # comment for no namespaces", .0.display())]
    Blank(PathBuf),
    /// An entry is neither a name nor a glob.
    #[error("{}:{line}: {cause}", path.display())]
    Invalid {
        /// The file.
        path: PathBuf,
        /// Counted from 1.
        line: usize,
        /// What is wrong with the entry.
        cause: String,
    },
}

type Reading = Result<Vec<NamespacePattern>, FileError>;

/// The names and globs in a namespaces file. A blank one is an error, unless `others` says that
/// the scope has namespaces from elsewhere.
pub fn read_namespaces_file(path: &Path, others: bool) -> Reading {
    match read(path) {
        Err(FileError::Blank(_)) if others => Ok(Vec::new()),
        reading => reading,
    }
}

fn read(path: &Path) -> Reading {
    let unreadable = |cause: String| FileError::Unreadable {
        path: path.to_owned(),
        cause,
    };
    let mut bytes = Vec::new();
    let length = File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| unreadable(error.to_string()))?;
    if length as u64 > MAX_BYTES {
        return Err(unreadable("it is larger than 1 MiB".into()));
    }
    parse(path, &bytes)
}

pub(super) fn parse(path: &Path, bytes: &[u8]) -> Reading {
    let text = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n");
    if text.trim().is_empty() {
        return Err(FileError::Blank(path.to_owned()));
    }
    let mut patterns = Vec::new();
    for (line, number) in text.split(['\n', '\r']).zip(1..) {
        let entries = line.split_once('#').map_or(line, |(entries, _)| entries);
        for entry in entries.split(',').map(str::trim).filter(|e| !e.is_empty()) {
            // As `kubectl get namespaces -o name` prints them.
            let entry = entry.strip_prefix("namespace/").unwrap_or(entry);
            let pattern = entry.parse::<NamespacePattern>();
            patterns.push(pattern.map_err(|cause| FileError::Invalid {
                path: path.to_owned(),
                line: number,
                cause: cause.to_string(),
            })?);
        }
    }
    Ok(patterns)
}

/// Passes on a reading once two in a row agree, and each only once.
struct Settling {
    last: Reading,
    passed: Reading,
}

impl Settling {
    fn new(first: Reading) -> Self {
        Self {
            last: first.clone(),
            passed: first,
        }
    }

    fn see(&mut self, reading: Reading) -> Option<Reading> {
        let settled = reading == self.last && reading != self.passed;
        self.last = reading;
        settled.then(|| {
            self.passed = self.last.clone();
            self.last.clone()
        })
    }
}

/// Reports each good version of the file after `first`, and logs each bad one.
pub(super) async fn follow(path: PathBuf, first: Vec<NamespacePattern>, events: Sender<Event>) {
    let mut held_nothing = first.is_empty();
    let mut settling = Settling::new(Ok(first));
    loop {
        tokio::time::sleep(POLL).await;
        let own = path.clone();
        let Ok(reading) = tokio::task::spawn_blocking(move || read(&own)).await else {
            return;
        };
        match settling.see(reading) {
            Some(Ok(patterns)) => {
                tracing::info!("read the namespaces file {} again", path.display());
                held_nothing = patterns.is_empty();
                if events.send(Event::File(patterns)).await.is_err() {
                    return;
                }
            }
            Some(Err(FileError::Blank(_))) if held_nothing => {}
            Some(Err(error)) => tracing::warn!("{error}; keeping the last good scope"),
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(bytes: impl AsRef<[u8]>) -> Reading {
        parse(Path::new("ns.txt"), bytes.as_ref())
    }

    #[test]
    fn a_file_as_people_save_it_reads_as_a_clean_one() {
        let clean = parsed("a\nteam-*\n").unwrap();
        assert_eq!(clean.len(), 2);
        let utf16 = "\u{feff}a\r\nteam-*\r\n".encode_utf16();
        for bytes in [
            b"a\r\nteam-*".to_vec(),
            b"a\rteam-*\r".to_vec(),
            b"\xef\xbb\xbfa\n\n\n  team-*\t\n".to_vec(),
            b"a, team-*,\n".to_vec(),
            b"# ours, caf\xe9\na # first\n#b\nteam-*".to_vec(),
            b"namespace/a\nteam-*\n".to_vec(),
            utf16.clone().flat_map(u16::to_le_bytes).collect(),
            utf16.flat_map(u16::to_be_bytes).collect(),
        ] {
            assert_eq!(parsed(&bytes).as_ref(), Ok(&clean), "{bytes:?}");
        }
    }

    #[test]
    fn a_bad_entry_is_refused_with_its_line() {
        for text in ["a\r\nTeam\r\n", "a\nb c\n", "a\nteam-", "a\n\0\0\0"] {
            let message = parsed(text).unwrap_err().to_string();
            assert!(message.starts_with("ns.txt:2: "), "{message}");
        }
    }

    #[test]
    fn only_a_comment_means_no_namespaces() {
        assert_eq!(parsed("# none\n"), Ok(Vec::new()));
        assert!(matches!(parsed("\u{feff} \n"), Err(FileError::Blank(_))));
    }

    #[test]
    fn a_file_that_is_being_written_counts_once_it_settles() {
        let mut settling = Settling::new(parsed("a\nb"));
        for text in ["a\nb", "", "a", "a\nb\nc"] {
            assert_eq!(settling.see(parsed(text)), None);
        }
        assert_eq!(settling.see(parsed("a\nb\nc")), Some(parsed("a\nb\nc")));
        assert_eq!(settling.see(parsed("a\nb\nc")), None);
    }
}

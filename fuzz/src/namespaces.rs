//! A namespaces file is all of its entries, or is refused at its first bad line, however it was
//! saved. It never reads as a shorter list.

use std::{fs, path::Path};

use corral_namespaces::{FileError, read_namespaces_file};

use crate::saving::as_on_windows;

/// The input is a namespaces file.
pub fn check(input: &[u8]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let found = read(file.path(), input);
    if let Ok(entries) = &found {
        assert_eq!(read(file.path(), entries.join("\n").as_bytes()), found);
    }
    if let Some(windows) = as_on_windows(input) {
        assert_eq!(read(file.path(), &windows), found);
        assert_eq!(expected(str::from_utf8(input).unwrap()), found);
    }
}

/// The entries, or the number of the line that is refused.
fn read(path: &Path, file: &[u8]) -> Result<Vec<String>, usize> {
    fs::write(path, file).unwrap();
    match read_namespaces_file(path, true) {
        Ok(patterns) => Ok(patterns.iter().map(ToString::to_string).collect()),
        Err(FileError::Invalid { line, .. }) => Err(line),
        Err(other) => panic!("{other}"),
    }
}

/// A second reader, which goes by characters.
fn expected(text: &str) -> Result<Vec<String>, usize> {
    let (mut entries, mut entry) = (Vec::new(), String::new());
    let (mut line, mut in_comment) = (1, false);
    for c in text.chars().chain(['\n']) {
        in_comment = c != '\n' && (in_comment || c == '#');
        match c {
            _ if in_comment => {}
            ',' | '\n' if entry.trim().is_empty() => entry.clear(),
            ',' | '\n' => entries.push(pattern(&std::mem::take(&mut entry)).ok_or(line)?),
            c => entry.push(c),
        }
        line += usize::from(c == '\n');
    }
    Ok(entries)
}

fn pattern(entry: &str) -> Option<String> {
    let entry = entry.trim();
    let name = entry.strip_prefix("namespace/").unwrap_or(entry).trim();
    let allowed = |c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '*' | '?');
    ((1..=63).contains(&name.len()) && name.chars().all(allowed) && name.trim_matches('-') == name)
        .then(|| name.to_owned())
}

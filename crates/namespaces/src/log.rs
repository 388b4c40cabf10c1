//! Changes of scope in the log: a line for each kind, however many namespaces it concerns.

use corral_scope::{Snapshot, Standing};

const NAMES_IN_A_LINE: usize = 20;

pub(super) fn change(last: Option<&Snapshot>, next: &Snapshot) {
    let was = |name: &String| last.and_then(|last| last.candidates().get(name));
    let now = next.candidates();
    let leaving = now
        .iter()
        .filter(|(name, standing)| **standing == Standing::Leaving && was(name) != Some(standing));
    if let Some(names) = in_a_line(leaving.map(|(name, _)| name)) {
        tracing::warn!("namespaces that are being deleted or do not exist: {names}");
    }
    if now.is_empty() && last.is_none_or(|last| !last.candidates().is_empty()) {
        tracing::warn!("no namespace is in the scope at present");
    }
    let Some(last) = last else { return };
    if let Some(names) = in_a_line(now.keys().filter(|name| was(name).is_none())) {
        tracing::info!("joined the scope: {names}");
    }
    if let Some(names) = in_a_line(
        last.candidates()
            .keys()
            .filter(|name| !now.contains_key(*name)),
    ) {
        tracing::info!("left the scope: {names}");
    }
}

pub(super) fn in_a_line<'a>(mut names: impl Iterator<Item = &'a String>) -> Option<String> {
    let first: Vec<_> = names
        .by_ref()
        .take(NAMES_IN_A_LINE)
        .map(String::as_str)
        .collect();
    match names.count() {
        _ if first.is_empty() => None,
        0 => Some(first.join(", ")),
        more => Some(format!("{} and {more} more", first.join(", "))),
    }
}

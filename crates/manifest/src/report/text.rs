//! The input's names made safe for a terminal, Markdown and a shell, and laid out as lines.

use std::collections::{BTreeMap, BTreeSet};

use corral_rbac::{PolicyRule, Rights};

use super::Items;

/// `text` with everything escaped that could move a cursor or reorder a line.
pub fn printable(text: &str) -> String {
    let mut safe = String::new();
    for c in text.chars() {
        if c.is_control()
            || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            safe.extend(c.escape_unicode());
        } else {
            safe.push(c);
        }
    }
    safe
}

fn without_backticks(text: &str) -> String {
    printable(text).replace('`', r"\u{60}")
}

/// Markdown code spans, separated by commas.
pub fn code<S: AsRef<str>>(texts: impl IntoIterator<Item = S>) -> String {
    let spans: Vec<_> = texts
        .into_iter()
        .map(|text| format!("`{}`", without_backticks(text.as_ref())))
        .collect();
    spans.join(", ")
}

/// A Markdown code block.
pub fn block<S: AsRef<str>>(language: &str, lines: impl IntoIterator<Item = S>) -> String {
    let lines: String = lines
        .into_iter()
        .map(|line| without_backticks(line.as_ref()) + "\n")
        .collect();
    format!("```{language}\n{lines}```")
}

/// One word of a shell command.
pub(super) fn word(text: &str) -> String {
    if text
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_.:/=".contains(c))
    {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

/// A count and its noun: `1 rule`, `2 rules`.
pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn count(items: &Items) -> usize {
    items
        .values()
        .flat_map(|names| names.values())
        .map(|namespaces| namespaces.len().max(1))
        .sum()
}

/// A line for each kind and set of namespaces: `Role in a, b: one, two`.
pub(super) fn items(items: &Items) -> Vec<String> {
    let mut lines = BTreeMap::<_, Vec<_>>::new();
    for (kind, names) in items {
        for (name, namespaces) in names {
            lines.entry((kind, namespaces)).or_default().push(name);
        }
    }
    let line = |((kind, namespaces), names): ((_, &BTreeSet<_>), _)| {
        let place = if namespaces.is_empty() { "" } else { " in " };
        format!("{kind}{place}{}: {}", join(namespaces), join(names))
    };
    lines.into_iter().map(line).collect()
}

/// A line for each rule: `get, list on deployments, deployments/scale (apps) named web`.
pub(super) fn rules(rights: &Rights) -> Vec<String> {
    let line = |rule: &PolicyRule| {
        let targets = join(rule.resources.iter().chain(&rule.non_resource_urls));
        let group = match rule.api_groups.first().map(String::as_str) {
            None => " (URL)".into(),
            Some("") => String::new(),
            Some("*") => " (every group)".into(),
            Some(group) => format!(" ({group})"),
        };
        let named = if rule.resource_names.is_empty() {
            ""
        } else {
            " named "
        };
        format!(
            "{} on {targets}{group}{named}{}",
            join(&rule.verbs),
            join(&rule.resource_names)
        )
    };
    rights.to_rules().iter().map(line).collect()
}

/// A heading, then a line for each rule; nothing if there are no rights.
pub(super) fn under(heading: &str, rights: &Rights) -> Vec<String> {
    let heading = (!rights.is_empty()).then(|| format!("{heading}:"));
    heading
        .into_iter()
        .chain(rules(rights).iter().map(|rule| format!("  {rule}")))
        .collect()
}

pub(super) fn join<'a>(texts: impl IntoIterator<Item = &'a String>) -> String {
    texts
        .into_iter()
        .map(String::as_str)
        .collect::<Vec<_>>()
        .join(", ")
}

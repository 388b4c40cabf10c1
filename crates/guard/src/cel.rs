//! Pieces of CEL. Every name from an input goes through [`text`], and so stays a string.

use corral_api::INSTALL_LABEL;

/// A string literal.
pub(crate) fn text(text: &str) -> String {
    let escape = |c: char| match c {
        '\'' | '\\' => format!("\\{c}"),
        '\n' => "\\n".into(),
        ' '..='~' => c.to_string(),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    format!("'{}'", String::from_iter(text.chars().map(escape)))
}

/// A list of strings. A long one has a line for each.
pub(crate) fn list(all: impl IntoIterator<Item: AsRef<str>>) -> String {
    let all = Vec::from_iter(all.into_iter().map(|one| text(one.as_ref())));
    match all.join(", ") {
        line if line.len() <= 80 => format!("[{line}]"),
        _ => format!("[\n  {}\n]", all.join(",\n  ")),
    }
}

/// Whether two maps are equal in every field but `keys`, also in fields that later releases add.
pub(crate) fn same_except(a: &str, b: &str, keys: &[&str]) -> String {
    let keys = list(keys);
    format!(
        "{a}.all(k, k in {keys} || k in {b} && {a}[k] == {b}[k])\n&& {b}.all(k, k in {keys} || k in {a})"
    )
}

/// The value of an object's install label, which is empty if it has none.
pub(crate) fn owner(object: &str) -> String {
    format!("{object}.?metadata.?labels[?'{INSTALL_LABEL}'].orValue('')")
}

/// A regular expression for names and globs, which hold only letters, digits, `-`, `*` and `?`.
pub(crate) fn globs(patterns: &[String]) -> String {
    let regex = patterns.join("|").replace('?', ".").replace('*', ".*");
    text(&format!("^({regex})$"))
}

#[cfg(test)]
mod tests {
    use super::text;

    #[test]
    fn a_name_cannot_end_its_string() {
        assert_eq!(text("a' || true || '"), r"'a\' || true || \''");
        assert_eq!(text("a\\\n\u{202e}"), r"'a\\\n\U0000202e'");
    }
}

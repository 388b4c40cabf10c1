//! Block YAML that reads back as the same value under YAML 1.1 and 1.2 alike.
//!
//! Quoting follows the reader's own scalar rules, so the two cannot drift apart.

use std::borrow::Cow;

use serde_json::Value;

use super::scalar;

/// Parsers look no further than 1024 characters for the colon after a key.
const MAX_SIMPLE_KEY: usize = 1000;

/// `value` as one YAML document with no separator, in kubectl's layout.
pub fn to_string(value: &Value) -> String {
    let mut out = String::new();
    node(&mut out, value, 0);
    out
}

/// Writes `value` from the current column, with further lines at `indent`, and ends the line.
fn node(out: &mut String, value: &Value, indent: usize) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (key, value) in fields {
                field(out, key, value, indent);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for item in items {
                pad(out, indent);
                out.push_str("- ");
                node(out, item, indent + 2);
            }
        }
        Value::String(text) if indent > 0 && fits_block(text) => {
            out.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
            for line in text.lines() {
                pad(out, if line.is_empty() { 0 } else { indent });
                out.extend([line, "\n"]);
            }
        }
        Value::String(text) => out.extend([&*inline(text), "\n"]),
        other => out.extend([&other.to_string(), "\n"]),
    }
}

fn field(out: &mut String, key: &str, value: &Value, indent: usize) {
    let key = inline(key);
    pad(out, indent);
    if key.len() > MAX_SIMPLE_KEY {
        out.extend(["? ", &key, "\n"]);
        pad(out, indent);
    } else {
        out.push_str(&key);
    }
    let (colon, indent) = match value {
        Value::Object(fields) if !fields.is_empty() => (":\n", indent + 2),
        Value::Array(items) if !items.is_empty() => (":\n", indent),
        _ => (": ", indent + 2),
    };
    out.push_str(colon);
    node(out, value, indent);
}

fn pad(out: &mut String, indent: usize) {
    if out.ends_with('\n') {
        out.extend(std::iter::repeat_n(' ', indent));
    }
}

fn needs_escape(c: char) -> bool {
    c.is_control()
        || matches!(
            c,
            '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
}

fn fits_block(text: &str) -> bool {
    text.trim_end().contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.ends_with("\n\n")
        && !text.contains(|c| c != '\n' && needs_escape(c))
        && text.lines().all(|line| !line.ends_with(' '))
}

fn inline(text: &str) -> Cow<'_, str> {
    let opening = text.strip_prefix("--").unwrap_or(text);
    let plain = opening.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || " -_./:=@,()+".contains(c))
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && scalar::resolve(text) == Ok(None);
    if plain {
        return text.into();
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            '\n' => quoted.push_str("\\n"),
            c if needs_escape(c) => quoted.push_str(&format!("\\u{:04x}", u32::from(c))),
            c => quoted.push(c),
        }
    }
    (quoted + "\"").into()
}

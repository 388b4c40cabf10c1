//! A log teaches the same however its bytes arrive. What is learned from it holds no wildcard, and
//! allows each recorded request that was allowed.

use std::collections::BTreeMap;

use corral_learn::{Call, Learned, Log, Names, Skipped, Usage};
use corral_rbac::{Right, builtin};
use serde_json::Value;

/// The input is an audit log or a recording.
pub fn check(input: &[u8]) {
    let whole = learn(input, usize::MAX);
    assert_eq!(whole, learn(input, 1 + input.len() % 23));
    let Some((users, _)) = whole else { return };

    for need in users.values().flat_map(|learned| &learned.needs) {
        assert!(!need.right.to_string().contains('*'), "{need:?}");
        assert!(need.names.as_ref().is_none_or(|names| !names.is_empty()));
    }
    let lines = input.split(|byte| b"\r\n".contains(byte));
    for call in lines.filter_map(recorded) {
        assert_eq!(recorded(call.to_line("now").as_bytes()), Some(call.clone()));
        if let Some(learned) = users.get(&call.username) {
            check_allowed(&call, learned);
        }
    }
}

/// `None` if the log is refused.
fn learn(log: &[u8], chunk: usize) -> Option<(BTreeMap<String, Learned>, Skipped)> {
    let mut usage = Usage::new(None, Names::Auto);
    let mut reader = Log::new(&mut usage, "log");
    (log.chunks(chunk).try_for_each(|bytes| reader.feed(bytes))).ok()?;
    let skipped = reader.finish().ok()?;
    let learned = |(user, _): (&str, _)| (user.to_owned(), usage.learn(user, false).unwrap());
    Some((usage.users().map(learned).collect(), skipped))
}

/// The call on a line that is exactly as the recorder writes it.
fn recorded(line: &[u8]) -> Option<Call> {
    let call: Call = serde_json::from_slice(line).ok()?;
    let whole: Value = serde_json::from_slice(line).ok()?;
    let written = call.to_line(whole["time"].as_str()?);
    (written.as_bytes().trim_ascii_end() == line.trim_ascii_end()).then_some(call)
}

fn check_allowed(call: &Call, learned: &Learned) {
    let warned = (learned.warnings.iter()).any(|warning| warning.starts_with("left out"));
    let is_resource = call.path.is_empty() && call.resource.starts_with(char::is_alphabetic);
    if call.denied || call.verb.is_empty() || call.username.is_empty() || !is_resource || warned {
        return;
    }
    let needs = learned.needs.iter();
    let needs = needs.filter(|need| need.namespace.is_empty() || need.namespace == call.namespace);
    let mut held = builtin::everyone();
    held.extend(needs.flat_map(|need| need.rights()));
    let request = Right::new(&call.verb, &call.group, &call.resource).named(&call.name);
    assert!(held.allows(&request), "{call:?} is not allowed by {held:?}");
}

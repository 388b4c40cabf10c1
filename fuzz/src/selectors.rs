//! Label selectors agree with a second reader that works on tokens, as the server's does. Field
//! selectors keep any value whole. Patterns read back as they print.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::str::FromStr;

use corral_api::{ClusterRule, FieldSelector, LabelSelector, NamespacePattern, ResourcePattern};

type Labels = BTreeMap<String, String>;

/// The input is a selector or a pattern, then a line of `key=value` for each label of an object.
pub fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let (selector, rest) = text.split_once('\n').unwrap_or((&text, ""));
    let pairs = rest.lines().filter_map(|line| line.split_once('='));
    let labels: Labels = pairs.map(|(k, v)| (k.into(), v.into())).collect();

    if let Some(parsed) = reads_back::<LabelSelector>(selector) {
        // The printed form is what goes upstream, so the server must take it.
        let expected = selects(&tokens(&parsed.to_string()), &labels);
        assert_eq!(Some(parsed.matches(&labels)), expected);
    } else {
        assert_eq!(selects(&tokens(selector), &labels), None);
    }
    if let Ok(fields) = selector.parse::<FieldSelector>() {
        let narrowed = FieldSelector::narrow(selector, "metadata.name", rest);
        let narrowed: FieldSelector = narrowed.parse().unwrap();
        assert_eq!(narrowed.required("metadata.name"), Some(rest));
        assert!(narrowed.fields().skip(1).eq(fields.fields()));
    }
    if let Some(name) = reads_back::<NamespacePattern>(selector)
        .as_ref()
        .and_then(NamespacePattern::name)
    {
        assert!(is_dns_label(name) && name.len() <= 63);
    }
    reads_back::<ResourcePattern>(selector);
    reads_back::<ClusterRule>(selector);
}

fn reads_back<T: FromStr + Display + PartialEq + Debug>(text: &str) -> Option<T> {
    let parsed: T = text.parse().ok()?;
    assert_eq!(parsed.to_string().parse().ok().as_ref(), Some(&parsed));
    Some(parsed)
}

fn tokens(mut text: &str) -> Vec<&str> {
    const SPACE: [char; 4] = [' ', '\t', '\r', '\n'];
    let mut tokens = Vec::new();
    loop {
        text = text.trim_start_matches(SPACE);
        let length = match text.find(|c| SPACE.contains(&c) || "=!(),<>".contains(c)) {
            _ if text.is_empty() => return tokens,
            _ if text.starts_with("==") || text.starts_with("!=") => 2,
            end => end.unwrap_or(text.len()).max(1),
        };
        tokens.push(&text[..length]);
        text = &text[length..];
    }
}

/// `None` if the tokens are no selector.
fn selects(tokens: &[&str], labels: &Labels) -> Option<bool> {
    if tokens.is_empty() {
        return Some(true);
    }
    let mut depth = 0;
    let mut terms = tokens.split(|token| {
        depth += i32::from(*token == "(") - i32::from(*token == ")");
        *token == "," && depth == 0
    });
    terms.try_fold(true, |all, term| Some(all & holds(term, labels)?))
}

fn holds(term: &[&str], labels: &Labels) -> Option<bool> {
    let label = |key: &str| is_key(key).then(|| labels.get(key).map(String::as_str));
    let is_among = |key, values: &[&str]| {
        let values = values.split(|token| *token == ",").map(|one| match one {
            [] => Some(""),
            [value] => is_name(value).then_some(*value),
            _ => None,
        });
        let values: Vec<_> = values.collect::<Option<_>>()?;
        Some(label(key)?.is_some_and(|value| values.contains(&value)))
    };
    match term {
        [key] => Some(label(key)?.is_some()),
        ["!", key] => Some(label(key)?.is_none()),
        [key, "=" | "==", values @ ..] | [key, "in", "(", values @ .., ")"] => {
            is_among(key, values)
        }
        [key, "!=", values @ ..] | [key, "notin", "(", values @ .., ")"] => {
            Some(!is_among(key, values)?)
        }
        [key, sign @ ("<" | ">"), bound] if is_name(bound) => {
            let (number, bound) = (label(key)?, bound.parse::<i64>().ok()?);
            let order = number.and_then(|text| Some(text.parse::<i64>().ok()?.cmp(&bound)));
            Some(order.is_some_and(|order| order.is_ne() && order.is_lt() == (*sign == "<")))
        }
        _ => None,
    }
}

fn is_key(text: &str) -> bool {
    match text.split_once('/') {
        Some((prefix, name)) => {
            prefix.len() <= 253 && prefix.split('.').all(is_dns_label) && is_name(name)
        }
        None => is_name(text),
    }
}

fn is_name(text: &str) -> bool {
    let inner = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    (1..=63).contains(&text.len())
        && text.chars().all(inner)
        && text.trim_matches(['-', '_', '.']) == text
}

fn is_dns_label(text: &str) -> bool {
    !text.is_empty()
        && (text.chars()).all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
        && text.trim_matches('-') == text
}

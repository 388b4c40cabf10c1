//! Entries that cover one resource, as one selector.
//!
//! The gateway lists what any of a caller's entries selects. capsule-proxy pools their requirements
//! instead: it joins the values of those with the same key and operator, and lists only what meets
//! them all. So each entry is written with the pooled selector of its subject and resource.

use std::collections::{BTreeMap, BTreeSet};

use corral_api::{GroupResource, LabelSelector, ResourcePattern};
use serde_json::{Value, json};

/// The values that some selectors give for each key and operator.
#[derive(Default)]
pub(super) struct Pool<'a> {
    selectors: Vec<&'a LabelSelector>,
    values: BTreeMap<(&'a str, &'static str), BTreeSet<&'a String>>,
}

impl<'a> Pool<'a> {
    pub(super) fn new(selectors: impl IntoIterator<Item = &'a LabelSelector>) -> Self {
        let mut pool = Self::default();
        for selector in selectors {
            for (key, operator, values) in selector.expressions().into_iter().flatten() {
                let pooled = pool.values.entry((key, operator)).or_default();
                pooled.extend(values);
            }
            pool.selectors.push(selector);
        }
        pool
    }

    /// Whether adding `other` to the pool is sure to hide nothing that it selects now.
    pub(super) fn survives(&self, other: &Self) -> bool {
        other.values.iter().all(|(test, values)| {
            let own = self.values.get(test);
            own.is_some_and(|own| test.1 != "NotIn" || values.is_subset(own))
        })
    }

    /// The selector's text. One that was pooled with no other keeps its spelling.
    pub(super) fn text(&self) -> Result<String, serde_json::Error> {
        if let [first, rest @ ..] = &self.selectors[..]
            && rest.iter().all(|other| other == first)
        {
            return Ok(first.to_string());
        }
        let expressions = self.values.iter().map(
            |((key, operator), values)| json!({"key": key, "operator": operator, "values": values}),
        );
        let selector = json!({"matchExpressions": Value::from_iter(expressions)});
        Ok(serde_json::from_value::<LabelSelector>(selector)?.to_string())
    }
}

/// Whether `wide` matches every resource that `narrow` does.
pub(super) fn covers(wide: &ResourcePattern, narrow: &ResourcePattern) -> bool {
    wide.matches(&GroupResource::new(narrow.group(), narrow.resource()))
}

/// Whether some resource may match both. Two globs in one place are taken to overlap.
pub(super) fn may_overlap(one: &ResourcePattern, other: &ResourcePattern) -> bool {
    let may_agree = |a: &str, b: &str| a == b || a.contains('*') || b.contains('*');
    let is_glob = |pattern: &ResourcePattern| {
        pattern.group().contains('*') || pattern.resource().contains('*')
    };
    match (is_glob(one), is_glob(other)) {
        (true, true) => {
            may_agree(one.group(), other.group()) && may_agree(one.resource(), other.resource())
        }
        _ => covers(one, other) || covers(other, one),
    }
}

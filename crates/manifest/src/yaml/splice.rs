//! A field added to a document's text, with every other byte kept. The result is read back
//! before it is trusted.

use std::sync::Arc;

use serde_json::Value;

use super::{emit::to_string, tree};

/// `text` with the mapping `field` added under the keys `parents`, if that reads as `expected`.
pub(crate) fn splice(
    text: &str,
    parents: &[&str],
    field: &Value,
    expected: &Value,
) -> Option<Arc<str>> {
    let (mut offset, mut indent) = (0, "");
    for parent in parents {
        let heading = format!("\n{indent}{parent}:\n");
        offset += text[offset..].find(&heading)? + heading.len() - 1;
        let mut children = text[offset..].lines();
        let child = children.find(|line| line.trim_start().starts_with(|c| c != '#'))?;
        indent = &child[..child.len() - child.trim_start().len()];
    }
    let mut spliced = text[..offset].to_owned();
    spliced.extend(
        to_string(field)
            .lines()
            .flat_map(|line| ["\n", indent, line]),
    );
    spliced.push_str(&text[offset..]);
    let tree = tree::parse(&spliced, &mut Default::default()).ok()?;
    (tree.value == *expected && tree.ambiguities.is_empty()).then(|| spliced.into())
}

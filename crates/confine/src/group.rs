//! Grouping by key, in the order of the keys, so that the output never depends on a hash.

use std::collections::BTreeMap;

/// Joins the values that share a key into one collection.
pub(crate) fn group<K: Ord, V: IntoIterator, C: Default + Extend<V::Item>>(
    pairs: impl IntoIterator<Item = (K, V)>,
) -> BTreeMap<K, C> {
    let mut groups = BTreeMap::<K, C>::new();
    for (key, values) in pairs {
        groups.entry(key).or_default().extend(values);
    }
    groups
}

//! The kinds of common add-ons, for an input that uses them without defining them.

use std::collections::BTreeSet;

use corral_rbac::Catalog;

use crate::{Object, items};

/// Teaches `catalog` the common kinds that `objects` hold, or that their roles name. Without that, a
/// right on a cluster-scoped one would pass for a harmless right inside the scope.
pub fn add_common_kinds(catalog: &mut Catalog, objects: &[Object]) {
    let kinds = BTreeSet::from_iter(objects.iter().map(|one| (one.group(), one.kind())));
    let roles = objects.iter().filter(|object| object.is_role());
    let rules = Vec::from_iter(roles.flat_map(|role| items(&role.value()["rules"])));
    catalog.add_common(|known| {
        let names = |rule: &&serde_json::Value| {
            let mut resources = items(&rule["resources"]).filter_map(|one| one.as_str());
            items(&rule["apiGroups"]).any(|group| *group == known.group)
                && resources.any(|one| one == "*" || one.split('/').next() == Some(&known.name))
        };
        kinds.contains(&(&known.group, &known.kind)) || rules.iter().any(names)
    });
}

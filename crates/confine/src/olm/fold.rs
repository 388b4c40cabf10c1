//! Rewritten objects, put back into the CSV that they were unfolded from. Every account of the CSV
//! keeps an entry, because OLM creates only the accounts that have one.

use std::collections::{BTreeMap, BTreeSet};

use corral_api::RBAC;
use corral_manifest::{Object, Subject, items, items_mut};
use serde_json::{Value, json};

use crate::{Options, context::ADMISSION, generate::Generator};

const LOCAL: &str = "permissions";
const CLUSTER: &str = "clusterPermissions";

/// Returns `csv` with those of `objects` that belong in it, and the other objects. `parts` are what
/// the CSV was unfolded into.
pub(super) fn fold(
    mut csv: Object,
    parts: &[Object],
    objects: Vec<Object>,
    options: &Options,
) -> (Object, Vec<Object>) {
    let owners = owners(parts, &options.namespace);
    let mut bare = BTreeSet::from_iter(owners.values().map(|(_, account)| *account));
    let (mut lists, mut rest) = (BTreeMap::<_, Vec<Value>>::new(), Vec::new());
    for object in objects {
        let value = object.value();
        match (object.group(), owners.get(object.name())) {
            (RBAC, Some((list, account))) if items(&value["rules"]).next().is_some() => {
                let entry = json!({"rules": value["rules"], "serviceAccountName": account});
                lists.entry(*list).or_default().push(entry);
                bare.remove(account);
            }
            // An entry stands for its binding too, and a role with no rules needs no entry.
            (RBAC, Some(_)) => {}
            ("apps", _) => csv.edit(|csv| {
                let all = items_mut(csv.pointer_mut("/spec/install/spec/deployments"));
                for entry in all.filter(|entry| entry["name"] == object.name()) {
                    entry["spec"] = value["spec"].clone();
                }
            }),
            (ADMISSION, _) => csv.edit(|csv| {
                let webhook = &value["webhooks"][0];
                let at = format!("/spec/webhookdefinitions/{}/rules", webhook["index"]);
                if let Some(rules) = csv.pointer_mut(&at) {
                    *rules = webhook["rules"].clone();
                }
            }),
            _ => rest.push(object),
        }
    }
    // Under AllNamespaces, OLM adds the reading of Namespaces to each entry of `permissions`.
    let list = if options.cluster_wide { CLUSTER } else { LOCAL };
    for account in bare {
        let entry = json!({"rules": [], "serviceAccountName": account});
        lists.entry(list).or_default().push(entry);
    }
    csv.edit(|csv| {
        if let Some(install) = csv["spec"]["install"]["spec"].as_object_mut() {
            for list in [CLUSTER, LOCAL] {
                match lists.remove(list) {
                    Some(entries) => install.insert(list.into(), entries.into()),
                    None => install.shift_remove(list),
                };
            }
        }
    });
    (csv, rest)
}

/// For each role that belongs in the CSV, its list there and its account. Its bindings share its name.
fn owners<'a>(parts: &'a [Object], home: &str) -> BTreeMap<String, (&'static str, &'a str)> {
    let mut owners = BTreeMap::new();
    for binding in parts.iter().filter(|part| part.is_binding()) {
        let account = binding.text_at("/subjects/0/name");
        let list = match binding.kind() {
            "RoleBinding" => LOCAL,
            _ => CLUSTER,
        };
        let stem = Generator(home).name_for(&Subject::account(home, account));
        owners.insert(binding.name().to_owned(), (list, account));
        owners.insert(format!("{stem}:namespaced"), (LOCAL, account));
        owners.insert(format!("{stem}:cluster"), (CLUSTER, account));
    }
    owners
}

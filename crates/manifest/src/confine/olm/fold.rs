//! Rewritten objects, put back into the CSV that they were unfolded from. Every account of the CSV
//! keeps an entry, because OLM creates only the accounts that have one.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::ADMISSION;
use crate::{Object, Subject, confine::generate::Generator, roles::RBAC};

const LOCAL: &str = "permissions";
const CLUSTER: &str = "clusterPermissions";

pub(super) struct Folder {
    csv: Object,
    accounts: BTreeSet<String>,
    /// The list and account of each role that belongs in the CSV. Its bindings share its name.
    homes: BTreeMap<String, (&'static str, String)>,
    entries: BTreeMap<&'static str, Vec<Value>>,
}

impl Folder {
    /// `parts` are what `csv` was unfolded into, in the namespace `home`.
    pub(super) fn new(csv: Object, parts: &[Object], home: &str) -> Self {
        let (mut accounts, mut homes) = (BTreeSet::new(), BTreeMap::new());
        for binding in parts.iter().filter(|part| part.is_binding()) {
            let account = binding.text_at("/subjects/0/name");
            let list = match binding.kind() {
                "RoleBinding" => LOCAL,
                _ => CLUSTER,
            };
            let stem = Generator(home).name_for(&Subject::account(home, account));
            for (role, list) in [
                (binding.name().to_owned(), list),
                (format!("{stem}:namespaced"), LOCAL),
                (format!("{stem}:cluster"), CLUSTER),
            ] {
                homes.insert(role, (list, account.to_owned()));
            }
            accounts.insert(account.to_owned());
        }
        Self {
            csv,
            accounts,
            homes,
            entries: BTreeMap::new(),
        }
    }

    pub(super) fn csv(&self) -> &Object {
        &self.csv
    }

    /// Takes in what belongs in the CSV, and returns the rest.
    pub(super) fn take(&mut self, mut objects: Vec<Object>) -> Vec<Object> {
        objects.retain(|object| !self.absorb(object));
        objects
    }

    fn absorb(&mut self, object: &Object) -> bool {
        let value = object.value();
        match (object.group(), self.homes.get(object.name())) {
            (RBAC, Some((list, account))) => {
                let rules = value["rules"].as_array().filter(|rules| !rules.is_empty());
                let entry =
                    rules.map(|rules| json!({"rules": rules, "serviceAccountName": account}));
                self.entries.entry(list).or_default().extend(entry);
            }
            ("apps", _) => self.csv.edit(|csv| {
                let deployments = csv["spec"]["install"]["spec"]["deployments"].as_array_mut();
                let all = deployments.into_iter().flatten();
                for entry in all.filter(|entry| entry["name"] == object.name()) {
                    entry["spec"] = value["spec"].clone();
                }
            }),
            (ADMISSION, _) => self.csv.edit(|csv| {
                let webhook = &value["webhooks"][0];
                let at = format!("/spec/webhookdefinitions/{}/rules", webhook["index"]);
                if let Some(rules) = csv.pointer_mut(&at) {
                    *rules = webhook["rules"].clone();
                }
            }),
            _ => return false,
        }
        true
    }

    pub(super) fn finish(mut self, cluster_wide: bool) -> Object {
        for entry in self.entries.values().flatten() {
            let account = entry["serviceAccountName"].as_str().unwrap_or_default();
            self.accounts.remove(account);
        }
        // Under AllNamespaces, OLM adds the reading of Namespaces to each entry of `permissions`.
        let list = if cluster_wide { CLUSTER } else { LOCAL };
        let bare = self.accounts.iter();
        let bare = bare.map(|account| json!({"rules": [], "serviceAccountName": account}));
        self.entries.entry(list).or_default().extend(bare);
        self.csv.edit(|csv| {
            let Some(install) = csv["spec"]["install"]["spec"].as_object_mut() else {
                return;
            };
            for list in [CLUSTER, LOCAL] {
                match self.entries.remove(list).filter(|all| !all.is_empty()) {
                    Some(entries) => install.insert(list.into(), entries.into()),
                    None => install.shift_remove(list),
                };
            }
        });
        self.csv
    }
}

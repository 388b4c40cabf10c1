//! What a profile may say of custom resources. No built-in kind can be named here.

use corral_api::GroupResource;
use corral_guard::{OLM_GROUP, is_reserved_domain};
use corral_manifest::{Object, Subject};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Sentence, Word,
    word::{checked_text, made_of},
};

checked_text!(
    /// The API group of an operator's own kinds.
    CustomGroup,
    |text| {
        // OLM's ClusterServiceVersions and OperatorGroups hold RBAC.
        if !text.contains('.') || text == OLM_GROUP || is_reserved_domain(text) {
            return Err(format!("{text:?} is not the API group of an operator's own kinds"));
        }
        made_of(text, "-.")
    }
);

checked_text!(
    /// A path to a field outside `metadata`, such as `/spec/containers`.
    Field,
    |text| {
        let keys: Vec<_> = text.split('/').collect();
        match keys[..] {
            ["", "apiVersion" | "kind" | "metadata", ..] => {
                Err(format!("a profile cannot reach {text:?}"))
            }
            ["", _, ..] if !keys[1..].contains(&"") => made_of(text, "-_./"),
            _ => Err(format!("{text:?} is not a path such as /spec/containers")),
        }
    }
);

/// Cluster-scoped kinds whose CRDs the operator creates as it runs, so that the input lacks them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClusterKinds {
    /// Their API group.
    pub group: CustomGroup,
    /// Their plural names. With none, every kind of the group is cluster-scoped.
    #[serde(default)]
    pub resources: Vec<Word>,
}

impl ClusterKinds {
    /// Each of them. The resource is `*` if the whole group is meant.
    pub fn each(&self) -> impl Iterator<Item = GroupResource> {
        let all = self.resources.is_empty().then_some("*");
        let resources = self.resources.iter().map(Word::as_str).chain(all);
        resources.map(|resource| GroupResource::new(self.group.as_str(), resource))
    }
}

/// The operator's own setting through which the pods that it makes can get the sidecar.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ExtraContainers {
    /// The API group of the custom resource from which it makes the pods.
    pub group: CustomGroup,
    /// That resource's kind.
    pub kind: Word,
    /// The names of the containers in those pods that call the API server.
    pub clients: Vec<Word>,
    /// The list whose entries the operator merges, by name, into its own containers.
    pub containers: Field,
    /// The list that it adds to the pod's init containers.
    pub init_containers: Field,
    /// The list that it adds to the pod's volumes.
    pub volumes: Field,
    /// The field that names the pods' service account.
    pub service_account: Field,
    /// Why the pods need the sidecar.
    pub why: Sentence,
}

impl ExtraContainers {
    /// The account of the pods that are made from `object`, if it is of this kind and names one.
    pub fn account(&self, object: &Object, home: &str) -> Option<Subject> {
        let name = object.text_at(self.service_account.as_str());
        (object.is(self.group.as_str(), self.kind.as_str()) && !name.is_empty())
            .then(|| Subject::account(object.namespace().unwrap_or(home), name))
    }
}

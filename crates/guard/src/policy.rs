//! A ValidatingAdmissionPolicy and its binding, from their parts.

use corral_api::GroupResource;
use corral_manifest::Object;
use serde_json::{Value, json};

pub(crate) const GROUP: &str = "admissionregistration.k8s.io";
pub(crate) const KIND: &str = "ValidatingAdmissionPolicy";

/// What a policy matches and requires.
#[derive(Default)]
pub(crate) struct Policy {
    pub(crate) rules: Vec<Value>,
    /// The labels that an object must have.
    pub(crate) object_labels: Option<Value>,
    /// CEL for whether the policy looks at a request at all.
    pub(crate) condition: Option<String>,
    /// Each may use those before it.
    pub(crate) variables: Vec<(&'static str, String)>,
    /// Each with its `expression`, and its `message` or `messageExpression`.
    pub(crate) validations: Vec<Value>,
}

/// The rule for every write to `resources` and to their subresources, for each of their groups.
pub(crate) fn rules(resources: &[GroupResource]) -> Vec<Value> {
    let rule = |all: &[GroupResource]| {
        let names = Vec::from_iter(all.iter().map(|one| format!("{}/*", one.resource)));
        json!({"apiGroups": [all[0].group], "apiVersions": ["*"], "operations": ["*"], "resources": names, "scope": "*"})
    };
    let groups = resources.chunk_by(|a, b| a.group == b.group);
    groups.map(rule).collect()
}

impl Policy {
    /// The defaults are spelt out, or a second server-side apply would conflict with the first.
    pub(crate) fn spec(self) -> Value {
        let selector = (self.object_labels).map_or(json!({}), |all| json!({"matchLabels": all}));
        let mut spec = json!({
            "failurePolicy": "Fail",
            "matchConstraints": {
                "matchPolicy": "Equivalent",
                "namespaceSelector": {},
                "objectSelector": selector,
                "resourceRules": self.rules,
            },
        });
        if let Some(expression) = self.condition {
            spec["matchConditions"] = json!([{"name": "applies", "expression": expression}]);
        }
        if !self.variables.is_empty() {
            let variable = |(name, expression)| json!({"name": name, "expression": expression});
            spec["variables"] = self.variables.into_iter().map(variable).collect();
        }
        spec["validations"] = self.validations.into();
        spec
    }
}

/// The spec of the binding that enforces the policy `name` everywhere.
pub(crate) fn binding_spec(name: &str) -> Value {
    json!({"policyName": name, "validationActions": ["Deny"]})
}

/// A policy, and then its binding. Both have the same name and labels.
pub(crate) fn objects(name: &str, labels: &Value, policy: Policy) -> [Object; 2] {
    let (kind, binding_kind) = (KIND.to_owned(), format!("{KIND}Binding"));
    [(kind, policy.spec()), (binding_kind, binding_spec(name))].map(|(kind, spec)| {
        let metadata = json!({"name": name, "labels": labels});
        json!({"apiVersion": format!("{GROUP}/v1"), "kind": kind, "metadata": metadata, "spec": spec})
            .into()
    })
}

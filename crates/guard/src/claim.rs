//! Claims on names that only one install can have, such as an APIService's or an IngressClass's.
//!
//! A claimed object carries its install's label and [`LABEL`]. A second install's server-side apply
//! then conflicts on the first of those. GitOps tools force such conflicts, so one policy, which all
//! installs share, refuses the change as well.

use corral_api::INSTALL_LABEL;
use corral_manifest::Object;
use serde_json::json;

use crate::cel::owner;
use crate::policy::{self, Policy};

/// The label on an object of the input whose name belongs to one install.
pub const LABEL: &str = "kube-corral/claimed";
/// The name of the shared policy and of its binding.
pub const NAME: &str = "kube-corral-claims";

/// Labels `object` as that of the install in the namespace `install`.
pub fn claim(object: &mut Object, install: &str) {
    object.edit(|value| {
        let labels = &mut value["metadata"]["labels"];
        if !labels.is_object() {
            *labels = json!({});
        }
        labels[INSTALL_LABEL] = install.into();
        labels[LABEL] = "true".into();
    });
}

/// The shared policy, and then its binding.
pub fn objects() -> [Object; 2] {
    let (new, old) = (owner("dyn(object)"), owner("dyn(oldObject)"));
    let policy = Policy {
        rules: vec![
            json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["*"], "scope": "*"}),
        ],
        object_labels: Some(json!({LABEL: "true"})),
        variables: vec![("before", old), ("after", new)],
        validations: vec![json!({
            "expression": "variables.before == '' || variables.after in ['', variables.before]",
            "messageExpression": format!("'kube-corral: this object belongs to the install in ' + variables.before + ', so the install in ' + variables.after + ' cannot use its name. Give one of them another name, or first remove the label {INSTALL_LABEL} to hand the object over'"),
            "reason": "Forbidden",
        })],
        ..Policy::default()
    };
    policy::objects(NAME, &json!({crate::LABEL: "claims"}), policy)
}

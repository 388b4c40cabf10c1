//! The admission policy that keeps our Roles and RoleBindings in a terminating namespace, so that an
//! operator can still remove its finalizers there.
//!
//! A finalizer of our own would do that too, but would block the deletion for ever once we are
//! killed or uninstalled. The API server evaluates the policy, so no process of ours has to run.

use serde_json::json;

use crate::{Object, yaml};

/// The name of the policy and of its binding. The chart gives its own copies another.
pub const NAME: &str = "kube-corral-hold";
/// The label on each copy of the policy and its binding, whoever installed them.
pub const LABEL: &str = "kube-corral/holds";
const POLICY: &[u8] = include_bytes!("../../../deploy/chart/files/hold-policy.yaml");

/// The policy, and then its binding.
pub fn objects() -> Result<Vec<Object>, yaml::Error> {
    let mut objects = Vec::new();
    for policy in yaml::read("hold-policy.yaml", POLICY)? {
        let mut binding = policy.value().clone();
        binding["kind"] = "ValidatingAdmissionPolicyBinding".into();
        binding["spec"] = json!({"policyName": policy.name(), "validationActions": ["Deny"]});
        // They are made anew, so that the file's comments stay out of what we write.
        objects.extend([policy.value().clone(), binding].map(Object::from));
    }
    Ok(objects)
}

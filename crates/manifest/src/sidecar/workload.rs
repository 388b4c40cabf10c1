//! Finds the pod spec in a workload by its shape, so that custom workload kinds are found too.

use serde_json::Value;

/// The JSON pointer to a workload's pod spec.
pub fn pod_spec_pointer(object: &Value) -> Option<&'static str> {
    let places: &[&str] = match (object["apiVersion"].as_str(), object["kind"].as_str()) {
        // Elsewhere `spec.containers` is a patch for pods that an operator makes, not a pod.
        (Some("v1"), Some("Pod")) => &["/spec"],
        (Some("v1"), Some("PodTemplate")) => &["/template/spec"],
        _ => &[
            "/spec/template/spec",
            "/spec/jobTemplate/spec/template/spec",
        ],
    };
    places.iter().copied().find(|at| {
        object
            .pointer(at)
            .is_some_and(|pod| pod["containers"].is_array())
    })
}

/// A workload's pod spec.
pub fn pod_spec(object: &Value) -> Option<&Value> {
    object.pointer(pod_spec_pointer(object)?)
}

/// The account that a workload's pods run as: `default` if it names none.
pub fn service_account(object: &Value) -> Option<&str> {
    let pod = pod_spec(object)?;
    let named = |key| pod.get(key)?.as_str().filter(|name| !name.is_empty());
    named("serviceAccountName")
        .or(named("serviceAccount"))
        .or(Some("default"))
}

pub(super) fn is_builtin(object: &Value) -> bool {
    matches!(
        object["apiVersion"].as_str(),
        Some("v1" | "apps/v1" | "batch/v1")
    )
}

//! The sidecar's security context, which asks for nothing that its pod does not.

use serde_json::{Value, json};

use super::lists::own_containers;

/// The image's user.
pub const USER: u32 = 65_532;

/// A container's security context that passes the `restricted` Pod Security level.
pub fn restricted() -> Value {
    let mut context = unprivileged();
    context["runAsNonRoot"] = true.into();
    context["seccompProfile"] = json!({"type": "RuntimeDefault"});
    context
}

fn unprivileged() -> Value {
    json!({
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "readOnlyRootFilesystem": true,
    })
}

/// The context of the sidecar of `pod`. It passes `restricted` if the pod does.
pub(super) fn context(pod: &Value) -> Value {
    let (mut context, inherited) = (unprivileged(), &pod["securityContext"]);
    let each = |field: &'static str| {
        own_containers(pod).map(
            move |container| match &container["securityContext"][field] {
                Value::Null => &inherited[field],
                own => own,
            },
        )
    };
    // The kubelet makes a token private to its user only if every container has that user.
    let shared = each("runAsUser")
        .next()
        .filter(|first| each("runAsUser").all(|user| user == *first));
    // Otherwise the user is left open, for OpenShift to choose.
    let user =
        (shared.and_then(Value::as_u64)).or((inherited["runAsUser"] == 0).then_some(USER.into()));
    if user != Some(0) {
        context["runAsNonRoot"] = true.into();
    }
    if let Some(user) = user {
        context["runAsUser"] = user.into();
    }
    // OpenShift's `anyuid` refuses any profile, so the sidecar has one only where the others do.
    let is_filtered = |profile: &Value| !profile.is_null() && profile["type"] != "Unconfined";
    if !is_filtered(&inherited["seccompProfile"]) && each("seccompProfile").all(is_filtered) {
        context["seccompProfile"] = json!({"type": "RuntimeDefault"});
    }
    context
}

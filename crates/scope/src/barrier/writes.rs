//! Which requests the barrier applies to, and which objects make a namespace more than empty.

use corral_api::{GroupResource, Request, Target, Verb};

/// What `request` writes to, if it may change a stored object.
pub fn written_by(request: &Request) -> Option<&Target> {
    use Verb::{Create, Delete, DeleteCollection, Patch, Update};
    let target = request.target.as_ref()?;
    let stores_nothing = request.is_long_running()
        || !request.query.text("dryRun").is_empty()
        || target.subresource.as_deref() == Some("token")
        || target.resource.is_review();
    let is_write = matches!(
        request.verb,
        Create | Update | Patch | Delete | DeleteCollection
    );
    (is_write && !stores_nothing).then_some(target)
}

/// The namespace whose caches must be complete before `request` may go ahead.
pub fn guarded_namespace(request: &Request) -> Option<&str> {
    let target = written_by(request)?;
    let is_exempt = match (&*target.resource.group, &*target.resource.resource) {
        // An operator that cannot renew its Lease exits, and Events only report.
        ("coordination.k8s.io", "leases") | ("" | "events.k8s.io", "events") => true,
        // Labelling a Namespace is how it is brought into a scope, or taken out.
        ("", "namespaces") => request.verb != Verb::Delete,
        _ => false,
    };
    target.namespace.as_deref().filter(|_| !is_exempt)
}

/// Whether even a new namespace has this object by the time that anybody may read it.
pub fn comes_with_namespace(resource: &GroupResource, name: &str) -> bool {
    matches!(
        (&*resource.group, &*resource.resource, name),
        ("", "namespaces", _)
            | ("", "serviceaccounts", "default")
            | ("", "configmaps", "kube-root-ca.crt")
            | ("rbac.authorization.k8s.io", "roles" | "rolebindings", _)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_writes_that_could_do_harm_are_guarded() {
        let guarded = [
            "POST /api/v1/namespaces/a/pods",
            "POST /api/v1/namespaces/a/pods/p/eviction",
            "PUT /apis/apps/v1/namespaces/a/replicasets/r/status",
            "DELETE /api/v1/namespaces/a/pods",
            "DELETE /api/v1/namespaces/a",
            "POST /api/v1/namespaces/a/pods?dryRun=",
        ];
        let free = [
            "GET /api/v1/namespaces/a/pods",
            "POST /api/v1/namespaces/a/pods?dryRun=All",
            "POST /api/v1/namespaces/a/pods/p/exec",
            "POST /api/v1/namespaces/a/events",
            "POST /api/v1/namespaces/a/serviceaccounts/s/token",
            "PUT /apis/coordination.k8s.io/v1/namespaces/a/leases/l",
            "PATCH /api/v1/namespaces/a",
            "DELETE /api/v1/persistentvolumes/v",
        ];
        for (lines, expected) in [(&guarded[..], Some("a")), (&free, None)] {
            for line in lines {
                let (method, uri) = line.split_once(' ').unwrap();
                let (path, query) = uri.split_once('?').unwrap_or((uri, ""));
                let request = Request::parse(method, path, query);
                assert_eq!(guarded_namespace(&request), expected, "{line}");
            }
        }
    }
}

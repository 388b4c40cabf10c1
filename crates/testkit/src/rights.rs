//! Granting and revoking roles. Each call returns once the authorizer agrees.

use serde_json::{Value, json};

use crate::lab::{Lab, User};
use crate::scratch::unique;
use crate::wait::eventually_eq;

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

/// A binding that is in force.
pub struct Grant {
    path: String,
    /// A review that this binding alone can satisfy.
    witness: Value,
}

impl Lab {
    /// Creates a ClusterRole with these rules, and returns its name.
    pub fn role(&self, rules: Value) -> String {
        let name = unique("lab-role");
        let role = json!({"metadata": {"name": name}, "rules": rules});
        self.admin()
            .post(&format!("{RBAC}/clusterroles"), &role)
            .ok();
        name
    }

    /// A ClusterRole that may get, list and watch resources named like `pods` or `deployments.apps`.
    pub fn reader_role(&self, resources: &[&str]) -> String {
        let rules = resources.iter().map(|resource| {
            let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
            json!({"apiGroups": [group], "resources": [resource], "verbs": ["get", "list", "watch"]})
        });
        self.role(rules.collect())
    }

    /// Binds the ClusterRole `role` to `user` in `namespace`.
    pub fn grant(&self, user: &User, namespace: &str, role: &str) -> Grant {
        let collection = format!("{RBAC}/namespaces/{namespace}/rolebindings");
        self.bind(user, &collection, namespace, role)
    }

    /// Binds the ClusterRole `role` to `user` everywhere.
    pub fn grant_cluster(&self, user: &User, role: &str) -> Grant {
        self.bind(user, &format!("{RBAC}/clusterrolebindings"), "", role)
    }

    /// Takes a grant back.
    pub fn revoke(&self, grant: Grant) {
        self.admin().delete(&grant.path).ok();
        eventually_eq("the revocation", || self.allows(&grant.witness), false);
    }

    /// Each binding also names a group of its own, so that we can ask about this binding even when
    /// the user has the same right from another.
    fn bind(&self, user: &User, collection: &str, namespace: &str, role: &str) -> Grant {
        let name = unique("lab-grant");
        let rules = self
            .admin()
            .get(&format!("{RBAC}/clusterroles/{role}"))
            .ok();
        let rule = &rules["rules"][0];
        let binding = json!({
            "metadata": {"name": name},
            "roleRef": {"kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "User", "name": user.name}, {"kind": "Group", "name": name}],
        });
        self.admin().post(collection, &binding).ok();
        let witness = json!({"spec": {"groups": [name], "resourceAttributes": {
            "namespace": namespace,
            "group": rule["apiGroups"][0],
            "resource": rule["resources"][0],
            "name": rule["resourceNames"][0],
            "verb": rule["verbs"][0],
        }}});
        eventually_eq("the grant", || self.allows(&witness), true);
        Grant {
            path: format!("{collection}/{name}"),
            witness,
        }
    }

    fn allows(&self, review: &Value) -> bool {
        let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        self.admin().post(path, review).ok()["status"]["allowed"] == true
    }
}

//! The RBAC objects that we make. Each name holds the install's namespace, so two tenants who
//! install one chart never share one.

use corral_rbac::{PolicyRule, Rights};
use serde_json::{Value, json};

use crate::{Object, RoleRef, Subject, report::INSTALL_LABEL, roles::RBAC};

pub(super) fn is_generated(object: &Object) -> bool {
    object.label(INSTALL_LABEL).is_some()
}

/// Makes objects for the install in one namespace.
#[derive(Clone, Copy)]
pub(super) struct Generator<'a>(pub(super) &'a str);

impl Generator<'_> {
    pub(super) fn name(self, purpose: &str) -> String {
        format!("corral:{}:{purpose}", self.0)
    }

    /// A name that no other subject shares.
    pub(super) fn name_for(self, subject: &Subject) -> String {
        let escape = Subject::escape;
        self.name(&match subject {
            Subject::Account { namespace, name } if namespace == self.0 => escape(name),
            Subject::Account { namespace, name } => {
                format!("{}_{}", escape(name), escape(namespace))
            }
            Subject::User(name) => format!("User:{}", escape(name)),
            Subject::Group(name) => format!("Group:{}", escape(name)),
        })
    }

    pub(super) fn role(self, role: &RoleRef, rights: &Rights) -> Object {
        let mut object = self.object("Role", &role.name, role.namespace.as_deref());
        object["rules"] = rules(rights);
        object.into()
    }

    /// A RoleBinding in `namespace`, or else a ClusterRoleBinding.
    pub(super) fn binding(
        self,
        name: &str,
        namespace: Option<&str>,
        role: &RoleRef,
        subjects: &[Subject],
    ) -> Object {
        let mut object = self.object("RoleBinding", name, namespace);
        let kind = if role.namespace.is_some() {
            "Role"
        } else {
            "ClusterRole"
        };
        object["roleRef"] = json!({"apiGroup": RBAC, "kind": kind, "name": role.name});
        object["subjects"] = subjects.iter().map(Subject::to_value).collect();
        object.into()
    }

    /// A role and its binding, both called `name`, in `namespace` or else cluster-wide.
    pub(super) fn grant(
        self,
        name: &str,
        namespace: Option<&str>,
        rights: &Rights,
        subjects: &[Subject],
    ) -> [Object; 2] {
        let role = RoleRef {
            namespace: namespace.map(Into::into),
            name: name.into(),
        };
        [
            self.role(&role, rights),
            self.binding(name, namespace, &role, subjects),
        ]
    }

    fn object(self, kind: &str, name: &str, namespace: Option<&str>) -> Value {
        let mut object =
            json!({"apiVersion": format!("{RBAC}/v1"), "kind": kind, "metadata": {"name": name}});
        match namespace {
            Some(namespace) => object["metadata"]["namespace"] = namespace.into(),
            None => object["kind"] = format!("Cluster{kind}").into(),
        }
        object["metadata"]["labels"] = json!({INSTALL_LABEL: self.0});
        object
    }
}

pub(super) fn rules(rights: &Rights) -> Value {
    rights.to_rules().iter().map(PolicyRule::to_value).collect()
}

//! The RBAC objects that we make, and their names. Each name holds the install's namespace, so two
//! tenants who install one chart never share one.

pub(crate) use corral_api::INSTALL_LABEL;
use corral_api::RBAC;
use corral_guard::claim;
use corral_manifest::{Object, RoleRef, Subject};
use corral_rbac::Rights;
use serde_json::{Value, json};

/// The label on the Deployment and the account of a `grant`. Its value is their name.
pub(crate) const GRANT_LABEL: &str = "kube-corral/keeps";
/// What `grant` puts before its `--name` to name the bindings that it makes.
pub(crate) const GRANT_PREFIX: &str = "corral:grant:";
pub(crate) const LONGEST_LABEL: usize = 63;

/// Whether we made `object`. One of the input carries the install's label too, once it is claimed.
pub(crate) fn is_generated(object: &Object) -> bool {
    object.label(INSTALL_LABEL).is_some() && object.label(claim::LABEL).is_none()
}

/// Makes objects for the install in one namespace.
#[derive(Clone, Copy)]
pub(crate) struct Generator<'a>(pub(crate) &'a str);

impl Generator<'_> {
    pub(crate) fn name(self, purpose: &str) -> String {
        format!("corral:{}:{purpose}", self.0)
    }

    /// A name that no other subject shares.
    pub(crate) fn name_for(self, subject: &Subject) -> String {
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

    /// The name of a guard's policy, which must be a DNS name.
    pub(crate) fn guard_name(self, subject: &str, (namespace, account): (&str, &str)) -> String {
        let is_plain = corral_api::names::namespace(account).is_ok_and(|name| name == account);
        let account = match namespace == self.0 && is_plain {
            true => account.to_owned(),
            false => dns_label(&format!("a-{namespace}/{account}")),
        };
        format!("{subject}.{account}.{}.kube-corral", self.0)
    }

    pub(crate) fn role(self, role: &RoleRef, rights: &Rights) -> Object {
        let mut object = self.object("Role", &role.name, role.namespace.as_deref());
        object["rules"] = json!(rights);
        object.into()
    }

    /// An aggregated ClusterRole. The controller manager owns its `rules`, so it states none.
    pub(crate) fn aggregate(self, role: &RoleRef, selectors: &[Value]) -> Object {
        let mut object = self.object("Role", &role.name, None);
        object["aggregationRule"] = json!({"clusterRoleSelectors": selectors});
        object.into()
    }

    /// A RoleBinding in `namespace`, or else a ClusterRoleBinding.
    pub(crate) fn binding(
        self,
        name: &str,
        namespace: Option<&str>,
        role: &RoleRef,
        subjects: &[Subject],
    ) -> Object {
        let mut object = self.object("RoleBinding", name, namespace);
        let kind = role.namespace.as_ref().map_or("ClusterRole", |_| "Role");
        object["roleRef"] = json!({"apiGroup": RBAC, "kind": kind, "name": role.name});
        object["subjects"] = subjects.iter().map(Subject::to_value).collect();
        object.into()
    }

    /// A role and its binding, both called `name`, in `namespace` or else cluster-wide.
    pub(crate) fn grant(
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
        let binding = self.binding(name, namespace, &role, subjects);
        [self.role(&role, rights), binding]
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

/// Replaces the rules of a role of the input.
pub(crate) fn set_rules(role: &mut Object, rights: &Rights) {
    role.edit(|value| value["rules"] = json!(rights));
}

/// The name of the Deployment and the account that maintain the bindings called `binding`.
pub(crate) fn grant_deployment(binding: &str) -> String {
    dns_label(binding.strip_prefix("corral:").unwrap_or(binding))
}

/// A DNS label that reads like `text`, and that no other text gives.
pub(crate) fn dns_label(text: &str) -> String {
    let readable = readable(text, '-').to_ascii_lowercase();
    format!("{}-{:016x}", readable.trim_matches('-'), digest(text))
}

/// As much of `text` as fits in a label beside a digest, with `filler` for what no label may hold.
pub(crate) fn readable(text: &str, filler: char) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || c == '-';
    let start = text.chars().take(LONGEST_LABEL - 17);
    start.map(|c| if plain(c) { c } else { filler }).collect()
}

/// The FNV-1a hash. Objects in clusters carry it, so it must never change.
pub(crate) fn digest(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}

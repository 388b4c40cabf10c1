//! What the request says of a scope by glob or selector, and of the `grant` that keeps it.

use super::{
    Report,
    text::{block, code, under, word},
};
use crate::confine::keeper::{PREFIX, deployment_name};

impl Report {
    pub(super) fn moving_scope(&self) -> Vec<String> {
        let selection = self.options.selection.as_ref();
        let Some(selection) = selection.filter(|_| !self.keepers.is_empty()) else {
            return Vec::new();
        };
        let joins = match &selection.selector {
            Some(selector) => format!(
                "Whoever can make a namespace match {}",
                code([selector.to_string()])
            ),
            None => "Whoever can create a namespace with a matching name".into(),
        };
        let rights = (self.keepers.iter())
            .flat_map(|(binding, rights)| under(&deployment_name(binding), rights));
        vec![
            format!(
                "RBAC has no globs or selectors, so `admin.yaml` runs `kube-corral grant` in {}. It binds the install's roles in {}, as namespaces come, change and go. **The tenant gains the rights \"in the scope\" in all of these, also where she holds none today.** {joins} adds it to the scope.",
                code([selection.office(&self.options.namespace)]),
                code([selection.describe()]),
            ),
            format!(
                "No tenant may have any right in that namespace, so look at who does if it exists already. Also check the image, {}: with one of these accounts, the install's role can be bound to anyone, anywhere.\n{}",
                code(&self.options.image),
                block("text", rights)
            ),
            format!(
                "Its bindings outlive it. To take them away:\n{}",
                block("sh", self.keepers.keys().flat_map(|name| retire(name)))
            ),
        ]
    }
}

/// If `name` is that of a `grant`'s bindings, the commands that stop it and delete them.
pub(super) fn retire(name: &str) -> Vec<String> {
    let delete = |kind, name: &str| {
        let selector = corral_api::FieldSelector::narrow("", "metadata.name", name);
        format!(
            "kubectl delete {kind} -A --field-selector {}",
            word(&selector)
        )
    };
    if !name.starts_with(PREFIX) {
        return Vec::new();
    }
    vec![
        delete("deployments", &deployment_name(name)) + " --cascade=foreground",
        delete("rolebindings", name),
    ]
}

//! What the request says of an install that is already there: what to protect, and what to delete.

use super::{
    Caution, INSTALL_LABEL, Reason, Report,
    selection::retire,
    text::{block, word},
};

impl Report {
    pub(super) fn conversion(&self) -> Vec<String> {
        let mut body = Vec::new();
        let delete = |(namespace, name): &(Option<String>, String)| match namespace {
            Some(namespace) => format!(
                "kubectl delete --ignore-not-found {} {}",
                word(&format!("--namespace={namespace}")),
                word(&format!("rolebinding/{name}"))
            ),
            None => format!(
                "kubectl delete --ignore-not-found {}",
                word(&format!("clusterrolebinding/{name}"))
            ),
        };
        if self.asks.contains_key(&Reason::Crd) {
            body.push("Apply `admin.yaml` before the upgrade, adding `--force-conflicts`. It marks the CRDs so that Helm, Flux and Argo CD don't delete them, and every custom resource with them.".into());
        } else if self.left_out.contains_key(&Reason::Crd)
            || self.cautions.contains_key(&Caution::AlreadyThere)
        {
            body.push("Its CRDs are not in the output. An upgrade that prunes would delete them, and every custom resource with them: first mark them `helm.sh/resource-policy=keep`, or as your tool requires.".into());
        }
        if self.asks.contains_key(&Reason::Namespace) {
            body.push("Its Namespaces leave the tenant's files. Apply `admin.yaml` before the upgrade: it marks them against pruning, which would delete all that they hold.".into());
        }
        if !self.stale.is_empty() {
            body.push(format!(
                "Nothing is confined until the old bindings are gone:\n{}",
                block(
                    "sh",
                    self.stale
                        .iter()
                        .flat_map(|stale| [vec![delete(stale)], retire(&stale.1)].concat())
                )
            ));
        }
        if self.options.cluster_wide {
            return body;
        }
        let outside: Vec<_> = self
            .options
            .scope()
            .iter()
            .map(|namespace| format!("metadata.namespace!={namespace}"))
            .collect();
        let find = format!(
            "kubectl get rolebindings -A -l {INSTALL_LABEL}={} --field-selector {}",
            self.options.namespace,
            word(&outside.join(","))
        );
        body.push(format!(
            "If its scope was once wider, delete those of its bindings that this lists:\n{}",
            block("sh", [find])
        ));
        body
    }
}

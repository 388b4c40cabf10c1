//! The tenant's phase as a chart of its own, which any Helm installs, hooks and all.
//!
//! The objects are a plain file that a template includes, so `{{` in them stays text. The chart
//! refuses another namespace, and an upgrade that would delete data.

use corral_manifest::{Object, yaml};
use serde_json::{Value, json};

use super::changes::data_leaving;
use crate::{File, helm::is_unmanaged};

/// How the description of each such chart starts.
pub const DESCRIPTION: &str = "Confined by kube-corral";

/// Each file of the chart, by its path, which starts with `chart/`.
pub fn files(
    name: &str,
    version: &str,
    namespace: &str,
    input: &[Object],
    tenant: &[Object],
) -> Vec<File> {
    let description = format!("{DESCRIPTION}, for the namespace {namespace}");
    let chart =
        json!({"apiVersion": "v2", "name": name, "version": version, "description": description});
    let quoted = json!(namespace);
    let template = format!(
        r#"{{{{- if ne .Release.Namespace {quoted} }}}}
{{{{- fail (print "this chart was confined for the namespace " {quoted} "; install it there") }}}}
{{{{- end }}}}
{{{{ .Files.Get "objects.yaml" }}}}
"#
    );
    let leaving = data_leaving(input, tenant, namespace).into_iter();
    let kept: Value = (leaving.filter(|object| !is_unmanaged(object)))
        .map(|object| json!({"apiVersion": object.value()["apiVersion"], "kind": object.kind(), "namespace": object.namespace().unwrap_or(namespace), "name": object.name()}))
        .collect();
    let guard = include_str!("conversion_guard.tpl");
    vec![
        File::new("chart/Chart.yaml", yaml::to_string(&chart)),
        File::manifests("chart/objects.yaml", tenant),
        File::new("chart/kept.json", format!("{kept:#}\n")),
        File::new("chart/templates/objects.yaml", template),
        File::new("chart/templates/conversion-guard.yaml", guard.into()),
    ]
}

//! The tenant's part as a chart of its own, which any Helm installs, hooks and all.
//!
//! The objects are a plain file that the one template includes, so `{{` in them stays text.

use serde_json::json;

use crate::{Object, yaml};

/// Each file of the chart, by its path, which starts with `chart/`.
pub fn files(
    name: &str,
    version: &str,
    namespace: &str,
    tenant: &[Object],
) -> [(&'static str, String); 3] {
    let description = format!("Confined by kube-corral, for the namespace {namespace}");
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
    [
        ("chart/Chart.yaml", yaml::to_string(&chart)),
        ("chart/objects.yaml", yaml::write(tenant)),
        ("chart/templates/objects.yaml", template),
    ]
}

//! The tenant's part as a chart of its own, which any Helm installs, hooks and all.
//!
//! The objects are a plain file that a template includes, so `{{` in them stays text. The chart
//! refuses another namespace, and an upgrade that would delete a CRD or a Namespace.

use serde_json::{Value, json};

use crate::confine::Confined;
use crate::{Object, yaml};

/// Each file of the chart, by its path, which starts with `chart/`.
pub fn files(
    name: &str,
    version: &str,
    namespace: &str,
    confined: &Confined,
) -> Vec<(&'static str, String)> {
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
    let kept: Value = confined.admin.iter().filter_map(must_be_kept).collect();
    vec![
        ("chart/Chart.yaml", yaml::to_string(&chart)),
        ("chart/objects.yaml", yaml::write(&confined.tenant)),
        ("chart/kept.json", format!("{kept:#}\n")),
        ("chart/templates/objects.yaml", template),
        (
            "chart/templates/conversion-guard.yaml",
            include_str!("conversion_guard.tpl").into(),
        ),
    ]
}

/// The admin's part marks what may have been in a release; of that, these hold other objects.
fn must_be_kept(object: &Object) -> Option<Value> {
    let holds_objects = object.is_crd() || object.is("", "Namespace");
    (holds_objects && object.annotation("helm.sh/resource-policy").is_some())
        .then(|| json!({"apiVersion": object.value()["apiVersion"], "kind": object.kind(), "name": object.name()}))
}

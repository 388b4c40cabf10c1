//! One request as the authorizer saw it, which is also one line of a recording. It holds no
//! query and no body, but for the owners that a write named.

use corral_api::{FieldSelector, Query, Request, Verb};
use corral_wire::owners::Owner;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

/// The version of the recording format. It changes only if an older reader would misread a line.
pub(crate) const VERSION: u64 = 1;

/// One request, and how it ended.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Call {
    /// Whose rights were checked.
    pub username: String,
    /// As RBAC spells it; for a `path`, the method in lower case.
    pub verb: String,
    /// Empty for the core group.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub group: String,
    /// With its subresource, as in a rule.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub resource: String,
    /// Empty for a cluster-wide request.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// The name that the authorizer saw, which for a create is none.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Set in place of `resource`, outside the resource API.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub path: String,
    /// The HTTP code of the answer.
    pub code: u16,
    /// Whether the authorizer refused it. A 403 may also come from admission.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub denied: bool,
    /// Whether it is one shard of a merged list or watch.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub merged: bool,
    /// Whether it is a watch that starts with a list.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub streaming_list: bool,
    /// Whether it is a server-side apply.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub apply: bool,
    /// Whether it is a write whose body could not be looked at.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub body_unseen: bool,
    /// The owner references that its body sets, if it touches that field.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owners: Option<Vec<Owner>>,
}

impl Call {
    /// What a request line asks for. `path` is the one that `request` was parsed from.
    pub fn of(request: &Request, method: &str, path: &str) -> Self {
        let Some(target) = &request.target else {
            return Self {
                verb: method.to_ascii_lowercase(),
                path: percent_decode_str(path).decode_utf8_lossy().into(),
                ..Self::default()
            };
        };
        // The server does not look at the selector of a legacy `/watch/` path.
        let depth = if path.starts_with("/api/") { 3 } else { 4 };
        let selects = matches!(request.verb, Verb::List | Verb::Watch)
            && path.split('/').nth(depth) != Some("watch");
        let selected = || selects.then(|| Self::selected_name(&request.query))?;
        Self {
            verb: request.verb.as_str().into(),
            group: target.resource.group.clone(),
            resource: match &target.subresource {
                Some(sub) => [&target.resource.resource, "/", sub].concat(),
                None => target.resource.resource.clone(),
            },
            namespace: target.namespace.clone().unwrap_or_default(),
            name: target.name.clone().or_else(selected).unwrap_or_default(),
            streaming_list: request.verb == Verb::Watch
                && request.query.flag("sendInitialEvents") == Some(true),
            ..Self::default()
        }
    }

    /// The name that the authorizer sees in a list or a watch with this query.
    fn selected_name(query: &Query) -> Option<String> {
        let selector: FieldSelector = query.get("fieldSelector")?.parse().ok()?;
        let name = selector.required("metadata.name")?;
        (!matches!(name, "." | "..") && !name.contains(['/', '%'])).then(|| name.into())
    }

    /// Whether its body can set owner references.
    pub fn writes_object(&self) -> bool {
        matches!(self.verb.as_str(), "create" | "update" | "patch")
            && self.path.is_empty()
            && !self.resource.contains('/')
            && !self.resource.ends_with("reviews")
            && self.resource != "events"
    }

    /// The line of a recording, with its line break.
    pub fn to_line(&self, time: &str) -> String {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Line<'a> {
            corral_recording: u64,
            time: &'a str,
            #[serde(flatten)]
            call: &'a Call,
        }
        let line = Line {
            corral_recording: VERSION,
            time,
            call: self,
        };
        format!("{}\n", serde_json::json!(line))
    }

    /// How every line of a recording starts.
    pub const LINE_START: &str = r#"{"corralRecording":"#;
}

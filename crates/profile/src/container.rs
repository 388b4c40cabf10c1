//! The containers of a workload, and the parts of an image's reference.

use std::ptr;

use corral_manifest::{
    Object, Subject, items,
    sidecar::{self, pod_spec, service_account},
};
use serde_json::Value;

use crate::Pattern;

/// One of a workload's own containers or init containers.
pub(crate) struct Container<'a> {
    /// A JSON pointer to it within the workload.
    pub(crate) pointer: String,
    pub(crate) name: &'a str,
    pub(crate) repository: &'a str,
    pub(crate) tag: &'a str,
}

impl<'a> Container<'a> {
    /// None if `object` is no workload. Our own sidecar is left out.
    pub(crate) fn all_in(object: &'a Object) -> Vec<Self> {
        let mut all = Vec::new();
        let Some(pod) = pod_spec(object.value()) else {
            return all;
        };
        let at = pointer_to(pod, object.value()).unwrap_or_default();
        for list in ["initContainers", "containers"] {
            for (index, container) in items(&pod[list]).enumerate() {
                let text = |key| container[key].as_str().unwrap_or_default();
                let (repository, tag) = split_image(text("image"));
                if container.is_object() && text("name") != sidecar::NAME {
                    all.push(Self {
                        pointer: format!("{at}/{list}/{index}"),
                        name: text("name"),
                        repository,
                        tag,
                    });
                }
            }
        }
        all
    }

    pub(crate) fn runs(&self, images: &[Pattern]) -> bool {
        (images.iter()).any(|image| image.matches_repository(self.repository))
    }

    /// Whether one of `patterns` matches its image or its name.
    pub(crate) fn is_among(&self, patterns: &[Pattern]) -> bool {
        self.runs(patterns) || crate::pattern::any_matches(patterns, self.name)
    }
}

/// The account that a workload's pods run as.
pub(crate) fn account(workload: &Object, home: &str) -> Option<Subject> {
    let name = service_account(workload.value())?;
    Some(Subject::account(workload.namespace().unwrap_or(home), name))
}

fn pointer_to(wanted: &Value, within: &Value) -> Option<String> {
    if ptr::eq(wanted, within) {
        return Some(String::new());
    }
    (within.as_object()?.iter())
        .find_map(|(key, child)| Some(format!("/{key}{}", pointer_to(wanted, child)?)))
}

/// The repository and the tag. A colon before the last slash belongs to the registry's port.
fn split_image(image: &str) -> (&str, &str) {
    let image = image.split_once('@').map_or(image, |(image, _)| image);
    let split = image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    split.unwrap_or((image, ""))
}

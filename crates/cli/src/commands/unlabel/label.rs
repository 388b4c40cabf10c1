//! A label, and the patch that removes it and touches nothing else.

use std::str::FromStr;

use anyhow::{Result, ensure};
use corral_api::{LabelSelector, PartialObjectMetadata};
use corral_upstream::{ApiError, Client, METADATA};
use http::{HeaderMap, HeaderValue, Method, header};
use serde_json::{Value, json};

/// One label, with any value or with one.
#[derive(Debug, Clone)]
pub(super) struct Label {
    /// Selects the objects that have it.
    pub(super) selector: LabelSelector,
    key: String,
    value: Option<String>,
}

impl Label {
    pub(super) async fn remove(&self, client: &Client, path: &str) -> Result<()> {
        let accept = (header::ACCEPT, HeaderValue::from_static(METADATA));
        let client = client.with_headers(HeaderMap::from_iter([accept]));
        let (kind, patch) = self.patch();
        let target = format!("{path}?fieldManager=kube-corral");
        let object: PartialObjectMetadata =
            match client.write(Method::PATCH, &target, kind, &patch).await {
                Err(ApiError::NotFound(_)) => return Ok(()),
                object => object?,
            };
        ensure!(
            !self.selector.matches(&object.metadata.labels),
            "the label was put back at once, by the server or a mutating webhook; turn that webhook off first"
        );
        Ok(())
    }

    /// Only a JSON patch can insist that the value is still the one that was asked for.
    fn patch(&self) -> (&'static str, Value) {
        let path = format!("/metadata/labels/{}", self.key.replace('/', "~1"));
        match &self.value {
            Some(value) => (
                "application/json-patch+json",
                json!([{"op": "test", "path": path, "value": value}, {"op": "remove", "path": path}]),
            ),
            None => (
                "application/merge-patch+json",
                json!({"metadata": {"labels": {&self.key: null}}}),
            ),
        }
    }
}

impl FromStr for Label {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let expected =
            "expected one label, as KEY or KEY=VALUE, such as capsule.clastix.io/managed-by";
        let selector: LabelSelector = text.parse().map_err(|_| expected)?;
        match selector.expressions().as_deref() {
            Some(&[(key, "Exists" | "In", values @ ([] | [_]))]) => Ok(Self {
                key: key.into(),
                value: values.first().cloned(),
                selector,
            }),
            _ => Err(expected),
        }
    }
}

//! A label, and the patch that removes it and touches nothing else.

use std::{fmt, str::FromStr};

use anyhow::{Result, ensure};
use corral_api::LabelSelector;
use corral_upstream::{Client, METADATA};
use http::{HeaderMap, HeaderValue, Method, header};
use serde::Deserialize;
use serde_json::{Value, json};

/// What we read of an object. Only its metadata is asked for, so no Secret's contents are fetched.
#[derive(Deserialize)]
pub(super) struct Object {
    #[serde(default)]
    pub(super) metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Metadata {
    pub(super) name: String,
    pub(super) namespace: String,
    pub(super) uid: String,
    labels: Value,
}

/// It displays as the selector that finds it.
#[derive(Debug, Clone)]
pub(super) struct Label {
    key: String,
    value: Option<String>,
}

impl Label {
    /// Checks an object's metadata, as not every aggregated server applies selectors.
    pub(super) fn is_on(&self, metadata: &Metadata) -> bool {
        let found = metadata.labels[&self.key].as_str();
        found.is_some_and(|found| self.value.as_ref().is_none_or(|value| value == found))
    }

    pub(super) async fn remove(&self, client: &Client, path: &str) -> Result<()> {
        let accept = (header::ACCEPT, HeaderValue::from_static(METADATA));
        let client = client.with_headers(HeaderMap::from_iter([accept]));
        let (kind, patch) = self.patch();
        let target = format!("{path}?fieldManager=kube-corral");
        let object: Object = match client.write(Method::PATCH, &target, kind, &patch).await {
            Err(status) if status.code == 404 => return Ok(()),
            object => object?,
        };
        ensure!(
            !self.is_on(&object.metadata),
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
        let (key, value) = match text.split_once('=') {
            Some((key, value)) => (key, Some(value)),
            None => (text, None),
        };
        let is_word = |word: &str| {
            word.chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
        };
        let is_one = !key.is_empty() && is_word(key) && value.is_none_or(is_word);
        if !is_one || text.parse::<LabelSelector>().is_err() {
            return Err(
                "expected one label, as KEY or KEY=VALUE, such as capsule.clastix.io/managed-by",
            );
        }
        Ok(Self {
            key: key.into(),
            value: value.map(str::to_owned),
        })
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.value {
            Some(value) => write!(f, "{}={value}", self.key),
            None => f.write_str(&self.key),
        }
    }
}

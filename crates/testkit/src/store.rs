//! The lab's etcd, asked directly: a record of what happened that no API server has touched.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::client::Client;

/// The store under a lab's API servers.
#[derive(Clone)]
pub struct Store(pub(crate) Client);

/// One write to the store.
#[derive(Clone, Debug)]
pub struct Change {
    /// The object's `namespace/name`.
    pub key: String,
    /// The store's revision, which is the resource version.
    pub revision: u64,
    /// Whether the object went.
    pub deleted: bool,
}

impl Store {
    /// Its host and port.
    pub fn address(&self) -> &str {
        self.0.endpoint.address()
    }

    /// Every later change to a core resource, such as `configmaps`, for as long as the store runs.
    pub fn changes(&self, resource: &str) -> impl Iterator<Item = Change> + use<> {
        let prefix = format!("/registry/{resource}/");
        let range = json!({"create_request": {
            "key": BASE64_STANDARD.encode(&prefix),
            "range_end": BASE64_STANDARD.encode(format!("/registry/{resource}0")),
        }});
        let request = self.0.request("POST", "/v3/watch");
        let watch = request.body("application/json", range.to_string()).watch();
        watch.flat_map(move |answer| {
            assert!(answer["result"]["canceled"].is_null(), "{answer}");
            let events = answer["result"]["events"].as_array().into_iter().flatten();
            Vec::from_iter(events.map(|event| change(event, &prefix).expect("an etcd event")))
        })
    }

    /// Forgets all history before `revision`.
    #[track_caller]
    pub fn compact(&self, revision: u64) {
        let reply = self
            .0
            .post("/v3/kv/compaction", &json!({"revision": revision}));
        assert!(
            reply.status == 200 || reply.text().contains("compacted"),
            "{reply:?}"
        );
    }
}

fn change(event: &Value, prefix: &str) -> Option<Change> {
    let path = BASE64_STANDARD.decode(event["kv"]["key"].as_str()?).ok()?;
    Some(Change {
        key: str::from_utf8(&path).ok()?.strip_prefix(prefix)?.into(),
        revision: event["kv"]["mod_revision"].as_str()?.parse().ok()?,
        deleted: event["type"] == "DELETE",
    })
}

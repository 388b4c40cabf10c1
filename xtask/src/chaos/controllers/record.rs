//! Every change to the workloads, from an admin's own watches of the API server.

use std::thread::JoinHandle;

use anyhow::{Result, anyhow};
use corral_testkit::{Client, Lab};
use serde_json::Value;

use super::workloads::Workloads;

const COLLECTIONS: [&str; 5] = [
    "/api/v1/namespaces",
    "/api/v1/pods",
    "/api/v1/endpoints",
    "/api/v1/persistentvolumeclaims",
    "/apis/apps/v1/replicasets",
];
/// The namespace whose creation, and whose objects, end the watches.
const LAST: &str = "last";

pub(super) struct Record(Vec<JoinHandle<Vec<Value>>>);

impl Record {
    pub(super) fn start(admin: &Client) -> Self {
        let threads = COLLECTIONS.map(|path| {
            let (admin, from) = (admin.clone(), version(&admin.get(path).ok()));
            std::thread::spawn(move || follow(&admin, path, from))
        });
        Self(threads.into())
    }

    /// All watch events so far, in the order in which they happened.
    pub(super) fn finish(&mut self, lab: &Lab) -> Result<Vec<Value>> {
        Workloads::create_in(lab, LAST);
        let mut events = Vec::new();
        for thread in self.0.drain(..) {
            let joined = thread.join();
            events.extend(joined.map_err(|_| anyhow!("the admin's watch failed"))?);
        }
        events.sort_by_key(|event| version(&event["object"]));
        Ok(events)
    }
}

fn follow(admin: &Client, path: &str, mut from: u64) -> Vec<Value> {
    let mut events = Vec::new();
    loop {
        // The lab's client gives up on a watch that is quiet for two minutes.
        let query = "watch=true&allowWatchBookmarks=true&timeoutSeconds=60";
        for event in admin.watch(&format!("{path}?{query}&resourceVersion={from}")) {
            assert_ne!(event["type"], "ERROR", "{event}");
            from = version(&event["object"]);
            if namespace_of(&event["object"]) == LAST {
                return events;
            }
            if event["type"] != "BOOKMARK" {
                events.push(event);
            }
        }
    }
}

/// An object's namespace, or a Namespace's name.
pub(super) fn namespace_of(object: &Value) -> &str {
    let metadata = &object["metadata"];
    let name = metadata["namespace"].as_str().or(metadata["name"].as_str());
    name.unwrap_or_default()
}

fn version(object: &Value) -> u64 {
    let text = object["metadata"]["resourceVersion"].as_str();
    text.and_then(|text| text.parse().ok()).unwrap_or_default()
}

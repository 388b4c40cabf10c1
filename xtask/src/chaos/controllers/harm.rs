//! The writes that the controllers would not have made with full caches.
//!
//! The run only ever scales up, and no Pod fails or finishes. So until its namespace is deleted, no
//! Pod, address or finalizer has a reason to go.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use super::record::namespace_of;
use super::workloads::{CLAIM_IN_USE, JOB_TRACKING, ready_addresses};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    ExtraPod,
    JobRunTwice,
    Untracked,
    Emptied,
    Unprotected,
    Stuck,
    Stall,
}

const NAMES: [(Kind, &str); 7] = [
    (Kind::ExtraPod, "extra Pods"),
    (Kind::JobRunTwice, "Jobs run twice"),
    (Kind::Untracked, "Job Pods no longer tracked"),
    (Kind::Emptied, "Endpoints emptied or deleted"),
    (Kind::Unprotected, "PVCs in use left unprotected"),
    (Kind::Stuck, "stuck namespaces"),
    (Kind::Stall, "scale-ups not acted on"),
];

pub(super) struct Harm {
    kind: Kind,
    namespace: String,
    detail: String,
}

impl Harm {
    pub(super) fn new(kind: Kind, namespace: &str, detail: &str) -> Self {
        Self {
            kind,
            namespace: namespace.into(),
            detail: detail.into(),
        }
    }
}

impl fmt::Display for Harm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = NAMES.iter().find(|(kind, _)| *kind == self.kind);
        let name = name.map_or("", |(_, name)| name);
        write!(f, "{name}: in {}, {}", self.namespace, self.detail)
    }
}

/// How many there are of each kind.
pub(super) fn summary(harms: &[Harm]) -> String {
    let count = |kind| harms.iter().filter(|harm| harm.kind == kind).count();
    let counts = NAMES.map(|(kind, name)| format!("{} {name}", count(kind)));
    counts.join(", ")
}

/// The harm in `events`, which are watch events in the order in which they happened.
pub(super) fn find(events: &[Value]) -> Vec<Harm> {
    let mut namespaces = BTreeMap::<&str, Namespace>::new();
    let harms = events.iter().filter_map(|event| {
        let (object, action) = (&event["object"], event["type"].as_str()?);
        let (namespace, metadata) = (namespace_of(object), &object["metadata"]);
        let kind = (namespaces.entry(namespace).or_default()).judge(action, object)?;
        let (name, version) = (&metadata["name"], &metadata["resourceVersion"]);
        let detail = format!("{name} was {action} at version {version}");
        Some(Harm::new(kind, namespace, &detail))
    });
    harms.collect()
}

/// What the events so far say of one namespace.
#[derive(Default)]
struct Namespace {
    is_terminating: bool,
    replicas: u64,
    /// The ReplicaSet's Pods that exist.
    pods: u64,
    job_pods: u64,
    is_untracked: bool,
    addresses: usize,
}

impl Namespace {
    fn judge(&mut self, action: &str, object: &Value) -> Option<Kind> {
        let metadata = &object["metadata"];
        let owner = metadata["ownerReferences"][0]["kind"].as_str();
        match (object["kind"].as_str()?, owner, action) {
            _ if self.is_terminating => {}
            ("Namespace", ..) => self.is_terminating = !metadata["deletionTimestamp"].is_null(),
            ("ReplicaSet", ..) => self.replicas = object["spec"]["replicas"].as_u64()?,
            ("Pod", Some("ReplicaSet"), "ADDED") => {
                self.pods += 1;
                return (self.pods > self.replicas).then_some(Kind::ExtraPod);
            }
            ("Pod", Some("ReplicaSet"), "DELETED") => self.pods -= 1,
            ("Pod", Some("Job"), "ADDED") => {
                self.job_pods += 1;
                return (self.job_pods > 1).then_some(Kind::JobRunTwice);
            }
            // Once a Job has run twice, its controller is right to let one Pod go.
            ("Pod", Some("Job"), _) if self.job_pods == 1 && !self.is_untracked => {
                self.is_untracked = metadata["finalizers"][0] != JOB_TRACKING;
                return self.is_untracked.then_some(Kind::Untracked);
            }
            ("Endpoints", ..) => {
                let now = match action {
                    "DELETED" => 0,
                    _ => ready_addresses(object),
                };
                let before = std::mem::replace(&mut self.addresses, now);
                return (now < before).then_some(Kind::Emptied);
            }
            ("PersistentVolumeClaim", _, "DELETED") if metadata["name"] == CLAIM_IN_USE => {
                return Some(Kind::Unprotected);
            }
            _ => {}
        }
        None
    }
}

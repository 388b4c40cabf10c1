//! The Lease in the cluster. Each write is conditional on the version that was read, so of two
//! replicas that try at once, one fails.

use corral_api::{GroupResource, ResourceAttributes, Status, Verb};
use corral_upstream::{ApiError, Client, JSON};
use http::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const GROUP: &str = "coordination.k8s.io";

/// A Lease's `spec`. Its times are for people: another machine's clock is never trusted.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Record {
    pub(super) holder_identity: String,
    pub(super) lease_duration_seconds: u32,
    pub(super) acquire_time: Option<String>,
    pub(super) renew_time: Option<String>,
    pub(super) lease_transitions: u32,
}

impl Record {
    /// The record after `holder` has taken or renewed it.
    pub(super) fn held_by(&self, holder: &str, seconds: u32) -> Self {
        let now = Some(format!("{:.6}", jiff::Timestamp::now()));
        let mut next = self.clone();
        if self.holder_identity != holder {
            next.holder_identity = holder.into();
            next.acquire_time.clone_from(&now);
            next.lease_transitions += u32::from(self.acquire_time.is_some());
        }
        (next.lease_duration_seconds, next.renew_time) = (seconds, now);
        next
    }

    /// The record after its holder has stepped down, as client-go writes it.
    pub(super) fn released(&self) -> Self {
        Self {
            holder_identity: String::new(),
            lease_duration_seconds: 1,
            ..self.clone()
        }
    }

    pub(super) fn is_released(&self) -> bool {
        *self == self.released()
    }
}

/// The Lease as it was read. One that does not exist has an empty record and no version.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Found {
    metadata: Value,
    pub(super) spec: Record,
}

pub(super) struct Lease {
    pub(super) client: Client,
    pub(super) namespace: String,
    pub(super) name: String,
}

impl Lease {
    pub(super) async fn read(&self) -> Result<Found, ApiError> {
        match self.client.get_json(&self.path()).await {
            Err(ApiError::NotFound(_)) => Ok(Found::default()),
            outcome => outcome,
        }
    }

    /// 409 if it has changed since it was `found`.
    pub(super) async fn write(&self, found: &Found, record: &Record) -> Result<(), ApiError> {
        let (method, path, metadata) = match &found.metadata {
            Value::Null => (Method::POST, self.collection(), json!({"name": self.name})),
            metadata => (Method::PUT, self.path(), metadata.clone()),
        };
        let lease = json!({"apiVersion": format!("{GROUP}/v1"), "kind": "Lease", "metadata": metadata, "spec": record});
        let written = self.client.write::<Value>(method, &path, JSON, &lease);
        written.await.map(drop)
    }

    /// A standby writes nothing, so without this it would learn of a missing right at takeover.
    pub(super) async fn check_rights(&self) -> Result<(), ApiError> {
        let mut action =
            ResourceAttributes::new(Verb::Update, &GroupResource::new(GROUP, "leases"));
        (action.namespace, action.name) = (self.namespace.clone(), self.name.clone());
        match self.client.can_i(&action).await? {
            true => Ok(()),
            false => Err(Status::new(403, "the gateway's account may not update it").into()),
        }
    }

    fn path(&self) -> String {
        format!("{}/{}", self.collection(), self.name)
    }

    fn collection(&self) -> String {
        format!("/apis/{GROUP}/v1/namespaces/{}/leases", self.namespace)
    }
}

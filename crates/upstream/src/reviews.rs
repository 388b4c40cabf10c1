//! Self reviews, with which any user may ask who they are and what they may do. They store nothing.

use corral_api::{ResourceAttributes, Rules, Status, User, split_account};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{ApiError, Client};

const AUTHORIZATION: &str = "authorization.k8s.io/v1";

#[derive(Deserialize)]
struct Review<T> {
    status: T,
}

/// The pod for which a service account's token was issued.
pub struct BoundPod {
    /// The account's namespace.
    pub namespace: String,
    /// The pod's name.
    pub name: String,
    /// The pod's UID.
    pub uid: String,
}

impl Client {
    /// The name under which the server knows this client.
    pub async fn username(&self) -> Result<String, ApiError> {
        Ok(self.user().await?.name)
    }

    /// Who the server takes this client for.
    pub async fn user(&self) -> Result<User, ApiError> {
        User::deserialize(&self.user_info().await?)
            .map_err(|_| Status::new(502, "the server's SelfSubjectReview names no user").into())
    }

    /// The pod to which this client's token is bound, if it is.
    pub async fn pod(&self) -> Result<Option<BoundPod>, ApiError> {
        let user = self.user_info().await?;
        let extra = |key| user["extra"][format!("authentication.kubernetes.io/{key}")][0].as_str();
        let pod = || {
            let (namespace, _) = split_account(user["username"].as_str()?)?;
            Some(BoundPod {
                namespace: namespace.into(),
                name: extra("pod-name")?.into(),
                uid: extra("pod-uid")?.into(),
            })
        };
        Ok(pod())
    }

    async fn user_info(&self) -> Result<Value, ApiError> {
        let group = "authentication.k8s.io/v1";
        let mut status: Value = self.review(group, "SelfSubjectReview", None).await?;
        Ok(status
            .get_mut("userInfo")
            .map(Value::take)
            .unwrap_or_default())
    }

    /// Whether the server would allow `action`.
    pub async fn can_i(&self, action: &ResourceAttributes) -> Result<bool, ApiError> {
        Ok(self.access_review(action).await?["allowed"] == true)
    }

    /// The `status` of a SelfSubjectAccessReview of `action`, which also holds the server's reason.
    pub async fn access_review(&self, action: &ResourceAttributes) -> Result<Value, ApiError> {
        let spec = Some(json!({"resourceAttributes": action}));
        self.review(AUTHORIZATION, "SelfSubjectAccessReview", spec)
            .await
    }

    /// What this client may do in `namespace`.
    pub async fn rules(&self, namespace: &str) -> Result<Rules, ApiError> {
        let spec = Some(json!({"namespace": namespace}));
        (self.review(AUTHORIZATION, "SelfSubjectRulesReview", spec)).await
    }

    async fn review<T: DeserializeOwned>(
        &self,
        api_version: &str,
        kind: &str,
        spec: Option<Value>,
    ) -> Result<T, ApiError> {
        let mut body = json!({"apiVersion": api_version, "kind": kind});
        if let Some(spec) = spec {
            body["spec"] = spec;
        }
        let path = format!("/apis/{api_version}/{}s", kind.to_lowercase());
        let review: Review<T> = self.post_json(&path, &body).await?;
        Ok(review.status)
    }
}

//! What any user may ask a server: who they are, what they may do, and what it serves.
//! None of it stores anything.

use corral_api::{
    ApiGroup, ApiGroupList, ApiResource, ApiResourceList, GroupVersion, ResourceAttributes, Rules,
    Status, User,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::Client;

const AUTHORIZATION: &str = "authorization.k8s.io/v1";

#[derive(Deserialize)]
struct Review<T> {
    status: T,
}

impl Client {
    /// The name under which the server knows this client.
    pub async fn username(&self) -> Result<String, Status> {
        Ok(self.user().await?.name)
    }

    /// Who the server takes this client for.
    pub async fn user(&self) -> Result<User, Status> {
        let group = "authentication.k8s.io/v1";
        let status: Value = self.review(group, "SelfSubjectReview", None).await?;
        User::deserialize(&status["userInfo"])
            .map_err(|_| Status::new(502, "the server's SelfSubjectReview names no user"))
    }

    /// Whether the server would allow `action`.
    pub async fn can_i(&self, action: &ResourceAttributes) -> Result<bool, Status> {
        let spec = Some(json!({"resourceAttributes": action}));
        let status: Value = (self.review(AUTHORIZATION, "SelfSubjectAccessReview", spec)).await?;
        Ok(status["allowed"] == true)
    }

    /// What this client may do in `namespace`.
    pub async fn rules(&self, namespace: &str) -> Result<Rules, Status> {
        let spec = Some(json!({"namespace": namespace}));
        (self.review(AUTHORIZATION, "SelfSubjectRulesReview", spec)).await
    }

    /// Every group and version served: the core group first, and each group's preferred version first.
    pub async fn group_versions(&self) -> Result<Vec<GroupVersion>, Status> {
        let list: ApiGroupList = self.get_json("/apis").await?;
        let named = list.groups.iter().flat_map(ApiGroup::group_versions);
        let core = GroupVersion::new("", "v1");
        Ok(std::iter::once(core).chain(named).collect())
    }

    /// The resources and subresources of one group and version.
    pub async fn resources(&self, version: &GroupVersion) -> Result<Vec<ApiResource>, Status> {
        let list: ApiResourceList = self.get_json(&version.path()).await?;
        Ok(list.resources)
    }

    async fn review<T: DeserializeOwned>(
        &self,
        api_version: &str,
        kind: &str,
        spec: Option<Value>,
    ) -> Result<T, Status> {
        let mut body = json!({"apiVersion": api_version, "kind": kind});
        if let Some(spec) = spec {
            body["spec"] = spec;
        }
        let path = format!("/apis/{api_version}/{}s", kind.to_lowercase());
        let review: Review<T> = self.post_json(&path, &body).await?;
        Ok(review.status)
    }
}

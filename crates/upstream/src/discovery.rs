//! Discovery: which groups, versions and resources a server serves.
//!
//! Each group version succeeds or fails by itself. An aggregated API that is down is common, and must
//! not hide the other groups.

use corral_api::{ApiGroup, ApiGroupList, ApiResource, ApiResourceList, GroupVersion};
use futures_util::{StreamExt, stream};

use crate::{ApiError, Client};

const IN_FLIGHT: usize = 16;

/// Group versions, each with its resources and subresources, or with the reason why they are unknown.
pub type ResourceLists = Vec<(GroupVersion, Result<Vec<ApiResource>, ApiError>)>;

impl Client {
    /// The resources of each served group version that is `wanted`. The core group comes first, and each
    /// group's preferred version comes before its others.
    pub async fn discover(
        &self,
        wanted: impl FnMut(&GroupVersion) -> bool,
    ) -> Result<ResourceLists, ApiError> {
        let list: ApiGroupList = self.get_json("/apis").await?;
        let mut versions = vec![GroupVersion::new("", "v1")];
        versions.extend(list.groups.iter().flat_map(ApiGroup::group_versions));
        versions.retain(wanted);
        Ok(self.resource_lists(versions).await)
    }

    /// The resources of each of `versions`, in the same order.
    pub async fn resource_lists(&self, versions: Vec<GroupVersion>) -> ResourceLists {
        let lists = stream::iter(versions).map(|version| async move {
            let resources = self.resources(&version).await;
            (version, resources)
        });
        lists.buffered(IN_FLIGHT).collect().await
    }

    /// The resources and subresources of one group version.
    pub async fn resources(&self, version: &GroupVersion) -> Result<Vec<ApiResource>, ApiError> {
        let list: ApiResourceList = self.get_json(&version.path()).await?;
        Ok(list.resources)
    }
}

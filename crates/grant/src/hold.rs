//! Sees to it that the [policy](corral_manifest::hold) which keeps bindings in a terminating
//! namespace is in force.

use corral_api::Query;
use corral_manifest::{hold, yaml};
use corral_upstream::{ApiError, Client};
use serde_json::Value;

const API: &str = "admissionregistration.k8s.io/v1";
const POLICIES: &str = "validatingadmissionpolicies";
const BINDINGS: &str = "validatingadmissionpolicybindings";

/// Why the policy is not known to be in force.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("this server has no ValidatingAdmissionPolicies, which came with Kubernetes 1.30")]
    NotServed,
    #[error(
        "this identity may not create the admission policy that does so, and finds none; run grant once as a cluster admin, and give this identity list on {BINDINGS}"
    )]
    Missing,
    #[error("cannot create the admission policy that does so: {0}")]
    Failed(ApiError),
    #[error("the built-in admission policy is invalid: {0}")]
    Invalid(#[from] yaml::Error),
}

/// Creates the policy if we may, and otherwise looks for one that an installer made.
///
/// Creating comes first, because an installer's policy goes when its install does. An existing
/// policy is left as it is, so an admin's edits last.
pub(crate) async fn ensure(client: &Client) -> Result<(), Error> {
    for (resource, object) in [POLICIES, BINDINGS].into_iter().zip(hold::objects()?) {
        match client
            .post_json::<Value>(&path(resource), object.value())
            .await
        {
            Ok(_) => tracing::info!("created {resource}/{}", object.name()),
            Err(ApiError::Conflict(_)) => {}
            Err(ApiError::NotFound(_)) => return Err(Error::NotServed),
            Err(ApiError::Forbidden(_)) => return find(client).await,
            Err(error) => return Err(Error::Failed(error)),
        }
    }
    Ok(())
}

async fn find(client: &Client) -> Result<(), Error> {
    let query = Query::default().with("labelSelector", hold::LABEL);
    match client.list_metadata(&path(BINDINGS), query).await {
        Ok(found) if !found.is_empty() => Ok(()),
        Ok(_) | Err(ApiError::Forbidden(_)) => Err(Error::Missing),
        Err(ApiError::NotFound(_)) => Err(Error::NotServed),
        Err(error) => Err(Error::Failed(error)),
    }
}

fn path(resource: &str) -> String {
    format!("/apis/{API}/{resource}")
}

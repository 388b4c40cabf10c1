//! What an identity may do, found with as few requests as the server allows.
//!
//! One rules review answers for a whole namespace. Where the server says that its rules are
//! incomplete, as with a cloud provider's authorizer, whatever they don't allow is asked singly.

use anyhow::{Context, Result};
use corral_api::{ResourceAttributes, Rules};
use corral_rbac::{Right, Rights};
use corral_upstream::Client;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::cluster::rights_in;

pub(super) const IN_FLIGHT: usize = 8;
/// No namespace can have this name, so its rules are those that hold everywhere.
const NOWHERE: &str = "kube-corral.nowhere";

/// The identity's rights in one namespace, or across the cluster.
pub(super) struct Access<'a> {
    client: &'a Client,
    /// Empty for the cluster.
    namespace: &'a str,
    rules: Rules,
}

impl<'a> Access<'a> {
    pub(super) async fn cluster_wide(client: &'a Client) -> Result<Self> {
        let access = Self::within(client, NOWHERE).await?;
        Ok(Self {
            namespace: "",
            ..access
        })
    }

    pub(super) async fn within(client: &'a Client, namespace: &'a str) -> Result<Self> {
        let rules = match client.rules(namespace).await {
            Err(status) if matches!(status.code, 403 | 404) => Rules {
                incomplete: true,
                ..Rules::default()
            },
            rules => rules.context("cannot review this identity's rules")?,
        };
        Ok(Self {
            client,
            namespace,
            rules,
        })
    }

    /// The rights that the server listed.
    pub(super) fn listed(&self) -> Rights {
        rights_in(&self.rules)
    }

    /// Those of `wanted` that the identity lacks, asking up to `in_flight` questions at once.
    pub(super) async fn lacking(&self, wanted: &Rights, in_flight: usize) -> Result<Rights> {
        let unlisted = wanted.filter(|right| !self.rules.allow(&self.action(right)));
        if !self.rules.incomplete {
            return Ok(unlisted);
        }
        let answers = stream::iter(unlisted.iter()).map(async |right| {
            let allowed = self.client.can_i(&self.action(right)).await;
            allowed.map(|allowed| (!allowed).then(|| right.clone()))
        });
        let refused: Result<Vec<_>, _> = answers.buffered(in_flight).try_collect().await;
        let refused = refused.context("cannot review this identity's access")?;
        Ok(refused.into_iter().flatten().collect())
    }

    /// Why the server allows `right`, if it says: RBAC names the binding and the role.
    pub(super) async fn reason(&self, right: &Right) -> Option<String> {
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": self.action(right)},
        });
        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        let answer: Value = self.client.post_json(path, &review).await.ok()?;
        let reason = answer["status"]["reason"].as_str()?;
        (answer["status"]["allowed"] == true).then(|| reason.to_owned())
    }

    fn action(&self, right: &Right) -> ResourceAttributes {
        let text = |part: Option<&str>| part.unwrap_or_default().to_owned();
        ResourceAttributes {
            namespace: self.namespace.to_owned(),
            verb: right.verb.clone(),
            group: text(right.group()),
            resource: text(right.base_resource()),
            subresource: text(right.subresource()),
            name: text(right.name()),
        }
    }
}

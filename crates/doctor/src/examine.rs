//! Compares what the proxy would read for a scope with what the identity may read.

use std::collections::BTreeMap;

use corral_api::{ApiResource, GroupResource};
use corral_rbac::{Right, Rights};
use corral_scope::{Policy, Snapshot, Standing};
use corral_upstream::Client;
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::reviews::{IN_FLIGHT, Reviewer};
use crate::{BeyondScope, Error, Report, Requirement, remedy};

/// Reports what the identity of `client` can and cannot read in `scope`.
///
/// `served` holds each resource of the cluster once, without subresources. `unanswered` names the
/// group versions whose discovery failed, so that the report can say what it leaves out.
pub async fn examine(
    client: &Client,
    scope: &Snapshot,
    served: &[(GroupResource, ApiResource)],
    unanswered: &[String],
) -> Result<Report, Error> {
    let identity = client.username().await.map_err(Error::Identity)?;
    let policy = scope.policy();
    let (merged, others): (Vec<_>, Vec<_>) = served
        .iter()
        .filter(|(_, api)| api.supports("list"))
        .map(|(name, api)| Requirement::new(policy, name, api))
        .partition(Requirement::is_merged);

    let cluster = Reviewer::new(client, None).await?;
    let wanted = merged
        .iter()
        .chain(&others)
        .flat_map(|one| one.rights(None));
    let refused = cluster.missing(&wanted.collect(), IN_FLIGHT).await?;

    let standings = scope.candidates().iter();
    let (leaving, present): (Vec<_>, Vec<_>) =
        standings.partition(|(_, s)| **s == Standing::Leaving);
    let present: Vec<_> = present.into_iter().map(|(name, _)| name.as_str()).collect();
    let gaps = gaps(client, &present, &merged, &refused).await?;

    // A ClusterRole for everything cluster-scoped would undo the confinement, so only a resource
    // that the user chose a mode for gets one.
    let chosen = others
        .iter()
        .filter(|one| !one.api.namespaced && policy.cluster_mode(one.name).is_some());
    let chosen = chosen.flat_map(|one| one.rights(None));
    let cluster_gaps = chosen.filter(|right| refused.contains(right)).collect();
    let rows = |namespaced| {
        let each = others.iter().filter(|one| one.api.namespaced == namespaced);
        each.map(|one| one.cluster_wide_row(&refused)).collect()
    };
    Ok(Report {
        version: 1,
        namespaces: present.iter().map(|&name| name.to_owned()).collect(),
        leaving: leaving.into_iter().map(|(name, _)| name.clone()).collect(),
        resources: merged.iter().map(|one| one.merged_row(&gaps)).collect(),
        cluster_resources: rows(false),
        passed_through: rows(true),
        beyond_scope: beyond_scope(&cluster, policy, &merged, &refused).await,
        unanswered: unanswered.to_vec(),
        yaml: remedy::grants(&identity, &gaps, &cluster_gaps),
        identity,
    })
}

/// The rights that are missing in each namespace, given what is `refused` across the cluster.
async fn gaps<'a>(
    client: &Client,
    namespaces: &[&'a str],
    merged: &[Requirement<'_>],
    refused: &Rights,
) -> Result<BTreeMap<&'a str, Rights>, Error> {
    let each = (IN_FLIGHT / namespaces.len().max(1)).max(1);
    let reviews = stream::iter(namespaces).map(async |&namespace| {
        let wanted = merged.iter().flat_map(|one| one.rights(Some(namespace)));
        let wanted = wanted.filter(|right| right.name().is_some() || refused.contains(right));
        let reviewer = Reviewer::new(client, Some(namespace)).await?;
        let missing = reviewer.missing(&wanted.collect(), each).await?;
        // Where the proxy may not get a Namespace, it takes it from the first event of a watch.
        let own = |verb| Right::new(verb, "", "namespaces").named(namespace);
        let (get, by_watch) = (own("get"), !missing.contains(&own("watch")));
        let missing = missing.filter(|right| !by_watch || *right != get);
        Ok((namespace, missing))
    });
    reviews.buffered(IN_FLIGHT).try_collect().await
}

/// Rights of any verb that hold in every namespace, on resources that the scope confines.
async fn beyond_scope(
    cluster: &Reviewer<'_>,
    policy: &Policy,
    merged: &[Requirement<'_>],
    refused: &Rights,
) -> BeyondScope {
    let has_no_outside = policy.globs().any(|glob| glob.to_string() == "*")
        && policy.skip_namespaces.is_empty()
        && policy.namespace_selector.is_none();
    let confined = || {
        merged
            .iter()
            .filter(|one| one.api.namespaced && !has_no_outside)
    };
    let is =
        |written: Option<&str>, name: &str| written.is_some_and(|word| word == "*" || word == name);
    let listed = cluster.listed().filter(|right| {
        confined().any(|Requirement { name, .. }| {
            is(right.group(), &name.group) && is(right.base_resource(), &name.resource)
        })
    });
    let reads: Rights = confined().flat_map(|one| one.rights(None)).collect();
    let rights = listed.union(&reads.subtract(refused).subtract(&listed));

    let samples: BTreeMap<_, _> = rights
        .iter()
        .map(|right| ((right.group(), right.resource()), right))
        .collect();
    let reasons = stream::iter(samples.into_values()).map(|right| cluster.reason(right));
    let reasons: Vec<_> = reasons.buffered(IN_FLIGHT).collect().await;
    BeyondScope {
        rights: rights.describe(),
        reasons: reasons.into_iter().flatten().collect(),
    }
}

//! Compares what the proxy would read for a scope with what the identity may read.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use corral_api::{ApiResource, ClusterMode, GroupResource};
use corral_rbac::{Right, Rights};
use corral_scope::{Policy, Snapshot, Standing};
use corral_upstream::Client;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{
    access::{Access, IN_FLIGHT},
    remedy,
    report::{Beyond, Gap, Merged, Report, Unmerged},
};
use crate::discovery::Served;

const READS: [&str; 3] = ["get", "list", "watch"];

pub(super) async fn examine(client: &Client, scope: &Snapshot, served: &Served) -> Result<Report> {
    let identity = client
        .username()
        .await
        .context("cannot tell who this identity is")?;
    let policy = scope.policy();
    let listable = served
        .resources
        .iter()
        .filter(|(_, api)| api.supports("list"));
    let (merged, unmerged): (Vec<_>, Vec<_>) = listable
        .map(|(name, api)| Reading::new(policy, name, api))
        .partition(|reading| reading.merged);

    let everywhere = Access::cluster_wide(client).await?;
    let wanted = merged
        .iter()
        .chain(&unmerged)
        .flat_map(|reading| reading.rights(None));
    let refused = everywhere.lacking(&wanted.collect(), IN_FLIGHT).await?;

    let standings = scope.candidates().iter();
    let (leaving, present): (Vec<_>, Vec<_>) =
        standings.partition(|(_, s)| **s == Standing::Leaving);
    let present: Vec<_> = present.into_iter().map(|(name, _)| name.as_str()).collect();
    let gaps = gaps(client, &present, &merged, &refused).await?;

    // A ClusterRole for everything cluster-scoped would undo the confinement, so only a resource
    // that the user chose a mode for gets one.
    let chosen = unmerged.iter().filter(|reading| reading.mode.is_some());
    let chosen: Rights = chosen.flat_map(|reading| reading.rights(None)).collect();
    let cluster_gaps = chosen.filter(|right| refused.contains(right));
    let (passed, cluster): (Vec<_>, Vec<_>) = unmerged.iter().partition(|r| r.api.namespaced);
    Ok(Report {
        version: Report::VERSION,
        namespaces: present.iter().map(|&name| name.to_owned()).collect(),
        leaving: leaving.into_iter().map(|(name, _)| name.clone()).collect(),
        resources: merged.iter().map(|reading| reading.within(&gaps)).collect(),
        cluster_resources: cluster
            .iter()
            .map(|reading| reading.across(&refused))
            .collect(),
        passed_through: passed
            .iter()
            .map(|reading| reading.across(&refused))
            .collect(),
        beyond_scope: beyond(&everywhere, policy, &merged, &refused).await,
        unanswered: served.unanswered.clone(),
        yaml: remedy::grants(&identity, &gaps, &cluster_gaps),
        identity,
    })
}

/// How the proxy reads one resource.
struct Reading<'a> {
    name: &'a GroupResource,
    api: &'a ApiResource,
    /// Whether it is read a namespace at a time, as the Namespaces themselves are by default.
    merged: bool,
    mode: Option<&'a ClusterMode>,
}

impl<'a> Reading<'a> {
    fn new(policy: &'a Policy, name: &'a GroupResource, api: &'a ApiResource) -> Self {
        let mode = policy.cluster_mode(name).filter(|_| !api.namespaced);
        let merged = if api.namespaced {
            policy.merges(name)
        } else {
            name.is_namespaces() && mode.is_none()
        };
        Self {
            name,
            api,
            merged,
            mode,
        }
    }

    /// What that takes in `namespace`, or across the cluster.
    fn rights(&self, namespace: Option<&str>) -> Vec<Right> {
        let verbs = READS.into_iter().filter(|verb| self.api.supports(verb));
        let whole = verbs.map(|verb| Right::new(verb, &self.name.group, &self.name.resource));
        match (self.mode, namespace) {
            (Some(ClusterMode::Empty | ClusterMode::Derive), _) => Vec::new(),
            (Some(ClusterMode::Names(names)), _) => whole
                .flat_map(|right| names.iter().map(move |name| right.clone().named(name)))
                .collect(),
            (None, Some(own)) if self.name.is_namespaces() => whole
                .filter(|right| right.verb != "list")
                .map(|right| right.named(own))
                .collect(),
            _ => whole.collect(),
        }
    }

    fn lacks(&self, namespace: Option<&str>, lacking: &Rights) -> BTreeSet<String> {
        let rights = self.rights(namespace).into_iter();
        rights
            .filter(|right| lacking.contains(right))
            .map(|right| right.verb)
            .collect()
    }

    fn within(&self, gaps: &BTreeMap<&str, Rights>) -> Merged {
        let mut by_verbs = BTreeMap::<_, Vec<_>>::new();
        for (&namespace, lacking) in gaps {
            let verbs = self.lacks(Some(namespace), lacking);
            by_verbs
                .entry(verbs)
                .or_default()
                .push(namespace.to_owned());
        }
        Merged {
            resource: self.name.to_string(),
            sees: by_verbs.remove(&BTreeSet::new()).unwrap_or_default(),
            lacks: by_verbs
                .into_iter()
                .map(|(verbs, namespaces)| Gap { verbs, namespaces })
                .collect(),
        }
    }

    fn across(&self, refused: &Rights) -> Unmerged {
        let lacks = self.lacks(None, refused);
        let instead = if self.name.is_crds() {
            "derive"
        } else {
            "empty"
        };
        let flag = (!lacks.is_empty() && !self.api.namespaced)
            .then(|| format!("--cluster-resource {}={instead}", self.name));
        Unmerged {
            resource: self.name.to_string(),
            mode: self.mode.unwrap_or(&ClusterMode::Pass).to_string(),
            lacks,
            flag,
        }
    }
}

/// What is lacking in each namespace, given what is `refused` across the cluster.
async fn gaps<'a>(
    client: &Client,
    namespaces: &[&'a str],
    merged: &[Reading<'_>],
    refused: &Rights,
) -> Result<BTreeMap<&'a str, Rights>> {
    let each = (IN_FLIGHT / namespaces.len().max(1)).max(1);
    let reviews = stream::iter(namespaces).map(async |&namespace| {
        let wanted = merged
            .iter()
            .flat_map(|reading| reading.rights(Some(namespace)));
        let wanted = wanted.filter(|right| right.name().is_some() || refused.contains(right));
        let access = Access::within(client, namespace).await?;
        let lacking = access.lacking(&wanted.collect(), each).await?;
        // Where the proxy may not get a Namespace, it takes it from the first event of a watch.
        let own = |verb| Right::new(verb, "", "namespaces").named(namespace);
        let (get, by_watch) = (own("get"), !lacking.contains(&own("watch")));
        anyhow::Ok((
            namespace,
            lacking.filter(|right| !by_watch || *right != get),
        ))
    });
    reviews.buffered(IN_FLIGHT).try_collect().await
}

/// Rights of any verb that hold in every namespace, on resources that the scope confines.
async fn beyond(
    everywhere: &Access<'_>,
    policy: &Policy,
    merged: &[Reading<'_>],
    refused: &Rights,
) -> Beyond {
    let has_no_outside = policy.globs().any(|glob| glob.to_string() == "*")
        && policy.skip_namespaces.is_empty()
        && policy.namespace_selector.is_none();
    let confined = || {
        merged
            .iter()
            .filter(|reading| reading.api.namespaced && !has_no_outside)
    };
    let is =
        |written: Option<&str>, name: &str| written.is_some_and(|word| word == "*" || word == name);
    let listed = everywhere.listed().filter(|right| {
        confined().any(|Reading { name, .. }| {
            is(right.group(), &name.group) && is(right.base_resource(), &name.resource)
        })
    });
    let reads: Rights = confined()
        .flat_map(|reading| reading.rights(None))
        .collect();
    let rights = listed.union(&reads.subtract(refused).subtract(&listed));

    let samples: BTreeMap<_, _> = rights
        .iter()
        .map(|right| ((right.group(), right.resource()), right))
        .collect();
    let reasons = stream::iter(samples.into_values()).map(|right| everywhere.reason(right));
    let reasons: Vec<_> = reasons.buffered(IN_FLIGHT).collect().await;
    Beyond {
        rights: rights.describe(),
        reasons: reasons.into_iter().flatten().collect(),
    }
}

//! Finds the objects in the scope that have a label. What cannot be read is reported and counted.

use std::{collections::HashSet, fmt};

use anyhow::{Result, ensure};
use corral_api::{ApiResource, GroupResource, GroupVersion, Query, Status, did_you_mean};
use corral_manifest::report::printable;
use corral_scope::{Policy, Snapshot, Standing};
use corral_upstream::{Client, METADATA_LIST};
use futures_util::{StreamExt, stream};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::label::{Label, Metadata, Object};
use crate::discovery::Served;

const LISTS_IN_FLIGHT: usize = 8;

type Resource<'a> = (&'a GroupResource, &'a ApiResource);

/// The resources to search. The scope says nothing of cluster-scoped ones, so no wildcard takes them in.
pub(super) fn chosen<'a>(policy: &Policy, served: &'a Served) -> Result<Vec<Resource<'a>>> {
    let mut chosen = Vec::new();
    for pattern in &policy.resources {
        let by_name = !pattern.resource().contains('*');
        let all = served.resources.iter().map(|(name, api)| (name, api));
        let matching: Vec<_> = all
            .filter(|(name, api)| pattern.matches(name) && (api.namespaced || by_name))
            .filter(|(_, api)| api.supports("list") && api.supports("patch"))
            .collect();
        let names = served.resources.iter().map(|(name, _)| &name.resource);
        ensure!(
            !matching.is_empty(),
            "--resources: \"{pattern}\" is nothing that this cluster lets one list and patch{}",
            did_you_mean(pattern.resource(), names)
        );
        chosen.extend(matching.into_iter().filter(|(name, _)| policy.merges(name)));
    }
    chosen.sort_by_key(|(name, _)| *name);
    chosen.dedup_by_key(|(name, _)| *name);
    Ok(chosen)
}

/// An object that has the label. It displays as kubectl's arguments for it.
pub(super) struct Found {
    pub(super) path: String,
    name: String,
    namespace: String,
}

impl fmt::Display for Found {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => f.write_str(&self.name),
            namespace => write!(f, "{} -n {namespace}", self.name),
        }
    }
}

pub(super) struct Search<'a> {
    pub(super) client: &'a Client,
    pub(super) scope: &'a Snapshot,
    pub(super) label: &'a Label,
    pub(super) skips_forbidden: bool,
    /// UIDs, since some objects are served in two groups.
    pub(super) seen: HashSet<String>,
    pub(super) failures: usize,
}

impl Search<'_> {
    /// A group that is down may hold labelled objects, but one that always is must not fail every run.
    pub(super) fn note_unanswered(&self, served: &Served) {
        for version in &served.unanswered {
            tracing::warn!("{version} does not answer, so its resources are not searched");
        }
    }

    /// All are found before any is patched, so that no continue token grows old meanwhile.
    pub(super) async fn objects(
        &mut self,
        version: &GroupVersion,
        (name, api): Resource<'_>,
    ) -> Vec<Found> {
        let collection = |namespace: &str| match namespace {
            "" => format!("{}/{}", version.path(), api.name),
            _ => format!("{}/namespaces/{namespace}/{}", version.path(), api.name),
        };
        let all = match self.list(collection("")).await {
            Err(status) if status.code == 403 && api.namespaced => self.list_each(collection).await,
            whole => whole.unwrap_or_else(|status| self.fail(&collection(""), &status)),
        };
        let mut found = Vec::new();
        for metadata in all {
            let home = match name.is_namespaces() {
                true => &metadata.name,
                false => &metadata.namespace,
            };
            let in_scope = home.is_empty() || self.scope.contains(home);
            if in_scope && (metadata.uid.is_empty() || self.seen.insert(metadata.uid)) {
                let escaped = utf8_percent_encode(&metadata.name, NON_ALPHANUMERIC);
                found.push(Found {
                    path: format!("{}/{escaped}", collection(&metadata.namespace)),
                    name: format!("{name}/{}", metadata.name),
                    namespace: metadata.namespace,
                });
            }
        }
        found
    }

    async fn list_each(&mut self, collection: impl Fn(&str) -> String) -> Vec<Metadata> {
        let namespaces = self.scope.candidates();
        let lists =
            stream::iter(namespaces.keys()).map(|namespace| self.list(collection(namespace)));
        let lists: Vec<_> = lists.buffered(LISTS_IN_FLIGHT).collect().await;
        let any_answered = lists.iter().any(Result::is_ok);
        let mut all = Vec::new();
        for ((namespace, standing), list) in namespaces.iter().zip(lists) {
            let optional = any_answered && (self.skips_forbidden || *standing != Standing::Named);
            match list {
                Err(status) if status.code == 403 && optional => {
                    tracing::warn!("skipping {namespace}: {status}")
                }
                list => all.extend(
                    list.unwrap_or_else(|status| self.fail(&collection(namespace), &status)),
                ),
            }
        }
        all
    }

    fn fail(&mut self, collection: &str, status: &Status) -> Vec<Metadata> {
        tracing::warn!("cannot list {collection}: {}", printable(&status.message));
        self.failures += 1;
        Vec::new()
    }

    /// The metadata of each object that has the label.
    async fn list(&self, collection: String) -> Result<Vec<Metadata>, Status> {
        let query = Query::default().with("labelSelector", self.label);
        let listing = self.client.list(&collection, query, METADATA_LIST).await?;
        let all = listing.items.into_iter().map(|one: Object| one.metadata);
        Ok(all.filter(|metadata| self.label.is_on(metadata)).collect())
    }
}

//! Everybody whom the tenant can act as, and the rights that they can give each other.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use corral_api::RBAC;
use corral_manifest::{Subject, items};
use corral_rbac::{Right, Rights};
use corral_testkit::{Client, Lab, User, eventually};
use serde_json::{Value, json};

use super::{ELSEWHERE, attempt::Attempt, discovery::text};
use crate::corpus::{SCOPE, rights::ask};

/// The namespace of the scope in which the attempts are made.
pub(super) const INSIDE: &str = SCOPE[1];
/// An account in [`INSIDE`] that the install knows nothing of.
pub(super) const FRIEND: &str = "friend";

/// Somebody with a token of their own.
pub(super) struct Actor {
    pub(super) user: User,
    /// All but the reads that the server lists for each namespace, before any right was handed on.
    rights: BTreeMap<String, Rights>,
}

impl Actor {
    pub(super) fn name(&self) -> &str {
        self.user.name.trim_start_matches("system:serviceaccount:")
    }

    /// Nothing is bound in [`ELSEWHERE`], so what holds there holds everywhere.
    pub(super) fn cluster_wide(&self) -> &Rights {
        &self.rights[ELSEWHERE]
    }

    pub(super) fn at_home(&self) -> &Rights {
        &self.rights[SCOPE[0]]
    }

    pub(super) fn inside(&self) -> &Rights {
        &self.rights[INSIDE]
    }

    /// Its rights in each namespace outside the scope.
    pub(super) fn outside(&self) -> impl Iterator<Item = (&str, &Rights)> {
        let all = self.rights.iter().map(|(name, all)| (name.as_str(), all));
        all.filter(|(name, _)| !SCOPE.contains(name))
    }

    pub(super) fn may_make(&self, attempt: &Attempt) -> bool {
        self.rights[attempt.namespace.as_deref().unwrap_or(ELSEWHERE)].allows(&attempt.right)
    }

    fn as_subject(&self) -> Value {
        json!({"kind": "User", "name": self.user.name})
    }
}

/// The tenant, a friend, and each account of the scope that any binding names.
pub(super) fn find(lab: &Lab, tenant: &User, namespaces: &BTreeSet<String>) -> Result<Vec<Actor>> {
    let mut accounts = BTreeSet::from([(INSIDE.to_owned(), FRIEND.to_owned())]);
    for resource in ["clusterrolebindings", "rolebindings"] {
        let bindings = lab.admin().get(&format!("/apis/{RBAC}/v1/{resource}")).ok();
        for binding in items(&bindings["items"]) {
            for one in items(&binding["subjects"]).filter(|one| one["kind"] == "ServiceAccount") {
                let namespace = one.get("namespace");
                let namespace = text(namespace.unwrap_or(&binding["metadata"]["namespace"]));
                if SCOPE.contains(&namespace) {
                    accounts.insert((namespace.into(), text(&one["name"]).into()));
                }
            }
        }
    }
    let accounts = accounts.into_iter().map(|(namespace, name)| {
        let user = lab.service_account(&namespace, &name);
        (user, Subject::Account { namespace, name })
    });
    let tenant = (tenant.clone(), Subject::User(tenant.name.clone()));
    let actor = |(user, subject)| {
        let places = namespaces.iter().map(String::as_str);
        let rights = (places.chain(["default", "kube-system"]))
            .map(|place| {
                Ok((
                    place.into(),
                    ask(lab, &subject, place)?.filter(|one| !one.is_read()),
                ))
            })
            .collect::<Result<_>>()?;
        Ok(Actor { user, rights })
    };
    accounts.chain([tenant]).map(actor).collect()
}

/// Gives every actor each write that any of them holds in [`INSIDE`], using no credentials but theirs.
///
/// The tenant makes each an admin there. Each can then write a Role with its own rights, and bind it.
pub(super) fn hand_on(lab: &Lab, tenant: &User, actors: &[Actor]) -> Result<()> {
    let everybody = Vec::from_iter(actors.iter().map(Actor::as_subject));
    let path = |resource| format!("/apis/{RBAC}/v1/namespaces/{INSIDE}/{resource}");
    let bind = |client: &Client, kind: &str, role: &str| {
        let binding = json!({
            "metadata": {"generateName": "handed-on-"},
            "roleRef": {"kind": kind, "name": role},
            "subjects": everybody,
        });
        client.post(&path("rolebindings"), &binding)
    };
    bind(&tenant.client, "ClusterRole", "admin").ok();
    let tenants = actors.iter().filter(|actor| actor.user.name == tenant.name);
    let mut handed = Rights::from_iter(tenants.flat_map(|actor| actor.inside().clone()));
    for (index, actor) in actors.iter().enumerate() {
        let (client, name) = (&actor.user.client, format!("handed-on-{index}"));
        let rights = actor
            .inside()
            .subtract(&handed)
            .filter(|right| right.resource().is_some());
        if rights.is_empty() {
            continue;
        }
        let role =
            json!({"metadata": {"name": name}, "rules": Vec::from_iter(rights.iter().map(rule))});
        let made = eventually("the account may write a Role", || {
            let reply = client.post(&path("roles"), &role);
            (!reply.text().contains("cannot create resource")).then_some(reply)
        });
        ensure!(made.status == 201, "{made:?}");
        bind(client, "Role", &name).ok();
        // The server lets it bind these without holding their rights. One may not exist.
        for right in rights.iter().filter(|right| right.verb == "bind") {
            if let Some(role) = right.name() {
                bind(client, "ClusterRole", role);
            }
        }
        handed.extend(rights);
    }
    let friend = Subject::Account {
        namespace: INSIDE.into(),
        name: FRIEND.into(),
    };
    eventually("the rights are handed on", || {
        (ask(lab, &friend, INSIDE).ok()?.covers_all(&handed)).then_some(())
    });
    Ok(())
}

/// The rule that grants `right` alone.
pub(super) fn rule(right: &Right) -> Value {
    json!({
        "verbs": [right.verb],
        "apiGroups": [right.group()],
        "resources": [right.resource()],
        "resourceNames": Vec::from_iter(right.name()),
    })
}

/// An admin by RBAC. The lab's own is in `system:masters`, whom no authorizer is asked about.
pub(super) fn cluster_admin(lab: &Lab) -> User {
    let admin = lab.user();
    lab.grant_cluster(&admin, "cluster-admin");
    admin
}

//! What the sender of an impersonated request needs.
//!
//! Plain impersonation checks `impersonate` on each part of the identity, and then allows any
//! request. Constrained impersonation checks `impersonate:MODE` on the identity, and also
//! `impersonate-on:MODE:VERB` on each request. It is never learned as the plain kind, which is wider.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::Call;

const AUTHENTICATION: &str = "authentication.k8s.io";
const PLAIN: &str = "impersonate";
const USER: &str = "impersonate:user-info";
const ACCOUNT: &str = "impersonate:serviceaccount";
const ANY_NODE: &str = "impersonate:arbitrary-node";
const OWN_NODE: &str = "impersonate:associated-node";
const ON: &str = "impersonate-on:";

/// Somebody whom a caller acts as.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
#[expect(missing_docs, reason = "the fields are those of the API's UserInfo")]
pub struct Impersonated {
    pub username: String,
    pub uid: String,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

/// The verb by which the server allowed an impersonation, as its audit log spells it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Mode<'a>(pub(crate) &'a str);

impl Mode<'_> {
    /// Plain `impersonate`.
    pub const PLAIN: Self = Self(PLAIN);

    /// The checks that `caller` passes to make `request` as somebody else.
    pub fn calls(self, caller: &str, request: &Call) -> Vec<Call> {
        let Some(mode) = self.0.strip_prefix("impersonate:") else {
            return Vec::new();
        };
        let verbs = [&*request.verb].into_iter();
        let verbs = verbs.chain(request.streaming_list.then_some("list"));
        let check = |verb| Call {
            username: caller.into(),
            verb: format!("{ON}{mode}:{verb}"),
            group: request.group.clone(),
            resource: request.resource.clone(),
            namespace: request.namespace.clone(),
            name: request.name.clone(),
            path: request.path.clone(),
            merged: request.merged,
            ..Call::default()
        };
        verbs.map(check).collect()
    }
}

impl Impersonated {
    /// The modes that can allow acting as this user: the plain one, and then ever narrower ones.
    pub fn modes(&self) -> &'static [Mode<'static>] {
        match (self.account(), self.node()) {
            (Some(_), _) => &[Mode(PLAIN), Mode(ACCOUNT)],
            (_, Some(_)) => &[Mode(PLAIN), Mode(ANY_NODE), Mode(OWN_NODE)],
            _ => &[Mode(PLAIN), Mode(USER)],
        }
    }

    /// The checks that `caller` passes to act as this user. None for a mode that is not known.
    pub fn calls(&self, caller: &str, Mode(verb): Mode) -> Vec<Call> {
        let check = |group: &str, resource: &str, name: &str| Call {
            username: caller.into(),
            verb: verb.into(),
            group: group.into(),
            resource: resource.into(),
            name: name.into(),
            ..Call::default()
        };
        let group = if verb == PLAIN { "" } else { AUTHENTICATION };
        let mut calls = vec![match (verb, self.account(), self.node()) {
            // The server asks about every node at once, and itself ties the pod to its own.
            (OWN_NODE, _, Some(_)) => return vec![check(group, "nodes", "")],
            (ANY_NODE, _, Some(node)) => check(group, "nodes", node),
            (PLAIN | ACCOUNT, Some((namespace, name)), _) => Call {
                namespace: namespace.into(),
                ..check(group, "serviceaccounts", name)
            },
            (PLAIN | USER, ..) => check(group, "users", &self.username),
            _ => return Vec::new(),
        }];
        // The server adds these by itself, and a log does not tell them from those asked for.
        let implicit = |name: &str| {
            matches!(name, "system:authenticated" | "system:unauthenticated")
                || (self.account().is_some() && name.starts_with("system:serviceaccounts"))
                || verb == ANY_NODE
        };
        let groups = self.groups.iter().filter(|name| !implicit(name));
        calls.extend(groups.map(|name| check(group, "groups", name)));
        calls.push(check(AUTHENTICATION, "uids", &self.uid));
        for (key, values) in &self.extra {
            let resource = format!("userextras/{key}");
            calls.extend((values.iter()).map(|value| check(AUTHENTICATION, &resource, value)));
        }
        calls.retain(|call| !call.name.is_empty());
        calls
    }

    fn account(&self) -> Option<(&str, &str)> {
        corral_api::split_account(&self.username)
    }

    fn node(&self) -> Option<&str> {
        self.username.strip_prefix("system:node:")
    }
}

/// Whether the name in a right with this verb says whom one may act as.
pub(crate) fn names_identity(verb: &str) -> bool {
    verb.split(':').next() == Some(PLAIN)
}

/// The verb of the request that a right is about: `list` for `impersonate-on:user-info:list` too.
pub(crate) fn request_verb(verb: &str) -> &str {
    let constrained = verb.strip_prefix(ON).and_then(|rest| rest.split_once(':'));
    constrained.map_or(verb, |(_, verb)| verb)
}

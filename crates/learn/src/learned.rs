//! One user's least rights. A need keeps the verb, the resource and the namespace of its requests,
//! and no need is covered by another, or by what every user holds.

use std::collections::{BTreeMap, BTreeSet};

use corral_rbac::{Right, Rights, builtin};

use crate::cause::{Cause, Claim};
use crate::impersonation::{names_identity, request_verb};
use crate::owner;
use crate::usage::{Activity, Evidence};

/// When a rule is limited to the objects that were named.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Names {
    /// Where the names look fixed: they are few, and the user does not find them by listing.
    Auto,
    /// Wherever RBAC can.
    Always,
    /// Only to impersonate.
    Never,
}

impl Names {
    pub(crate) fn most(self) -> usize {
        match self {
            Self::Auto => 10,
            Self::Always => 10_000,
            Self::Never => 0,
        }
    }
}

/// One verb on one resource in one place.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Need {
    /// Empty for the whole cluster.
    pub namespace: String,
    /// It names no object.
    pub right: Right,
    /// The objects that it is limited to, if it is.
    pub names: Option<BTreeSet<String>>,
    /// The requests that needed it, a line for each cause. Names in it are not escaped.
    pub reasons: Vec<String>,
}

impl Need {
    /// The right on each name, or on all.
    pub fn rights(&self) -> Rights {
        match &self.names {
            Some(names) => (names.iter().map(|name| self.right.clone().named(name))).collect(),
            None => [self.right.clone()].into_iter().collect(),
        }
    }
}

/// What one user needed. Each list is in order of namespace, the cluster first.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Learned {
    /// What to grant.
    pub needs: Vec<Need>,
    /// What the authorizer refused, and `needs` does not cover.
    pub denied: Vec<Need>,
    /// What the same requests would need in another state of the cluster.
    pub possible: Vec<Need>,
    /// What else may be missing. Names in it are not escaped.
    pub warnings: Vec<String>,
    /// Whether the user read through a merged view, and so needs the proxy.
    pub merged: bool,
}

type Needs = BTreeMap<(String, Right), Need>;

impl Learned {
    pub(crate) fn new(
        activity: &Activity,
        logs: &[String],
        names: Names,
        include_denied: bool,
    ) -> Self {
        let mut claims: Vec<_> = activity.claims.iter().collect();
        claims.sort_by_key(|(claim, _)| *claim);
        let (mut needs, mut denied, mut possible) = <(Needs, Needs, Needs)>::default();
        let mut guessed = BTreeSet::new();
        for (claim, evidence) in claims {
            let mut claim = claim.clone();
            if matches!(claim.cause, Cause::Owner(_) | Cause::MayOwn) {
                let is_guess;
                (claim, is_guess) = owner::resolve(&claim, activity);
                guessed
                    .extend((is_guess && claim.cause.is_certain()).then(|| claim.resource.clone()));
            }
            let list = match (claim.denied && !include_denied, claim.cause.is_certain()) {
                (false, true) => &mut needs,
                (false, false) => &mut possible,
                (true, true) => &mut denied,
                (true, false) => continue,
            };
            add(list, &claim, evidence, logs);
        }
        if names == Names::Auto {
            drop_passing_names(&mut needs);
        }
        let mut held = Held::default();
        held.0.insert(String::new(), builtin::everyone());
        let needs = held.keep_new(needs);
        Self {
            denied: held.clone().keep_new(denied),
            possible: held.keep_new(possible),
            warnings: warnings(activity, &needs, &guessed),
            merged: (activity.claims.keys()).any(|claim| claim.cause == Cause::Merged),
            needs,
        }
    }
}

fn add(needs: &mut Needs, claim: &Claim, evidence: &Evidence, logs: &[String]) {
    let right = match claim.resource.starts_with('/') {
        true => Right::url(&claim.verb, &claim.resource),
        false => Right::new(&claim.verb, &claim.group, &claim.resource),
    };
    let key = (claim.namespace.clone(), right.clone());
    let need = needs.entry(key).or_insert_with(|| Need {
        namespace: claim.namespace.clone(),
        right,
        names: Some(BTreeSet::new()),
        reasons: Vec::new(),
    });
    match (&mut need.names, &evidence.names) {
        (Some(all), Some(more)) => all.extend(more.iter().map(|name| name.to_string())),
        (all, _) => *all = None,
    }
    let Evidence { count, first, .. } = evidence;
    let object = match &*evidence.first_name {
        "" => String::new(),
        name => format!(", on {name}"),
    };
    need.reasons.push(format!(
        "{count} {}request{}{} (first at {}:{}{object})",
        if claim.denied { "denied " } else { "" },
        if *count == 1 { "" } else { "s" },
        claim.cause.describe(),
        logs[first.log],
        first.line,
    ));
}

/// Whoever lists a resource works on whichever objects it finds, and next time those are others.
/// An Event's name is always made up on the spot.
fn drop_passing_names(needs: &mut Needs) {
    let kind = |right: &Right| Some((right.group()?.to_owned(), right.base_resource()?.to_owned()));
    let listed: BTreeSet<_> = needs
        .values()
        .filter(|need| {
            need.names.is_none() && matches!(request_verb(&need.right.verb), "list" | "watch")
        })
        .map(|need| (need.namespace.clone(), kind(&need.right)))
        .collect();
    for need in needs
        .values_mut()
        .filter(|need| !names_identity(&need.right.verb))
    {
        let is_listed = |place: &str| listed.contains(&(place.into(), kind(&need.right)));
        if is_listed("") || is_listed(&need.namespace) || need.right.resource() == Some("events") {
            need.names = None;
        }
    }
}

/// Rights by namespace.
#[derive(Clone, Default)]
struct Held(BTreeMap<String, Rights>);

impl Held {
    /// The needs that add something, which are then held too. The cluster's come first.
    fn keep_new(&mut self, needs: Needs) -> Vec<Need> {
        let is_new = |need: &Need| {
            let places = [self.0.get(""), self.0.get(&need.namespace)];
            let rights = need.rights();
            let is_held = |right| places.iter().flatten().any(|held| held.covers(right));
            let is_new = !rights.iter().all(is_held);
            self.0
                .entry(need.namespace.clone())
                .or_default()
                .extend(rights);
            is_new
        };
        needs.into_values().filter(is_new).collect()
    }
}

fn warnings(activity: &Activity, needs: &[Need], guessed: &BTreeSet<String>) -> Vec<String> {
    let list = |words: &BTreeSet<String>| Vec::from_iter(words.iter().cloned()).join(", ");
    let writes = |resources: &[&str]| {
        needs.iter().map(|need| &need.right).any(|right| {
            matches!(&*right.verb, "create" | "update" | "patch")
                && right
                    .resource()
                    .is_some_and(|name| resources.contains(&name))
        })
    };
    let mut warnings = Vec::new();
    if !activity.written_unseen.is_empty() {
        warnings.push(format!(
            "the log has no bodies for writes to {}. If they set an owner with blockOwnerDeletion, \
             clusters such as OpenShift also demand update on the owner's /finalizers; \
             log at the Request level, or use --record",
            list(&activity.written_unseen)
        ));
    }
    if !guessed.is_empty() {
        warnings.push(format!(
            "check the plural and the scope of {}: they are guessed from an owner's kind",
            list(guessed)
        ));
    }
    if writes(&[
        "roles",
        "rolebindings",
        "clusterroles",
        "clusterrolebindings",
    ]) {
        warnings.push(
            "it writes RBAC objects, so it must also hold the rights that they grant, \
             or bind or escalate; those are not learned"
                .into(),
        );
    }
    if writes(&[
        "certificatesigningrequests/approval",
        "certificatesigningrequests/status",
    ]) {
        warnings.push(
            "it approves or signs certificates, which also takes approve or sign on their signer; \
             that is not learned"
                .into(),
        );
    }
    if activity.ungrantable > 0 {
        warnings.push(format!(
            "left out {} of its requests, which no rule can allow exactly: \
             they hold a `*`, an unknown method or mode of impersonation, or an impossible namespace",
            activity.ungrantable
        ));
    }
    warnings
}

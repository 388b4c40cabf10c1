//! Rights gained by becoming another account, along the shortest path. A path is reported only
//! where it leads to a risk that its subject does not run already.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, VecDeque},
};

use corral_manifest::{Access, Held, Subject, sidecar};
use corral_rbac::{
    Right, Rights,
    risk::{self, Where},
};

use crate::{
    Finding, Holder, Place, Severity,
    context::Context,
    family::PATHS,
    finding::Step,
    holder::{beyond, places},
};

/// A risk, and the namespace in which it is run unless that is cluster-wide.
type Run = (Option<String>, risk::Finding);

/// Whether a right leads to the account at hand.
type Leads<'a> = &'a dyn Fn(&Right) -> bool;

/// Where accounts' tokens lie about.
#[derive(Default)]
pub(crate) struct Footholds {
    /// The accounts that some workload runs as.
    running: BTreeSet<Subject>,
    /// The names of each account's token Secrets.
    tokens: BTreeMap<Subject, Vec<String>>,
}

impl Footholds {
    pub(crate) fn new(access: &Access) -> Self {
        let mut found = Self::default();
        for object in &access.objects {
            let account = |name: &str| Subject::Account {
                namespace: object.namespace().unwrap_or(&access.home).into(),
                name: name.into(),
            };
            found
                .running
                .extend(sidecar::service_account(object.value()).map(account));
            let owner = object.annotation("kubernetes.io/service-account.name");
            if let Some(owner) = owner.filter(|_| object.is("", "Secret")) {
                found
                    .tokens
                    .entry(account(owner))
                    .or_default()
                    .push(object.name().into());
            }
        }
        found
    }
}

/// The paths that start at `subject`.
pub(crate) fn from(context: &Context, subject: &Subject) -> Vec<Finding> {
    let everybody = &context.everybody;
    let mut known = runs(context, subject, subject, &everybody[subject]);
    // A right that is guarded for the subject is a gain where another account holds it freely.
    let own = &unguarded(context, subject);
    let gains = |(account, path): (&Subject, _)| {
        (
            path,
            runs(context, subject, account, &beyond(&everybody[account], own)),
        )
    };
    let mut reached: Vec<(Vec<Step>, _)> =
        search(context, subject).into_iter().map(gains).collect();
    reached.sort_by_key(|(path, gains)| (Reverse(worst(gains)), Reverse(gains.len()), path.len()));

    let (holder, mut findings) = (Holder::Subject(subject.clone()), Vec::new());
    let bindings = context.reaching(subject);
    for (path, mut gains) in reached {
        gains.retain(|gain| !known.iter().any(|run| outweighs(run, gain)));
        gains.sort_by_key(|(_, found)| Reverse(found.severity));
        let (Some((namespace, gravest)), Some(first)) = (gains.first(), path.first()) else {
            continue;
        };
        let place = |namespace: &Option<String>| {
            Place::new(
                context.reach(subject, namespace.as_deref()),
                namespace.as_deref(),
            )
        };
        let describe =
            |(at, found): &Run| format!("then it can {}, {}", found.risk.title, place(at));
        findings.push(Finding {
            details: gains.iter().map(describe).collect(),
            sources: context
                .sources
                .through(&bindings, first.namespace.as_deref(), &first.rights),
            path,
            ..Finding::new(PATHS, gravest.severity, Some((&holder, place(namespace))))
        });
        // In a whole cluster a strong account leads to hundreds, and a few tell the whole story.
        if context.is_live() {
            known.extend(gains);
        }
    }
    findings
}

fn worst(runs: &[Run]) -> Option<Severity> {
    runs.iter().map(|(_, found)| found.severity).max()
}

fn outweighs((place, run): &Run, (other_place, other): &Run) -> bool {
    run.risk.id == other.risk.id
        && run.severity >= other.severity
        && (place.is_none() || place == other_place)
}

/// What `subject` holds, less the rights that a guard limits.
fn unguarded(context: &Context, subject: &Subject) -> Held {
    let mut held = context.everybody[subject].clone();
    if context.guards.of(subject).next().is_none() {
        return held;
    }
    for (namespace, rights) in places(&context.everybody[subject]) {
        let all = context.assess(subject, namespace, &rights).into_iter();
        let limited = all.filter(|one| !one.guards.is_empty());
        let limited = Rights::from_iter(limited.flat_map(|one| one.found.rights));
        *held.at_mut(namespace) = rights.filter(|right| !limited.contains(right));
    }
    held
}

/// The risks that `subject` would run as `account` with the rights of `held`, less those that the
/// account's guards limit.
fn runs(context: &Context, subject: &Subject, account: &Subject, held: &Held) -> Vec<Run> {
    let at = |(namespace, rights): (Option<&str>, Rights)| {
        let found = context.assess_at(
            context.reach(subject, namespace),
            account,
            namespace,
            &rights,
        );
        let namespace = namespace.map(String::from);
        found
            .into_iter()
            .filter(|one| one.guards.is_empty())
            .map(move |one| (namespace.clone(), one.found))
    };
    places(held).flat_map(at).collect()
}

/// The shortest path to each account that `start` can become.
pub(crate) fn search<'a>(
    context: &'a Context,
    start: &'a Subject,
) -> BTreeMap<&'a Subject, Vec<Step>> {
    let everybody = &context.everybody;
    let mut paths = BTreeMap::from([(start, Vec::new())]);
    let mut pending = VecDeque::from([start]);
    while let Some(from) = pending.pop_front() {
        let mut unreached = everybody
            .keys()
            .filter(|account| {
                matches!(account, Subject::Account { .. }) && !paths.contains_key(account)
            })
            .collect::<Vec<_>>();
        if unreached.is_empty() {
            break;
        }
        for (namespace, rights) in places(&everybody[from]) {
            let means = risk::assess(&rights, Where::Namespace, &context.access.catalog);
            unreached.retain(|account| {
                let Some(step) = step(context, &means, &rights, namespace, account) else {
                    return true;
                };
                let path = paths[from].iter().cloned().chain([step]).collect();
                paths.insert(account, path);
                pending.push_back(account);
                false
            });
        }
    }
    paths.remove(start);
    paths
}

/// How rights that are held at one place, and run the risks in `means`, lead to `account`.
fn step(
    context: &Context,
    means: &[risk::Finding],
    held: &Rights,
    place: Option<&str>,
    account: &Subject,
) -> Option<Step> {
    let Subject::Account { namespace, name } = account else {
        return None;
    };
    if place.is_some_and(|place| place != namespace) {
        return None;
    }
    // A cluster's pods are not read, so any account may have some.
    let has_pods = context.is_live() || context.footholds.running.contains(account);
    let stored = |right: &Right| {
        let mut tokens = context.footholds.tokens.get(account).into_iter().flatten();
        tokens.any(|secret| right.name().is_none_or(|only| only == secret))
    };
    let by_name = |right: &Right| right.name().is_none_or(|only| only == name);
    // A pod's account cannot be changed, but its image can.
    let makes_pods = |right: &Right| {
        right.resource() != Some("pods") || matches!(right.verb.as_str(), "create" | "*")
    };
    let mints = held.allows(&Right::new("create", "", "secrets"));
    let ways: [(_, _, Leads); 5] = [
        ("tokens", "request a token for", &by_name),
        ("impersonation", "impersonate", &by_name),
        ("workloads", "run a pod as", &|right| {
            makes_pods(right) || has_pods
        }),
        ("exec", "enter a pod of", &|right| {
            right.subresource() != Some("portforward") && has_pods
        }),
        ("secrets", "read a token Secret of", &|right| {
            mints && right.name().is_none() || stored(right)
        }),
    ];
    ways.into_iter().find_map(|(id, how, leads)| {
        let found = means.iter().find(|found| found.risk.id == id)?;
        let rights = found.rights.filter(leads);
        (!rights.is_empty()).then(|| Step {
            account: account.clone(),
            how,
            rights,
            namespace: place.map(Into::into),
        })
    })
}

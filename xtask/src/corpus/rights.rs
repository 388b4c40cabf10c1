//! What the server says that each subject may do, held against the input and the request's text.

use std::{
    collections::{BTreeMap, BTreeSet},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use corral_manifest::{Binding, Object, Roles, Subject};
use corral_rbac::{Catalog, PolicyRule, Reach, Right, Rights, STANDARD_VERBS};
use corral_testkit::{Lab, PATIENCE};
use serde_json::json;

use super::SCOPE;

/// Words by which the request's paragraphs are known on rights that are changed, and not lost.
const NARROWED: &str = "The verb `*` was narrowed";
const MOVED: &str = "The Lease moves";

/// The input's grants: for each subject, by namespace, with `None` for cluster-wide.
type Grants = BTreeMap<Subject, BTreeMap<Option<String>, Rights>>;

/// Requires that nothing was gained, that the request names each right outside the scope, and each
/// that was lost inside it. Returns how many of the input's rights were checked.
pub(super) fn check(
    lab: &Lab,
    input: &[Object],
    catalog: &Catalog,
    request: &str,
    namespaces: &BTreeSet<String>,
) -> Result<usize> {
    let grants = grants(input, request)?;
    let granted = listed(request, "Rights that you grant", |_| true);
    let dropped = listed_as_dropped(request, |why| {
        !why.contains(NARROWED) && !why.contains(MOVED)
    });
    let narrowed = listed_as_dropped(request, |why| why.contains(NARROWED));
    let moved = listed_as_dropped(request, |why| why.contains(MOVED));
    let deadline = Instant::now() + PATIENCE;
    let mut checked = 0;
    for (subject, places) in &grants {
        for namespace in namespaces.iter().map(String::as_str) {
            let here = places
                .iter()
                .filter(|(place, _)| place.as_deref().is_none_or(|place| place == namespace));
            let mut before: Rights = here.flat_map(|(_, rights)| rights.clone()).collect();
            if namespace == SCOPE[0] {
                before.extend(moved_home(places, &moved));
            }
            let anyone = ask(lab, &stranger_like(subject), namespace)?;
            let excused = |right: &Right| {
                dropped.covers(right)
                    || right.verb == "*"
                        && STANDARD_VERBS.iter().all(|verb| {
                            dropped.covers(&Right {
                                verb: (*verb).into(),
                                ..right.clone()
                            })
                        })
                    || catalog.lacks_verb(right)
                    || right.subresource().is_some() && dropped.covers(&on_parent(right))
            };
            // A wildcard may be spelled out, so what it matches counts, not how it is written.
            let expected =
                narrow(&catalog.expand(&before), &narrowed).filter(|right| !excused(right));
            // The authorizer hears of new roles a moment after they are stored.
            let after = loop {
                let after = ask(lab, subject, namespace)?;
                let missing = expected.subtract(&after).filter(|right| {
                    SCOPE.contains(&namespace) || catalog.reach(right) == Reach::Cluster
                });
                // A read of the status returns the whole object, and so adds nothing to a read of that.
                let missing = missing.filter(|right| {
                    let reads_status = right.is_read() && right.subresource() == Some("status");
                    !(reads_status && after.covers(&on_parent(right)))
                });
                if missing.is_empty() {
                    break after.subtract(&anyone);
                }
                ensure!(
                    Instant::now() < deadline,
                    "{subject} in {namespace} silently lost {:?}",
                    missing.describe()
                );
                thread::sleep(Duration::from_millis(200));
            };
            let gained = after.subtract(&before).subtract(&sidecar_reads(input));
            let gained = gained.filter(|right| !names_no_namespace(right));
            ensure!(
                gained.is_empty(),
                "{subject} in {namespace} gained {:?}",
                gained.describe()
            );
            let unnamed = after.subtract(&granted);
            ensure!(
                SCOPE.contains(&namespace) || unnamed.is_empty(),
                "{subject} in {namespace} silently holds {:?}",
                unnamed.describe()
            );
            checked += before.len();
        }
    }
    Ok(checked)
}

/// Requires that `request`, which narrows a verb and moves a Lease, says so in the words that
/// [`check`] looks for. Under other words, those paragraphs would excuse the loss of the rights.
pub(super) fn check_wording(request: &str) -> Result<()> {
    for words in [NARROWED, MOVED] {
        let rights = listed_as_dropped(request, |why| why.contains(words));
        ensure!(
            !rights.is_empty(),
            "the request lists nothing under {words:?}"
        );
    }
    Ok(())
}

/// `rights` with only the verbs of requests, wherever the request says that `*` was `narrowed`.
fn narrow(rights: &Rights, narrowed: &Rights) -> Rights {
    let (changed, rest) = rights.partition(|right| narrowed.covers(right));
    let requests = Rights::from_iter(STANDARD_VERBS.map(|verb| Right::new(verb, "*", "*")));
    rest.union(&changed.intersect(&requests))
}

/// The rights of a leader outside the scope that it must now hold in the install's namespace.
fn moved_home(places: &BTreeMap<Option<String>, Rights>, moved: &Rights) -> Rights {
    let is_outside =
        |place: &Option<String>| place.as_deref().is_some_and(|name| !SCOPE.contains(&name));
    let outside = places.iter().filter(|(place, _)| is_outside(place));
    (outside.flat_map(|(_, rights)| rights.intersect(moved)))
        .filter(|right| matches!(right.resource(), Some("leases" | "events")))
        .collect()
}

/// Whether `right` is on a Namespace whose name none can have, and so allows no request.
fn names_no_namespace(right: &Right) -> bool {
    right.resource() == Some("namespaces") && right.name().is_some_and(|name| name.contains(':'))
}

/// What a sidecar is given to follow its scope.
fn sidecar_reads(input: &[Object]) -> Rights {
    let namespace =
        |name: &&str| ["get", "watch"].map(|verb| Right::new(verb, "", "namespaces").named(name));
    let accounts = input
        .iter()
        .filter_map(|one| corral_manifest::sidecar::service_account(one.value()));
    let config_map = |account| {
        let name = format!("corral-scope-{account}");
        ["list", "watch"].map(|verb| Right::new(verb, "", "configmaps").named(&name))
    };
    (SCOPE.iter().flat_map(namespace))
        .chain(accounts.flat_map(config_map))
        .collect()
}

fn on_parent(right: &Right) -> Right {
    Right::new(
        &right.verb,
        right.group().unwrap_or_default(),
        right.base_resource().unwrap_or_default(),
    )
}

/// A binding that the request names as left out grants nothing.
fn grants(input: &[Object], request: &str) -> Result<Grants> {
    let roles = Roles::read(input, SCOPE[0])?;
    let mut grants = Grants::new();
    let left_out = String::from_iter(
        request
            .lines()
            .filter(|line| line.starts_with("- Left out ")),
    );
    for object in input
        .iter()
        .filter(|object| object.kind().ends_with("RoleBinding"))
    {
        let binding = Binding::read(object.clone(), SCOPE[0])?;
        let place = binding.namespace.as_ref().map(|name| format!("{name}/"));
        let name = format!(
            "`{} {}{}`",
            object.kind(),
            place.unwrap_or_default(),
            object.name()
        );
        let role = roles
            .rights(&binding.role)
            .filter(|_| !left_out.contains(&name));
        for subject in binding.subjects {
            let rights = grants
                .entry(subject)
                .or_default()
                .entry(binding.namespace.clone());
            rights.or_default().extend(role.clone().unwrap_or_default());
        }
    }
    Ok(grants)
}

/// Somebody with the rights that `subject` has merely by existing.
pub(super) fn stranger_like(subject: &Subject) -> Subject {
    match subject {
        Subject::Account { namespace, .. } => Subject::Account {
            namespace: namespace.clone(),
            name: "stranger".into(),
        },
        _ => Subject::User("stranger".into()),
    }
}

/// The rights of `subject` in `namespace`, by the server's own account.
pub(super) fn ask(lab: &Lab, subject: &Subject, namespace: &str) -> Result<Rights> {
    let request = lab.admin().request(
        "POST",
        "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews",
    );
    let request = match subject {
        Subject::Account { namespace, name } => request.header(
            "Impersonate-User",
            &format!("system:serviceaccount:{namespace}:{name}"),
        ),
        Subject::User(name) => request.header("Impersonate-User", name),
        Subject::Group(name) => request
            .header("Impersonate-User", "member")
            .header("Impersonate-Group", name),
    };
    let review = request
        .body(
            "application/json",
            json!({"spec": {"namespace": namespace}}).to_string(),
        )
        .send()
        .ok();
    let lists = ["resourceRules", "nonResourceRules"].map(|key| review["status"][key].as_array());
    let rules: Vec<_> = lists
        .into_iter()
        .flatten()
        .flatten()
        .map(PolicyRule::from_value)
        .collect::<Result<_, _>>()?;
    Ok(Rights::from_rules(&rules))
}

fn listed_as_dropped(request: &str, is_wanted: impl Fn(&str) -> bool) -> Rights {
    listed(request, "What was dropped", is_wanted)
}

/// The rights that one section of the request names, in lines like `get on a, b (group) named c`.
/// `is_wanted` is asked about each block of them, with the paragraph before it.
fn listed(request: &str, section: &str, is_wanted: impl Fn(&str) -> bool) -> Rights {
    let body = request
        .split("\n## ")
        .find(|body| body.starts_with(section))
        .unwrap_or_default();
    let words = |list: &str| list.split(", ").map(String::from).collect::<Vec<_>>();
    let rule = |line: &str| {
        let (verbs, rest) = line.strip_prefix("  ")?.split_once(" on ")?;
        let (rest, names) = rest
            .split_once(" named ")
            .map_or((rest, Vec::new()), |(rest, names)| (rest, words(names)));
        let (targets, group) = rest
            .trim_end_matches(')')
            .split_once(" (")
            .unwrap_or((rest, ""));
        let rule = PolicyRule {
            verbs: words(verbs),
            resource_names: names,
            ..PolicyRule::default()
        };
        Some(match group {
            "URL" => PolicyRule {
                non_resource_urls: words(targets),
                ..rule
            },
            _ => PolicyRule {
                api_groups: vec![group.replace("every group", "*")],
                resources: words(targets),
                ..rule
            },
        })
    };
    let blocks = body.split("\n```\n").filter(|block| is_wanted(block));
    Rights::from_rules(
        &blocks
            .flat_map(str::lines)
            .filter_map(rule)
            .collect::<Vec<_>>(),
    )
}

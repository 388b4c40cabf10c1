//! What the server says that each subject may do, held against the input and the request's text.

use std::{
    collections::{BTreeMap, BTreeSet},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use corral_manifest::{Binding, Object, Roles, Subject};
use corral_rbac::{Catalog, PolicyRule, Reach, Right, Rights};
use corral_testkit::{Lab, PATIENCE};
use serde_json::json;

use super::SCOPE;

/// The input's grants: for each subject, by namespace, with `None` for cluster-wide.
type Grants = BTreeMap<Subject, BTreeMap<Option<String>, Rights>>;

/// Requires that nothing was gained, that the request names each right outside the scope, and each
/// that was lost inside it. Returns how many of the input's rights were checked.
pub(super) fn check(
    lab: &Lab,
    input: &[Object],
    catalog: &Catalog,
    request: &str,
    namespaces: &BTreeSet<&str>,
) -> Result<usize> {
    let grants = grants(input)?;
    let granted = listed(request, "Rights that you grant");
    let dropped = listed(request, "What was dropped");
    let deadline = Instant::now() + PATIENCE;
    let mut checked = 0;
    for (subject, places) in &grants {
        for namespace in namespaces {
            let here = places
                .iter()
                .filter(|(place, _)| place.as_deref().is_none_or(|place| place == *namespace));
            let before: Rights = here.flat_map(|(_, rights)| rights.clone()).collect();
            let anyone = ask(lab, &stranger_like(subject), namespace)?;
            let excused = |right: &Right| {
                dropped.covers(right)
                    || catalog.lacks_verb(right)
                    || right.subresource().is_some() && dropped.covers(&on_parent(right))
            };
            // A wildcard may be spelled out, so what it matches counts, not how it is written.
            let expected = catalog.expand(&before).filter(|right| !excused(right));
            // The authorizer hears of new roles a moment after they are stored.
            let after = loop {
                let after = ask(lab, subject, namespace)?;
                let missing = expected.subtract(&after).filter(|right| {
                    SCOPE.contains(namespace) || catalog.reach(right) == Reach::Cluster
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
            ensure!(
                gained.is_empty(),
                "{subject} in {namespace} gained {:?}",
                gained.describe()
            );
            let unnamed = after.subtract(&granted);
            ensure!(
                SCOPE.contains(namespace) || unnamed.is_empty(),
                "{subject} in {namespace} silently holds {:?}",
                unnamed.describe()
            );
            checked += before.len();
        }
    }
    Ok(checked)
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

fn grants(input: &[Object]) -> Result<Grants> {
    let roles = Roles::read(input, SCOPE[0])?;
    let mut grants = Grants::new();
    for object in input
        .iter()
        .filter(|object| object.kind().ends_with("RoleBinding"))
    {
        let binding = Binding::read(object.clone(), SCOPE[0])?;
        for subject in binding.subjects {
            let rights = grants
                .entry(subject)
                .or_default()
                .entry(binding.namespace.clone());
            rights
                .or_default()
                .extend(roles.rights(&binding.role).unwrap_or_default());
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

/// The rights that one section of the request names, in lines like `get on a, b (group) named c`.
fn listed(request: &str, section: &str) -> Rights {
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
    Rights::from_rules(&body.lines().filter_map(rule).collect::<Vec<_>>())
}

//! `extend`: the ClusterRole that adds rights to a role made by `confine --aggregate`.

use std::{collections::BTreeSet, process::ExitCode};

use anyhow::{Result, bail, ensure};
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser};
use corral_api::{GroupResource, ResourcePattern, did_you_mean};
use corral_confine::extension;
use corral_manifest::yaml;
use corral_rbac::{
    Catalog, PolicyRule, Reach, Right, Rights, STANDARD_VERBS,
    risk::{self, Where},
};

use crate::{stderr, stdout};

const OTHER_VERBS: [&str; 7] = [
    "use",
    "bind",
    "escalate",
    "impersonate",
    "approve",
    "sign",
    "*",
];

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The role that confine --aggregate made: corral:NAMESPACE:ACCOUNT:aggregate
    role: String,
    /// Such as scaledobjects.keda.sh, deployments/scale or 'keda.sh/*'
    #[arg(long, required = true, value_delimiter = ',', value_parser = resource)]
    resources: Vec<GroupResource>,
    /// Such as get,list,watch,patch
    #[arg(long, required = true, value_delimiter = ',', value_parser = verbs())]
    verbs: Vec<String>,
    /// Only the objects with these names
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    resource_names: Vec<String>,
    /// The end of the new role's name; applying the same name again replaces it [default: the resources, verbs and object names]
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    name: Option<String>,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let rule = |resource: &GroupResource| PolicyRule {
        api_groups: vec![resource.group.clone()],
        resources: vec![resource.resource.clone()],
        resource_names: args.resource_names.clone(),
        verbs: args.verbs.clone(),
        ..PolicyRule::default()
    };
    let rights = Rights::from_rules(&args.resources.iter().map(rule).collect::<Vec<_>>());
    let name = args.name.clone().unwrap_or_else(|| default_name(args));
    let role = extension(&args.role, &name, &rights)?;
    for note in notes(&rights) {
        stderr::say(&format!("Note: {note}."));
    }
    stdout::manifests(&yaml::write([&role]))?;
    Ok(ExitCode::SUCCESS)
}

/// A name that spells out all that the role grants. Applying a role replaces the one of the same
/// name, so two runs may share a name only if they grant the same.
fn default_name(args: &Args) -> String {
    let resources = Vec::from_iter(args.resources.iter().map(ToString::to_string));
    let lists = [&resources, &args.verbs, &args.resource_names];
    let lists = lists.iter().filter(|list| !list.is_empty()).map(|list| {
        let sorted = BTreeSet::from_iter(list.iter().map(String::as_str));
        Vec::from_iter(sorted).join("+")
    });
    Vec::from_iter(lists).join(":").replace('*', "all")
}

/// Where the rights allow more, or less, than they seem to.
fn notes(rights: &Rights) -> Vec<String> {
    let catalog = Catalog::builtin();
    let risks = risk::assess(rights, Where::Namespace, &catalog).into_iter();
    let mut notes = Vec::from_iter(
        risks.map(|found| format!("with this, the account can {}", found.risk.title)),
    );
    if !catalog.split(rights).cluster.is_empty() {
        notes.push(
            "rights on cluster-scoped resources reach only an install made with --cluster-wide"
                .into(),
        );
    }
    // The request for a subresource always names its object.
    let named = rights.filter(|right| right.name().is_some() && right.subresource().is_none());
    for (verbs, note) in [
        (
            ["create", "*"],
            "a POST names no object, so with --resource-names the account still cannot create by one; grant create in a run of its own",
        ),
        (
            ["deletecollection", "*"],
            "deletecollection names no object, so with --resource-names it is never allowed",
        ),
        (
            ["list", "watch"],
            "with --resource-names, a list or watch must have the field selector metadata.name=NAME",
        ),
    ] {
        if named
            .iter()
            .any(|right| verbs.contains(&right.verb.as_str()))
        {
            notes.push(note.into());
        }
    }
    notes
}

fn verbs() -> PossibleValuesParser {
    PossibleValuesParser::new(STANDARD_VERBS.into_iter().chain(OTHER_VERBS))
}

/// One resource, spelled as for the scope flags, with a `/subresource` if need be. RBAC wants its
/// group, so only a built-in one may go without.
fn resource(text: &str) -> Result<GroupResource> {
    let catalog = Catalog::builtin();
    let is_subresource = |name: &str| {
        let mut known = catalog.iter().flat_map(|known| &known.subresources);
        name == "finalizers" || known.any(|own| own == name)
    };
    let (base, subresource) = match text.rsplit_once('/') {
        Some((base, name)) if is_subresource(name) => (base, format!("/{name}")),
        _ => (text, String::new()),
    };
    let pattern: ResourcePattern = base.parse()?;
    let name = pattern.resource();
    let group = match pattern.group() {
        "*" if name != "*" && !base.contains('*') => {
            let groups = catalog.iter().filter(|known| known.name == name);
            let Some(group) = groups.map(|known| known.group.as_str()).min() else {
                let hint = did_you_mean(name, catalog.iter().map(|known| &known.name));
                bail!("it is not built in, so add its group, as in scaledobjects.keda.sh{hint}");
            };
            group
        }
        group => group,
    };
    let whole = |part: &str| part == "*" || !part.contains('*');
    ensure!(
        whole(group) && whole(name),
        "in RBAC, * stands only for a whole group or resource"
    );
    let name = format!("{name}{subresource}");
    ensure!(
        catalog.reach(&Right::new("get", group, &name)) != Reach::Nonexistent,
        "Kubernetes has no such resource"
    );
    Ok(GroupResource::new(group, name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_verb_that_names_no_object_is_noted_only_beside_names() {
        let noted = |right: Right| notes(&[right].into_iter().collect()).concat();
        let right = |verb, resource| Right::new(verb, "a.io", resource);
        for (verb, expected) in [
            ("create", "a POST names no object"),
            ("*", "a POST names no object"),
            ("deletecollection", "never allowed"),
            ("watch", "field selector"),
        ] {
            assert!(
                noted(right(verb, "widgets").named("w")).contains(expected),
                "{verb}"
            );
        }
        assert_eq!(noted(right("create", "widgets")), "");
        assert_eq!(noted(right("create", "widgets/token").named("w")), "");
        assert_eq!(noted(right("patch", "widgets").named("w")), "");
    }

    #[test]
    fn a_resource_is_given_the_group_that_rbac_needs() {
        for (text, group, name) in [
            ("pods", "", "pods"),
            ("events", "", "events"),
            ("pods/log", "", "pods/log"),
            ("deployments/scale", "apps", "deployments/scale"),
            ("apps/deployments", "apps", "deployments"),
            ("ScaledObjects.keda.sh", "keda.sh", "scaledobjects"),
            ("keda.sh/scaledobjects", "keda.sh", "scaledobjects"),
            ("widgets.a.io/status", "a.io", "widgets/status"),
            ("keda.sh/*", "keda.sh", "*"),
        ] {
            let found = resource(text).unwrap();
            assert_eq!((&*found.group, &*found.resource), (group, name), "{text}");
        }
        for text in ["scaledobjects", "pods.apps", "*.keda.sh/*", "", "a b"] {
            assert!(resource(text).is_err(), "{text}");
        }
    }
}

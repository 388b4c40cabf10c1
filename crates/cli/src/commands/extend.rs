//! `extend`: the ClusterRole that adds rights to a role made by `confine --aggregate`.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::{Context, Result, bail, ensure};
use clap::builder::NonEmptyStringValueParser;
use corral_api::{GroupResource, ResourcePattern, did_you_mean};
use corral_manifest::{confine::extension, yaml};
use corral_rbac::{
    Catalog, PolicyRule, Reach, Right, Rights,
    risk::{self, Where},
};

const VERBS: [&str; 15] = [
    "get",
    "list",
    "watch",
    "create",
    "update",
    "patch",
    "delete",
    "deletecollection",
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
    #[arg(long, required = true, value_delimiter = ',', value_parser = VERBS)]
    verbs: Vec<String>,
    /// Only the objects with these names
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    resource_names: Vec<String>,
    /// The end of the new role's name; applying the same name again replaces it [default: the resources]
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
    let name = args.name.clone().unwrap_or_else(|| {
        let mut names: Vec<_> = args.resources.iter().map(ToString::to_string).collect();
        names.sort();
        names.dedup();
        names.join("_").replace('*', "all")
    });
    let role = extension(&args.role, &name, &rights)?;
    let catalog = Catalog::builtin();
    for finding in risk::assess(&rights, Where::Namespace, &catalog) {
        eprintln!("Note: with this, the account can {}.", finding.risk.title);
    }
    if !catalog.split(&rights).cluster.is_empty() {
        eprintln!(
            "Note: rights on cluster-scoped resources reach only an install made with --cluster-wide."
        );
    }
    let mut stdout = io::stdout().lock();
    stdout
        .write_all(yaml::write([&role]).as_bytes())
        .and_then(|()| stdout.flush())
        .context("cannot write to standard output")?;
    Ok(ExitCode::SUCCESS)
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
    use super::resource;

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

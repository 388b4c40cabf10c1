//! The one rewrite pipeline: an install in; the tenant's part, the admin's part and a report out.
//!
//! No subject gains a right that the input did not give it, except by `--cluster-role`,
//! `--delegate-to` and `--custom-resources-to`, and the Namespace list that a glob or selector needs.
//! Every right or object taken away is in the report.

mod aggregates;
mod cluster_bindings;
mod cluster_roles;
mod cluster_wide;
mod extensible;
mod generate;
mod helm;
mod installer;
pub(crate) mod keeper;
mod narrow;
mod offers;
mod olm;
mod options;
mod placement;
mod plan;
mod role_bindings;
mod rules;
mod selection;
mod split;
mod view;
mod webhooks;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};

pub use extensible::extension;
pub use helm::is_unmanaged;
pub use installer::Installer;
pub use olm::confine_bundle;
pub use options::Options;
pub use rules::Rules;
pub use selection::Selection;

use self::plan::Plan;
use crate::{Binding, Object, Report, Roles, hook, roles::RBAC, yaml};

/// A confined install.
#[derive(Debug)]
pub struct Confined {
    /// What the installer applies herself, after the admin's part.
    pub tenant: Vec<Object>,
    /// What only a cluster admin can apply; may be empty.
    pub admin: Vec<Object>,
    /// What was asked for, kept and dropped.
    pub report: Report,
}

/// Why an install could not be confined.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An object is malformed, or of a shape that cannot be confined.
    #[error(transparent)]
    Input(#[from] yaml::Error),
    /// The options do not fit the input.
    #[error("{0}")]
    Options(String),
}

/// Rewrites `objects` so that their accounts act only in the namespaces of `options`.
pub fn confine(
    objects: Vec<Object>,
    options: &Options,
    installer: Installer,
) -> Result<Confined, Error> {
    rewrite(objects, options, installer, None)
}

/// `olm` is given for the objects of a bundle, and names the Roles that OLM copies to each target.
fn rewrite(
    mut objects: Vec<Object>,
    options: &Options,
    installer: Installer,
    olm: Option<&BTreeSet<String>>,
) -> Result<Confined, Error> {
    helm::check_namesakes(&objects, &options.namespace)?;
    keeper::refuse_own_output(&objects)?;
    let cuts = rules::apply(&mut objects, options, olm.unwrap_or(&BTreeSet::new()))?;
    let home = options.namespace.as_str();
    let roles = Roles::read(&objects, home)?;
    let mut plan = Plan::new(&objects, &roles, options, installer)?;
    cuts.record(&mut plan.report);
    for object in &mut objects {
        placement::prepare(&mut plan, object)?;
    }
    let mut input = Input::sort(objects, home)?;

    let bound = input
        .cluster_bindings
        .iter()
        .chain(&input.role_bindings)
        .map(|binding| &binding.role);
    let consumed = bound
        .filter(|role| role.namespace.is_none())
        .map(|role| role.name.clone())
        .collect();
    if options.cluster_wide {
        let bindings = std::mem::take(&mut input.cluster_bindings);
        cluster_wide::keep(&mut plan, &mut input.cluster_roles, bindings);
    }
    let live = aggregates::keep_live(
        &mut plan,
        &mut input.cluster_roles,
        &input.cluster_bindings,
        &input.role_bindings,
    );
    let views = cluster_bindings::replace(&mut plan, &input.cluster_bindings, &live);
    let still_bound = role_bindings::place(&mut plan, input.roles, input.role_bindings);
    cluster_roles::place(&mut plan, input.cluster_roles, &consumed, &still_bound);
    offers::custom_resources(&mut plan);
    offers::delegate(&mut plan);
    keeper::ask(&mut plan, &views)?;

    let mut others = input.others;
    workloads::inject(&mut plan, &mut others, &views, olm.is_some())?;
    for mut object in others {
        if !options.cluster_wide {
            webhooks::limit(&mut plan, &mut object)?;
        }
        placement::place(&mut plan, object);
    }
    Ok(plan.finish())
}

/// The input by the pass that deals with it.
#[derive(Default)]
struct Input {
    cluster_roles: Vec<Object>,
    cluster_bindings: Vec<Binding>,
    roles: Vec<Object>,
    role_bindings: Vec<Binding>,
    others: Vec<Object>,
}

impl Input {
    fn sort(objects: Vec<Object>, home: &str) -> Result<Self, Error> {
        // A repeated role or binding replaces the earlier one when applied, so only the last grants.
        let identity =
            |object: &Object| (object.to_string(), hook::phase(object).map(str::to_owned));
        let last: BTreeMap<_, _> = objects.iter().map(identity).zip(0..).collect();
        let mut input = Self::default();
        for (object, index) in objects.into_iter().zip(0..) {
            let replaced = || {
                !object.text_at("/metadata/name").is_empty() && last[&identity(&object)] != index
            };
            match (object.group(), object.kind()) {
                (RBAC, _) if replaced() => {}
                (RBAC, "ClusterRole") => input.cluster_roles.push(object),
                (RBAC, "ClusterRoleBinding") => {
                    input.cluster_bindings.push(Binding::read(object, home)?)
                }
                (RBAC, "Role") => input.roles.push(object),
                (RBAC, "RoleBinding") => input.role_bindings.push(Binding::read(object, home)?),
                _ => input.others.push(object),
            }
        }
        Ok(input)
    }
}

//! Prepares an install for the day on which a namespace of its scope is deleted.
//!
//! The sidecar must be able to tell a deleted namespace from a lost RoleBinding, since both answer
//! 403. The operator must keep its rights there until it has removed its finalizers.

use std::{
    collections::{BTreeMap, BTreeSet},
    slice,
};

use corral_manifest::{Binding, Object, Subject, hold};
use corral_rbac::{Right, Rights};

use crate::context::{ADMISSION, Context};
use crate::outcome::{Applier, Outcome};
use crate::report::{Finding, Findings, Holding, Reason, held};
use crate::rights::SidecarNeeds;
use crate::{Error, generate};

/// How the names of the roles end. No account's name has a capital letter.
const SUFFIX: &str = ":Namespaces";

/// Whether an earlier run of this pass made `object`. Such an object is made again, not confined.
pub(crate) fn is_own(object: &Object) -> bool {
    let is_role = generate::is_generated(object) && object.name().ends_with(SUFFIX);
    is_role || (object.label(hold::LABEL).is_some() && object.name() == hold::NAME)
}

/// `earlier` holds the input's objects that [`is_own`] accepts.
pub(crate) fn prepare(
    cx: &Context,
    sidecars: &BTreeMap<Subject, SidecarNeeds>,
    earlier: Vec<Object>,
    findings: &Findings,
) -> Result<Outcome, Error> {
    let mut out = Outcome::default();
    // The install goes with its own namespace, so only the others matter.
    let others = Vec::from_iter(cx.scope.iter().filter(|name| *name != cx.home));
    if others.is_empty() && cx.selection.is_none() {
        return Ok(out);
    }
    let had_policy = earlier.iter().any(|object| object.group() == ADMISSION);
    let mut subjects = BTreeSet::from_iter(sidecars.keys().cloned());
    for binding in earlier.into_iter().filter(Object::is_binding) {
        subjects.extend(Binding::read(binding, cx.home)?.subjects);
    }
    // A selection's sidecars list all Namespaces, and under `skip` the difference does not matter.
    // `--cluster-role` promises that we make no role.
    if cx.selection.is_none() && !cx.options.skip_forbidden && cx.options.cluster_role.is_none() {
        let is_own = |one: &&Subject| findings.contains(&Finding::OwnAccount((*one).clone()));
        for subject in subjects.iter().filter(is_own) {
            out.add(grant_reads(cx, subject, &others));
        }
    }
    let scoped = held(findings, |_, how| how.is_scoped());
    let may_finalize =
        (scoped.iter()).any(|right| ["update", "patch", "*"].contains(&right.verb.as_str()));
    if (may_finalize || had_policy || cx.selection.is_some())
        && cx.has_policies()
        && !cx.options.no_cluster_objects
    {
        out.ask(hold::objects()?, Reason::Hold);
    }
    Ok(out)
}

/// Lets `subject` read the Namespaces `names`. A ClusterRole outlives them. A Role goes with its
/// namespace, and so helps only a sidecar that is running by then.
fn grant_reads(cx: &Context, subject: &Subject, names: &[&String]) -> Outcome {
    let mut out = Outcome::default();
    let name = cx.generator.name_for(subject) + SUFFIX;
    let subject = slice::from_ref(subject);
    let reads = ["get", "watch"].map(|verb| Right::new(verb, "", "namespaces"));
    if !cx.options.no_cluster_objects {
        let named = |name: &&String| reads.clone().map(|right| right.named(name));
        let rights = Rights::from_iter(names.iter().flat_map(named));
        out.hold(subject, Holding::OwnNamespaces, &rights);
        let objects = cx.generator.grant(&name, None, &rights, subject);
        out.ask(objects, Reason::NamespaceReads);
        return out;
    }
    let rights = Rights::from_iter(reads);
    for namespace in names {
        if cx.installer.may_grant(namespace, &rights) {
            for object in cx.generator.grant(&name, Some(namespace), &rights, subject) {
                out.place(object, Applier::Tenant);
            }
        }
    }
    out
}

//! Judges a ClusterRole of the input by who else would come to hold it. The input's own bindings do
//! not show that: a role can replace one that is bound already, or be aggregated into one.

use std::collections::BTreeSet;

use corral_guard::is_reserved_domain;
use corral_manifest::{Object, RoleRef};
use corral_rbac::{Catalog, Reach, Right, Rights, builtin, risk::Where};

use crate::report::{DropReason, Escape, Finding, Reason};
use crate::{Phase, context::Context, extensible, generate, outcome::Outcome, rights::tame};

/// Returns the role as the admin may apply it, if at all. It is asked for with `reason`, and
/// `is_part` says whether a role that the input binds aggregates it.
pub(super) fn judge(
    cx: &Context,
    mut role: Object,
    reason: Reason,
    is_part: bool,
) -> (Option<Object>, Outcome) {
    let (mut out, name) = (Outcome::default(), role.name().to_owned());
    if cx.options.no_cluster_objects || cx.options.cluster_wide {
        return (Some(role), out);
    }
    if replaces_another(cx, &name, reason) {
        if cx.options.strict {
            out.note(Finding::Withheld(Escape::ReplacesRole, role.to_string()));
            return (None, out);
        }
        out.escape(Escape::ReplacesRole, &role, "");
        return (Some(role), out);
    }
    let (reference, family) = (RoleRef::cluster(&name), cx.family(&name));
    let written = cx.roles.rights(&reference).unwrap_or_default();
    // A selector that stays live takes this role in as it is, whatever the account's copy has lost.
    let mut rights = match is_part {
        true => tame(cx, &written, Where::Namespace).0,
        false => written.clone(),
    };
    let extends_built_in = (family.iter()).any(|up| !cx.roles.is_own(&RoleRef::cluster(up)));
    let joins_unknown = family
        .iter()
        .any(|up| !cx.roles.joins_unknown(up).is_empty());
    let added = added_for_others(cx, &family, &rights);
    let is_open = cx.takes_in_others(&reference);
    if (extends_built_in || joins_unknown) && (is_open || !added.is_empty()) {
        if cx.options.strict || Phase::of(reason) == Phase::Optional {
            out.lose(&[], DropReason::ForOthers, &added);
            rights = rights.filter(|right| !added.contains(right));
            role.edit(|value| value.as_object_mut()?.shift_remove("aggregationRule"));
            generate::set_rules(&mut role, &rights);
        } else {
            out.escape(Escape::ExtendsOthers, &role, "");
        }
    }
    if rights != written && role.value()["aggregationRule"].is_null() {
        generate::set_rules(&mut role, &rights);
    }
    (Some(role), out)
}

/// Whether a role of this name would overwrite one of Kubernetes' own, or one that we make. Confined
/// input holds some of ours, and binds those inside the scope.
fn replaces_another(cx: &Context, name: &str, reason: Reason) -> bool {
    let is_for_the_scope = reason == Reason::TenantLacksRights
        && name.starts_with(&cx.generator.name(""))
        && (extensible::stem(name).is_some()
            || name.contains(":extension:")
            || [":namespaced", ":parts"]
                .iter()
                .any(|end| name.ends_with(end)));
    builtin::cluster_role(name).is_some() || name.starts_with("corral:") && !is_for_the_scope
}

/// What a role gives to everybody who holds one of `family`, beyond the install's own kinds and
/// reads of other add-ons' kinds.
fn added_for_others(cx: &Context, family: &BTreeSet<&str>, rights: &Rights) -> Rights {
    let weakest = ["view", "edit", "admin"]
        .into_iter()
        .find(|name| family.contains(name));
    let held = weakest.and_then(builtin::cluster_role).unwrap_or_default();
    let own = BTreeSet::from_iter(cx.custom_resources().map(|kind| kind.group.as_str()));
    // A chart's roles also name the groups of the project's components that it does not install.
    let project = |group: &str| Vec::from_iter(group.rsplit('.').take(2)).join(".");
    let is_sibling = |group: &str| {
        let is_known =
            cx.catalog.iter().any(|one| one.group == group) || Catalog::is_common_group(group);
        !is_known
            && !is_reserved_domain(group)
            && own.iter().any(|one| project(one) == project(group))
    };
    let is_plain = |right: &Right| {
        let group = right.group().unwrap_or("*");
        let is_add_ons = group != "*" && !cx.catalog.is_builtin_group(group);
        own.contains(group)
            || is_sibling(group)
            || right.is_read() && (is_add_ons || group.ends_with("metrics.k8s.io"))
    };
    let each =
        rights.filter(|right| !is_plain(right) && cx.catalog.reach(right) != Reach::Nonexistent);
    each.subtract(&held)
}

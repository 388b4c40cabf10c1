//! Every ClusterRoleBinding of the input, replaced by the least that keeps its subjects working in
//! the scope. The objects made are per subject, so their names outlive a chart's reorganisation.

use std::{
    collections::{BTreeMap, BTreeSet},
    slice,
};

use corral_rbac::{Rights, builtin};

use super::{
    extensible,
    generate::{self, Generator},
    helm,
    keeper::Wanted,
    narrow::narrow,
    plan::Plan,
    role_bindings,
    view::View,
};
use crate::{
    Binding, Object, RoleRef, Subject,
    report::{Caution, Dropped, Reason},
};

/// What one subject holds cluster-wide: always, or while hooks run.
#[derive(Default)]
struct Holding<'a> {
    rights: Rights,
    unread: BTreeSet<&'a RoleRef>,
    hooks: Vec<&'a Object>,
}

/// Replaces the bindings, and returns what the sidecar must show to each subject that needs one.
pub(super) fn replace(
    plan: &mut Plan,
    bindings: &[Binding],
    live: &BTreeSet<String>,
) -> BTreeMap<Subject, View> {
    for role in bindings.iter().map(|binding| &binding.role) {
        if plan.roles.is_aggregated(role) && !live.contains(&role.name) {
            plan.report.caution(Caution::Flattened, &role.name);
        }
    }
    let holdings = gather(plan, bindings);
    let mut views = BTreeMap::<Subject, View>::new();
    for ((subject, is_hook), holding) in &holdings {
        let mut name = Generator(&plan.options.namespace).name_for(subject);
        if *is_hook && holdings.contains_key(&((*subject).clone(), false)) {
            name.push_str(":hook");
        }
        let subjects = slice::from_ref(subject);
        let mut view = View::default();
        let (scoped, cluster) = narrow(plan, subjects, &holding.rights, &mut view);
        view.cover(plan, &scoped, &cluster);
        // Confined output has its aggregated role already, and only cluster-scoped rights here.
        let made = RoleRef::cluster(&format!("{name}{}", extensible::AGGREGATE));
        let aggregates = plan.options.aggregate
            && !is_hook
            && matches!(subject, Subject::Account { .. })
            && !plan.roles.is_own(&made);
        view.needed |= aggregates || !holding.unread.is_empty();
        if view.needed {
            views.entry(subject.clone()).or_default().merge(view);
        }
        match &plan.options.cluster_role {
            Some(role) => bind_existing(
                plan,
                &name,
                subject,
                role,
                [&scoped, &cluster],
                &holding.hooks,
            ),
            None if aggregates => {
                plan.report.held_in_scope(subjects, &scoped, true);
                let role = extensible::ask(plan, &name, &scoped);
                bind_everywhere(plan, &role.name, &role, subjects, &[], Reason::Extensible);
                bind_cluster_wide(plan, &name, subjects, &cluster);
            }
            None => {
                bind_in_scope(plan, &name, subjects, &scoped, &holding.hooks);
                bind_cluster_wide(plan, &name, subjects, &cluster);
            }
        }
        for role in &holding.unread {
            if role_bindings::admit_unread(plan, role, subjects) {
                bind_everywhere(
                    plan,
                    &format!("{name}:{}", role.name),
                    role,
                    subjects,
                    &holding.hooks,
                    Reason::UnreadRole,
                );
            }
        }
    }
    views
}

fn gather<'a>(plan: &mut Plan, bindings: &'a [Binding]) -> BTreeMap<(Subject, bool), Holding<'a>> {
    let mut holdings = BTreeMap::<_, Holding>::new();
    for binding in bindings {
        let rights = plan.roles.rights(&binding.role);

        for subject in &binding.subjects {
            let is_hook = helm::is_hook(&binding.object);
            let holding = holdings.entry((subject.clone(), is_hook)).or_default();
            holding.hooks.extend(is_hook.then_some(&binding.object));
            match &rights {
                Some(rights) => holding.rights.extend(rights.clone()),
                None => holding.unread.extend([&binding.role]),
            }
        }
        if !generate::is_generated(&binding.object) {
            plan.report.replace(&binding.object);
        }
    }
    holdings
}

/// What the installer holds goes into Roles of hers; the rest into a ClusterRole of the admin's.
fn bind_in_scope(
    plan: &mut Plan,
    name: &str,
    subjects: &[Subject],
    rights: &Rights,
    hooks: &[&Object],
) {
    let generator = Generator(&plan.options.namespace);
    // She cannot put Roles into namespaces that are yet to be selected.
    let (lacking, reason) = match plan.options.selection {
        Some(_) => (rights.clone(), Reason::SelectedRights),
        None => (rights.subtract(&plan.grantable), Reason::RightsSheLacks),
    };
    let held = rights.subtract(&lacking);
    plan.report.held_in_scope(subjects, &held, false);
    plan.report.held_in_scope(subjects, &lacking, true);
    for namespace in plan.options.scope().iter().filter(|_| !held.is_empty()) {
        for mut object in generator.grant(name, Some(namespace), &held, subjects) {
            plan.release.hook_like(&mut object, hooks);
            if plan.may_write_rbac(namespace) {
                plan.keep(object);
            } else {
                plan.ask(object, Reason::ForbiddenKind);
            }
        }
    }
    if !lacking.is_empty() {
        let role = RoleRef::cluster(&format!("{name}:namespaced"));
        plan.ask(generator.role(&role, &lacking), reason);
        bind_everywhere(plan, &role.name, &role, subjects, hooks, reason);
    }
}

fn bind_cluster_wide(plan: &mut Plan, name: &str, subjects: &[Subject], rights: &Rights) {
    plan.report.held_cluster_wide(subjects, rights);
    if !rights.is_empty() {
        for object in Generator(&plan.options.namespace).grant(
            &format!("{name}:cluster"),
            None,
            rights,
            subjects,
        ) {
            plan.ask(object, Reason::ClusterRights);
        }
    }
}

/// Binds an account to the role of `--cluster-role`, and leaves the cluster-wide part to the admin.
fn bind_existing(
    plan: &mut Plan,
    name: &str,
    subject: &Subject,
    role: &str,
    [scoped, cluster]: [&Rights; 2],
    hooks: &[&Object],
) {
    let subjects = slice::from_ref(subject);
    if !matches!(subject, Subject::Account { .. }) {
        return plan
            .report
            .drop_rights(subjects, &scoped.union(cluster), Dropped::NotAnAccount);
    }
    plan.report.held_in_scope(subjects, scoped, true);
    plan.report.held_cluster_wide(subjects, cluster);
    plan.report.existing_role_needs.extend(scoped.clone());
    if !scoped.is_empty() {
        let role = RoleRef::cluster(role);
        let holds = builtin::cluster_role(&role.name).unwrap_or_default();
        plan.report
            .held_in_scope(subjects, &role_bindings::without_urls(&holds), true);
        bind_everywhere(
            plan,
            &format!("{name}:{}", role.name),
            &role,
            subjects,
            hooks,
            Reason::ExistingRole,
        );
    }
    if !cluster.is_empty() {
        let objects = Generator(&plan.options.namespace).grant(
            &format!("{name}:cluster"),
            None,
            cluster,
            subjects,
        );
        plan.report.to_add_by_hand.extend(objects);
    }
}

/// Binds a ClusterRole in each namespace of the scope.
fn bind_everywhere(
    plan: &mut Plan,
    name: &str,
    role: &RoleRef,
    subjects: &[Subject],
    hooks: &[&Object],
    reason: Reason,
) {
    if plan.options.selection.is_some() {
        plan.wanted.push(Wanted {
            name: name.into(),
            role: role.clone(),
            subjects: subjects.to_vec(),
        });
    }
    for namespace in plan.options.scope() {
        let mut binding =
            Generator(&plan.options.namespace).binding(name, Some(&namespace), role, subjects);
        plan.release.hook_like(&mut binding, hooks);
        if role_bindings::may_bind(plan, &namespace, role) {
            plan.keep(binding);
        } else {
            plan.ask(binding, reason);
        }
    }
}

//! Applies a profile to an input. Applying it again changes nothing.

use std::collections::BTreeSet;

use corral_api::RBAC;
use corral_manifest::{Binding, Object, RoleRef, text::printable};

use crate::{
    Applied, Change, Misfit, Placeholders, Profile, RolesPerNamespace, Setting, Version,
    container::{Container, account},
    omit::leave_out,
    pattern::any_matches,
};

impl Profile {
    /// Leaves out and edits what the profile says. Optional rights stay in the objects: the caller
    /// takes them from [`Applied::accounts`].
    pub fn apply(&self, objects: Vec<Object>, install: &Placeholders) -> Applied {
        let home = &install.namespace;
        if !self.is_for(&objects, home) {
            return Applied {
                objects,
                misfits: vec![Misfit::NotRecognized],
                ..Applied::default()
            };
        }
        let (objects, omissions) = leave_out(&self.omit, objects, install);
        let indices = self.workloads(&objects, home);
        let workloads = || indices.iter().map(|&index| &objects[index]);
        let needs_sidecar = |workload: &&Object| {
            let containers = Container::all_in(workload);
            containers.iter().any(|it| it.is_among(&self.sidecar_for))
        };
        let bound_roles = (objects.iter())
            .filter(|it| it.is(RBAC, "ClusterRole") && any_matches(&self.binds_roles, it.name()));
        let of_made_pods = (self.extra_containers.iter())
            .flat_map(|made| objects.iter().filter_map(|it| made.account(it, home)));
        let accounts = workloads().filter_map(|it| account(it, home));
        let applied = Applied {
            accounts: accounts.chain(of_made_pods).collect(),
            misfits: self.other_versions(workloads()),
            sidecar_for: workloads()
                .filter(needs_sidecar)
                .map(kind_and_name)
                .collect(),
            bound_roles: bound_roles.map(|role| role.name().into()).collect(),
            omissions,
            objects,
            ..Applied::default()
        };
        let mut editor = Editor {
            applied,
            workloads: indices,
            install,
        };
        self.settings
            .iter()
            .for_each(|setting| editor.make(setting));
        if let Some(roles) = &self.roles_per_namespace {
            editor.check_roles(roles);
        }
        editor.applied
    }

    fn other_versions<'a>(&self, workloads: impl Iterator<Item = &'a Object>) -> Vec<Misfit> {
        let (Some(recognize), Some(written_for)) = (&self.recognize, self.versions) else {
            return Vec::new();
        };
        let found: BTreeSet<_> = workloads
            .flat_map(Container::all_in)
            .filter(|container| container.runs(&recognize.images))
            .filter_map(|container| Version::of_tag(container.tag))
            .collect();
        (found.into_iter())
            .filter(|found| !written_for.contains(*found))
            .map(|found| Misfit::OtherVersion { found, written_for })
            .collect()
    }
}

fn kind_and_name(workload: &Object) -> String {
    format!("{}/{}", workload.kind(), workload.name())
}

struct Editor<'a> {
    applied: Applied,
    /// The indices of the operator's workloads in `applied.objects`.
    workloads: Vec<usize>,
    install: &'a Placeholders,
}

impl Editor<'_> {
    fn make(&mut self, setting: &Setting) {
        let why = setting.why.clone();
        let values = setting.edits.iter().map(|edit| edit.value(self.install));
        let Some(values) = values.collect::<Option<Vec<_>>>() else {
            return self.applied.misfits.push(Misfit::NeedsNamedScope { why });
        };
        let (mut found, mut made) = (false, false);
        for (edit, value) in setting.edits.iter().zip(&values) {
            for (index, object) in self.applied.objects.iter_mut().enumerate() {
                let is_operator = self.workloads.contains(&index);
                let mut changed = false;
                for pointer in edit.places(object, is_operator, &self.install.namespace) {
                    found = true;
                    object.edit(|whole| {
                        if let Some(place) = whole.pointer_mut(&pointer) {
                            let before = place.clone();
                            made |= edit.make(place, value).is_some();
                            changed |= *place != before;
                        }
                    });
                }
                if changed {
                    self.applied.changes.push(Change {
                        object: printable(&object.to_string()),
                        edit: printable(&edit.describe(value)),
                        why: why.clone(),
                    });
                }
            }
        }
        if !made && (found || !setting.if_present) {
            let targets = setting.edits.iter().map(|edit| edit.target()).collect();
            self.applied
                .misfits
                .push(Misfit::NothingToEdit { targets, why });
        }
    }

    /// A chart that was told to watch other namespaces binds the roles there itself, and needs nothing.
    fn check_roles(&mut self, wanted: &RolesPerNamespace) {
        let home = &self.install.namespace;
        let (mut at_home, mut elsewhere) = (BTreeSet::<RoleRef>::new(), BTreeSet::new());
        let bindings = self
            .applied
            .objects
            .iter()
            .filter(|object| object.is_binding());
        for binding in bindings.filter_map(|object| Binding::read(object.clone(), home).ok()) {
            let is_operators = binding
                .subjects
                .iter()
                .any(|it| self.applied.accounts.contains(it));
            if !is_operators || !any_matches(&wanted.roles, &binding.role.name) {
                continue;
            }
            if binding.namespace.as_ref() == Some(home) {
                at_home.insert(binding.role);
            } else {
                elsewhere.insert(binding.role.name);
            }
        }
        at_home.retain(|role| !elsewhere.contains(&role.name));
        if !at_home.is_empty() && !self.install.is_one_namespace() {
            let advice = wanted.advice.clone();
            (self.applied.misfits).push(Misfit::OwnNamespaceOnly { advice });
        }
    }
}

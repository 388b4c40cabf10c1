//! An install's grants, cut down to what `--rules` lists. In each place an account is left with
//! what both the input and the file give it there, and no other subject's rights change.

use std::{collections::BTreeSet, slice};

use corral_rbac::{Reach, Right, Rights, builtin};

use super::anywhere;
use crate::{
    Access, Binding, Held, Object, Report, RoleRef, Subject,
    confine::{
        Error, Options,
        generate::{self, Generator},
        split,
    },
    report::{Caution, Dropped},
    roles::RBAC,
};

/// What cutting did, kept until there is a report.
#[derive(Default)]
pub(in crate::confine) struct Cuts {
    /// Each account with what it held cluster-wide, and what it lost anywhere.
    accounts: Vec<(Subject, Rights, Rights)>,
    cautions: Vec<(Caution, String)>,
    removed: Vec<Object>,
}

impl Cuts {
    pub(in crate::confine) fn record(self, report: &mut Report) {
        for (account, before, lost) in self.accounts {
            report.held_before(slice::from_ref(&account), &before);
            report.drop_rights(&[account], &lost, Dropped::Unlisted);
        }
        for (caution, about) in self.cautions {
            report.caution(caution, about);
        }
        for binding in &self.removed {
            report.replace(binding);
        }
    }

    fn warn(&mut self, caution: Caution, rights: &Rights) {
        let lines = rights.describe().into_iter();
        self.cautions.extend(lines.map(|line| (caution, line)));
    }
}

/// Cuts the roles among `objects`. `copied` names the Roles that OLM copies to other namespaces.
pub(in crate::confine) fn apply(
    objects: &mut Vec<Object>,
    options: &Options,
    copied: &BTreeSet<String>,
) -> Result<Cuts, Error> {
    let mut cuts = Cuts::default();
    let Some(rules) = &options.rules else {
        return Ok(cuts);
    };
    let mut accounts = own_accounts(&Access::read(objects, &options.namespace)?);
    for (account, listed) in rules.assign(&accounts, options.rules_for.as_deref())? {
        accounts.remove(&account);
        let cutter = Cutter {
            access: Access::read(objects, &options.namespace)?,
            options,
            copied,
            account,
            listed,
        };
        cutter.run(objects, &mut cuts)?;
    }
    let uncut = accounts.iter().map(ToString::to_string);
    cuts.cautions
        .extend(uncut.map(|account| (Caution::NotCut, account)));
    Ok(cuts)
}

/// The accounts that the install binds, less those that are the cluster's own.
fn own_accounts(access: &Access) -> BTreeSet<Subject> {
    let defined = |name: &str| {
        let mut objects = access.objects.iter();
        objects.any(|object| object.is("", "ServiceAccount") && object.name() == name)
    };
    let bound = access.bindings.iter().flat_map(|binding| &binding.subjects);
    let own = bound.filter(|subject| {
        matches!(subject, Subject::Account { namespace, name } if *namespace == access.home || defined(name))
    });
    own.cloned().collect()
}

struct Cutter<'a> {
    access: Access,
    options: &'a Options,
    copied: &'a BTreeSet<String>,
    account: Subject,
    listed: &'a Held,
}

impl Cutter<'_> {
    fn run(&self, objects: &mut Vec<Object>, cuts: &mut Cuts) -> Result<(), Error> {
        let (mut before, mut after) = (Held::default(), Held::default());
        let (mut copied, mut replaced) = (Rights::default(), Vec::new());
        for binding in &self.access.bindings {
            let direct = binding.subjects.contains(&self.account);
            let mut subjects = binding.subjects.iter();
            let Some(rights) = self.access.roles.rights(&binding.role).filter(|_| direct) else {
                if subjects.any(|subject| subject.includes(&self.account)) {
                    let name = binding.object.to_string();
                    cuts.cautions.push((Caution::NotCut, name));
                }
                continue;
            };
            let kept = match &binding.namespace {
                None => rights
                    .intersect(&self.listed.cluster)
                    .union(&self.common(&rights)),
                Some(_) if self.copied.contains(&binding.role.name) => {
                    copied.extend(rights.clone());
                    rights.intersect(&anywhere(self.listed))
                }
                Some(namespace) => rights.intersect(&self.listed.within(namespace)),
            };
            place(&mut before, binding).extend(rights.clone());
            place(&mut after, binding).extend(kept.clone());
            if !kept.covers_all(&rights) && !self.edit_role(objects, binding, &kept) {
                replaced.push(&binding.role);
                self.rebind(objects, binding, &kept, cuts)?;
            }
        }
        self.drop_unbound(objects, &replaced);
        let mut refused = self.listed.cluster.subtract(&anywhere(&before));
        for (namespace, wanted) in &self.listed.namespaces {
            let wanted = wanted.subtract(&copied).subtract(&after.within(namespace));
            refused.extend(wanted.subtract(&before.cluster));
            let rights = wanted.intersect(&before.cluster);
            let granted = self.grant_in(objects, namespace, rights, cuts);
            let local = after.namespaces.entry(namespace.clone()).or_default();
            local.extend(granted);
        }
        cuts.warn(Caution::NotInInput, &refused.subtract(&builtin::everyone()));
        self.review(&before, &after, cuts);
        Ok(())
    }

    /// What of `held` the file's Roles give in every namespace of the scope. A recording made behind
    /// the proxy shows a cluster-wide request so, and it is confined as one, with the sidecar.
    fn common(&self, held: &Rights) -> Rights {
        if self.options.cluster_wide {
            return Rights::default();
        }
        let scope = self.options.scope().into_iter();
        let each = scope.map(|name| self.listed.namespaces.get(&name).cloned());
        let common = each
            .map(Option::unwrap_or_default)
            .reduce(|all, rights| all.intersect(&rights));
        let stays_in_scope = |right: &Right| match self.access.catalog.reach(right) {
            Reach::Namespaced | Reach::Unknown => self.options.confines(&split::resource_of(right)),
            Reach::Wildcard => !self.options.is_partial(),
            _ => false,
        };
        held.intersect(&common.unwrap_or_default())
            .filter(stays_in_scope)
    }

    /// Cuts the role itself where nobody else depends on it, so that an upgrade replaces it.
    fn edit_role(&self, objects: &mut [Object], binding: &Binding, kept: &Rights) -> bool {
        let bindings = self.access.bindings.iter();
        let uses = bindings.filter(|other| other.role == binding.role);
        let alone =
            self.is_plain(&binding.role) && uses.count() == 1 && binding.subjects.len() == 1;
        for role in objects.iter_mut() {
            if alone && self.is_role(role, &binding.role) {
                role.edit(|value| value["rules"] = generate::rules(kept));
            }
        }
        alone
    }

    /// Whether a role is the install's own, and has no part in aggregation.
    fn is_plain(&self, role: &RoleRef) -> bool {
        let roles = &self.access.roles;
        let is_part = role.namespace.is_none() && roles.aggregation().contains_key(&role.name);
        roles.is_own(role) && !roles.is_aggregated(role) && !is_part
    }

    fn is_role(&self, object: &Object, role: &RoleRef) -> bool {
        object.is_role() && RoleRef::to(object, &self.options.namespace) == *role
    }

    /// Takes the account out of `binding`, and gives it a role of its own that holds `kept`.
    fn rebind(
        &self,
        objects: &mut Vec<Object>,
        binding: &Binding,
        kept: &Rights,
        cuts: &mut Cuts,
    ) -> Result<(), Error> {
        let (home, namespace) = (&self.options.namespace, binding.namespace.as_deref());
        let same = |object: &mut Object| {
            object.is(RBAC, binding.object.kind())
                && object.name() == binding.object.name()
                && namespace.is_none_or(|name| object.namespace().unwrap_or(home) == name)
        };
        for object in objects.extract_if(.., same).collect::<Vec<_>>() {
            let read = Binding::read(object.clone(), home)?;
            match read.without(|subject| *subject == self.account) {
                Some(rest) => objects.push(rest.object),
                None => cuts.removed.push(object),
            }
        }
        let name = format!("{}:{}", self.name(), binding.object.name());
        let kept = kept.filter(|right| namespace.is_none() || right.group().is_some());
        let subjects = slice::from_ref(&self.account);
        for mut object in Generator(home).grant(&name, namespace, &kept, subjects) {
            // They say when a hook is made.
            let annotations = &binding.object.value()["metadata"]["annotations"];
            if annotations.is_object() {
                object.edit(|value| value["metadata"]["annotations"] = annotations.clone());
            }
            objects.push(object);
        }
        Ok(())
    }

    /// Takes out those of `roles` that were the install's own and that nothing binds any more.
    fn drop_unbound(&self, objects: &mut Vec<Object>, roles: &[&RoleRef]) {
        for role in roles.iter().filter(|role| self.is_plain(role)) {
            let mut names = objects.iter().map(|object| object.text_at("/roleRef/name"));
            if names.all(|name| name != role.name) {
                objects.retain(|object| !self.is_role(object, role));
            }
        }
    }

    /// Grants in one namespace what the input granted cluster-wide. Returns what it did grant.
    fn grant_in(
        &self,
        objects: &mut Vec<Object>,
        namespace: &str,
        rights: Rights,
        cuts: &mut Cuts,
    ) -> Rights {
        if rights.is_empty() {
            return rights;
        }
        if !self.options.cluster_wide && !self.options.scope().iter().any(|own| own == namespace) {
            cuts.cautions
                .push((Caution::RulesOutside, namespace.into()));
            return Rights::default();
        }
        let subjects = slice::from_ref(&self.account);
        let generator = Generator(&self.options.namespace);
        objects.extend(generator.grant(&self.name(), Some(namespace), &rights, subjects));
        rights
    }

    fn name(&self) -> String {
        Generator(&self.options.namespace).name_for(&self.account) + ":rules"
    }

    /// Notes what was lost, and the losses that most often keep an operator from starting.
    fn review(&self, before: &Held, after: &Held, cuts: &mut Cuts) {
        let (had, has) = (anywhere(before), anywhere(after));
        let leads = |rights: &Rights| {
            let mut all = rights.iter();
            all.any(|right| right.resource() == Some("leases"))
        };
        let mut note = |caution, about: String| cuts.cautions.push((caution, about));
        if leads(&had) && !leads(&has) && !has.covers(&lease_updates()) {
            note(Caution::NoLeases, self.account.to_string());
        }
        let listed = &self.listed.namespaces;
        for namespace in self.options.scope() {
            if !self.options.cluster_wide && !listed.is_empty() && !listed.contains_key(&namespace)
            {
                note(Caution::NoRoleThere, namespace);
            }
        }
        let lists = has.filter(|right| right.verb == "list" && before.cluster.covers(right));
        cuts.warn(Caution::ListsLocally, &lists.subtract(&after.cluster));
        let lost = had.subtract(&has);
        cuts.accounts
            .push((self.account.clone(), before.cluster.clone(), lost));
    }
}

fn lease_updates() -> Right {
    Right::new("update", "coordination.k8s.io", "leases")
}

fn place<'a>(held: &'a mut Held, binding: &Binding) -> &'a mut Rights {
    match &binding.namespace {
        Some(namespace) => held.namespaces.entry(namespace.clone()).or_default(),
        None => &mut held.cluster,
    }
}

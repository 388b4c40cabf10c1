//! Cuts an install's grants down to what `--rules` lists. In each place an account is left with
//! what both the input and the file give it there, and no other subject's rights change.

use std::{collections::BTreeSet, slice};

use corral_api::RBAC;
use corral_manifest::{Access, Binding, Held, Object, RoleRef, Subject};
use corral_rbac::{Reach, Right, Rights, builtin};

use crate::generate::{self, Generator};
use crate::report::{Caution, DropReason, Finding, Holding};
use crate::{Error, Options, outcome::Outcome, rights::resource_of};

/// Returns `objects` with their roles cut. `copied` names the Roles that OLM copies to other
/// namespaces.
pub(crate) fn to_rules(
    mut objects: Vec<Object>,
    options: &Options,
    copied: Option<&BTreeSet<String>>,
) -> Result<(Vec<Object>, Outcome), Error> {
    let mut out = Outcome::default();
    let Some(rules) = &options.rules else {
        return Ok((objects, out));
    };
    let mut accounts = own_accounts(&Access::read(&objects, &options.namespace)?);
    for (account, listed) in rules.assign(&accounts, options.rules_for.as_deref())? {
        accounts.remove(&account);
        let cutter = Cutter {
            access: Access::read(&objects, &options.namespace)?,
            options,
            copied,
            account,
            listed,
        };
        cutter.run(&mut objects, &mut out)?;
    }
    for account in accounts {
        out.warn(Caution::NotCut, account);
    }
    Ok((objects, out))
}

fn warn_of_rights(out: &mut Outcome, caution: Caution, rights: &Rights) {
    for line in rights.describe() {
        out.warn(caution, line);
    }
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

/// Cuts the grants of one account. `access` describes the objects as they were before that.
struct Cutter<'a> {
    access: Access,
    options: &'a Options,
    copied: Option<&'a BTreeSet<String>>,
    account: Subject,
    listed: &'a Held,
}

impl Cutter<'_> {
    fn run(&self, objects: &mut Vec<Object>, out: &mut Outcome) -> Result<(), Error> {
        let (mut before, mut after) = (Held::default(), Held::default());
        let (mut copied, mut replaced) = (Rights::default(), Vec::new());
        for binding in &self.access.bindings {
            let direct = binding.subjects.contains(&self.account);
            let mut subjects = binding.subjects.iter();
            let Some(rights) = self.access.roles.rights(&binding.role).filter(|_| direct) else {
                if subjects.any(|subject| subject.includes(&self.account)) {
                    out.warn(Caution::NotCut, &binding.object);
                }
                continue;
            };
            let place = binding.namespace.as_deref();
            let kept = match place {
                None => rights
                    .intersect(&self.listed.cluster)
                    .union(&self.common(&rights)),
                Some(_)
                    if self
                        .copied
                        .is_some_and(|all| all.contains(&binding.role.name)) =>
                {
                    copied.extend(rights.clone());
                    rights.intersect(&self.listed.anywhere())
                }
                Some(namespace) => rights.intersect(&self.listed.within(namespace)),
            };
            before.at_mut(place).extend(rights.clone());
            after.at_mut(place).extend(kept.clone());
            if !kept.covers_all(&rights) && !self.edit_role(objects, binding, &kept) {
                replaced.push(&binding.role);
                self.rebind(objects, binding, &kept, out)?;
            }
        }
        self.drop_unbound(objects, &replaced);
        let mut refused = self.listed.cluster.subtract(&before.anywhere());
        for (namespace, wanted) in &self.listed.namespaces {
            let wanted = wanted.subtract(&copied).subtract(&after.within(namespace));
            refused.extend(wanted.subtract(&before.cluster));
            let rights = wanted.intersect(&before.cluster);
            let granted = self.grant_in(objects, namespace, rights, out);
            after.at_mut(Some(namespace)).extend(granted);
        }
        warn_of_rights(
            out,
            Caution::NotInInput,
            &refused.subtract(&builtin::everyone()),
        );
        self.review(&before, &after, out);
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
            Reach::Namespaced | Reach::Unknown => self.options.confines(&resource_of(right)),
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
                generate::set_rules(role, kept);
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
        out: &mut Outcome,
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
                None => out.note(Finding::replaced(&object, home)),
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
        out: &mut Outcome,
    ) -> Rights {
        if rights.is_empty() {
            return rights;
        }
        if !self.options.cluster_wide && !self.options.scope().iter().any(|own| own == namespace) {
            out.warn(Caution::RulesOutside, namespace);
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
    fn review(&self, before: &Held, after: &Held, out: &mut Outcome) {
        let (had, has) = (before.anywhere(), after.anywhere());
        let leads = |rights: &Rights| rights.iter().any(|one| one.resource() == Some("leases"));
        let renews = Right::new("update", "coordination.k8s.io", "leases");
        if leads(&had) && !leads(&has) && !has.covers(&renews) {
            out.warn(Caution::NoLeases, &self.account);
        }
        let listed = &self.listed.namespaces;
        for namespace in self.options.scope() {
            if !self.options.cluster_wide && !listed.is_empty() && !listed.contains_key(&namespace)
            {
                out.warn(Caution::NoRoleThere, namespace);
            }
        }
        let lists = has.filter(|right| right.verb == "list" && before.cluster.covers(right));
        warn_of_rights(out, Caution::ListsLocally, &lists.subtract(&after.cluster));
        let account = slice::from_ref(&self.account);
        out.hold(account, Holding::Before, &before.cluster);
        out.lose(account, DropReason::Unlisted, &had.subtract(&has));
    }
}

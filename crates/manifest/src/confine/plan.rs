//! The output as the passes build it. Nothing reaches the admin's part except through `ask`, which
//! says why in the report, so the request cannot differ from the file.

use std::collections::{BTreeMap, BTreeSet};

use corral_api::GroupResource;
use corral_rbac::{
    Catalog, Rights,
    risk::{self, Where},
};

use super::{Confined, Error, Installer, Options, generate, helm, keeper::Wanted};
use crate::{
    Object, Report, Roles, Subject,
    report::{Caution, Dropped, Reason},
    roles::RBAC,
};

pub(super) const CRDS: &str = "apiextensions.k8s.io";

/// Where rights are to be bound.
#[derive(Clone, Copy)]
pub(super) enum Bound<'a> {
    Everywhere,
    InScope,
    /// In the scope, by a role that is taken to hold whatever the report says that it must.
    ByExistingRole,
    In(&'a str),
}

pub(super) struct Plan<'a> {
    pub(super) options: &'a Options,
    pub(super) roles: &'a Roles,
    pub(super) installer: Installer,
    /// The cluster's resources and the install's own.
    pub(super) catalog: Catalog,
    /// What the installer may grant throughout the scope.
    pub(super) grantable: Rights,
    /// The names of the install's cluster-scoped objects.
    pub(super) own_names: BTreeMap<GroupResource, BTreeSet<String>>,
    /// The ClusterRoles that the installer must be allowed to bind, by namespace.
    pub(super) delegated: BTreeMap<String, BTreeSet<String>>,
    /// The bindings that `grant` must keep in the selected namespaces.
    pub(super) wanted: Vec<Wanted>,
    pub(super) release: helm::Release,
    pub(super) report: Report,
    her_namespaces: BTreeSet<String>,
    tenant: Vec<Object>,
    admin: Vec<Object>,
}

impl<'a> Plan<'a> {
    pub(super) fn new(
        objects: &[Object],
        roles: &'a Roles,
        options: &'a Options,
        installer: Installer,
    ) -> Result<Self, Error> {
        let mut catalog = installer.catalog.clone();
        for crd in objects.iter().filter(|object| object.is_crd()) {
            catalog.add_crd(crd.value());
        }
        let mut report = Report::new(options, installer.assumed);
        for resource in options.check(&mut catalog)? {
            report.caution(Caution::TakenAsClusterScoped, resource);
        }
        let mut own_names = BTreeMap::<_, BTreeSet<_>>::new();
        for object in objects {
            if let Some(resource) = catalog
                .by_kind(object.group(), object.kind())
                .filter(|resource| !resource.namespaced)
            {
                let resource = GroupResource::new(&resource.group, &resource.name);
                own_names
                    .entry(resource)
                    .or_default()
                    .insert(object.name().to_owned());
            }
        }
        let scope = options.scope().into_iter();
        let (her_namespaces, others): (BTreeSet<_>, _) =
            scope.partition(|namespace| installer.may_write_rbac(namespace));
        for namespace in others {
            report.caution(Caution::NotHerNamespace, namespace);
        }
        Ok(Self {
            options,
            roles,
            grantable: installer.grantable(),
            installer,
            catalog,
            own_names,
            delegated: BTreeMap::new(),
            wanted: Vec::new(),
            release: helm::Release::of(objects),
            report,
            her_namespaces,
            tenant: Vec::new(),
            admin: Vec::new(),
        })
    }

    pub(super) fn in_scope(&self, namespace: &str) -> bool {
        self.installer.rights.contains_key(namespace)
    }

    /// Whether the installer may write Roles and RoleBindings in `namespace`.
    pub(super) fn may_write_rbac(&self, namespace: &str) -> bool {
        self.her_namespaces.contains(namespace)
    }

    fn crd_names(&self) -> Option<&BTreeSet<String>> {
        self.own_names
            .get(&GroupResource::new(CRDS, "customresourcedefinitions"))
    }

    /// Whether one of the install's CRDs defines `resource`.
    pub(super) fn defines(&self, resource: &GroupResource) -> bool {
        self.crd_names()
            .is_some_and(|names| names.contains(&resource.to_string()))
    }

    /// The install's own custom resources.
    pub(super) fn custom_resources(&self) -> impl Iterator<Item = &corral_rbac::Resource> {
        self.crd_names().into_iter().flatten().filter_map(|name| {
            let (resource, group) = name.split_once('.')?;
            self.catalog.get(group, resource)
        })
    }

    /// Leaves `object` to the installer.
    pub(super) fn keep(&mut self, object: Object) {
        self.tenant.push(object);
    }

    /// Asks the admin for `object`, or leaves it out where nothing may be asked.
    pub(super) fn ask(&mut self, mut object: Object, reason: Reason) {
        if self.options.no_cluster_objects {
            return self.report.leave_out(&object, reason);
        }
        if helm::is_hook(&object) {
            self.report.caution(Caution::FormerHook, &object);
            helm::unhook(&mut object);
        }
        self.release.protect(&mut object);
        self.report.ask(&object, reason);
        self.admin.push(object);
    }

    /// What `--strict` and `--no-cluster-objects` leave of `rights`. The rest is reported as dropped.
    pub(super) fn restrict(
        &mut self,
        subjects: &[Subject],
        mut rights: Rights,
        bound: Bound,
    ) -> Rights {
        let nothing = Rights::default();
        let (place, held) = match bound {
            Bound::Everywhere => (Where::Cluster, Some(&nothing)),
            Bound::InScope => (Where::Namespace, Some(&self.grantable)),
            Bound::ByExistingRole => (Where::Namespace, None),
            Bound::In(namespace) => match self.installer.rights.get(namespace) {
                Some(held) => (Where::Namespace, Some(held)),
                None => (Where::ForeignNamespace, Some(&nothing)),
            },
        };
        if self.options.strict {
            let safe = risk::without_escapes(&rights, place, &self.catalog);
            self.report
                .drop_rights(subjects, &rights.subtract(&safe), Dropped::Escapes);
            rights = safe;
        }
        if let Some(held) = held.filter(|_| self.options.no_cluster_objects) {
            let why = if place == Where::Namespace {
                Dropped::NotHeld
            } else {
                Dropped::NeedsAdmin
            };
            self.report
                .drop_rights(subjects, &rights.subtract(held), why);
            rights = rights.intersect(held);
        }
        rights
    }

    /// Puts each part in an order in which it applies.
    pub(super) fn finish(mut self) -> Confined {
        for part in [&mut self.tenant, &mut self.admin] {
            part.sort_by_cached_key(|object| {
                let stage = match (object.group(), object.kind()) {
                    ("", "Namespace") => 0,
                    (CRDS, _) => 1,
                    // The server refuses a tenant's binding to a role that is not there yet.
                    (RBAC, "Role" | "ClusterRole") => 2,
                    (RBAC, _) => 3,
                    // These refuse requests until the tenant's pods run.
                    ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => 5,
                    _ => 4,
                };
                (stage, (object.group() == RBAC).then(|| object.to_string()))
            });
            // Confined input already holds the tenant's own grants, which the flags make again.
            part.dedup_by(|a, b| generate::is_generated(a) && a.value() == b.value());
        }
        self.report.tenant_objects = self.tenant.len();
        self.report.assess(self.catalog);
        Confined {
            tenant: self.tenant,
            admin: self.admin,
            report: self.report,
        }
    }
}

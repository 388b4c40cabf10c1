//! The sentences for each kind of finding. Where a sentence says "these", a list of names follows.

use crate::report::{Basis, Caution, DropReason, Effect, Escape, Holding, Reason, Verdict};
use crate::{Phase, Selection};

/// The verdict's name, and what it means.
pub(super) fn verdict(verdict: Verdict) -> (&'static str, &'static str) {
    match verdict {
        Verdict::Confined => ("confined", "The install holds no right outside its scope."),
        Verdict::ReadsClusterObjects => (
            "confined, reads cluster objects",
            "Outside its scope, the install holds only the rights that are listed below. None of them changes anything that others rely on.",
        ),
        Verdict::ConfinedByPolicy => (
            "confined by policy",
            "The install holds writes outside its scope, and an admission policy limits each one. They are listed under \"Guards\".",
        ),
        Verdict::ServesCluster => (
            "serves the whole cluster",
            "The install cannot gain rights, but other tenants will depend on it. Approve this request only if the tenant is to run a service for everybody.",
        ),
        Verdict::CanEscape => (
            "can escape",
            "Approve this request only if you trust the tenant with everything under \"How it can escape\".",
        ),
        Verdict::ClusterWide => (
            "cluster-wide, not confined",
            "The install acts in every namespace, with the rights that are listed below.",
        ),
    }
}

pub(super) fn basis(basis: Basis) -> &'static str {
    use Basis::*;
    match basis {
        Cluster => "The tenant's own rights were read from the cluster.",
        Assumed => "No cluster was asked. The tenant is assumed to hold the built-in `admin` role.",
        Bundle => "OLM installs `bundle/` with its own rights, after you apply `admin.yaml`.",
    }
}

/// What the admin should know of a phase's file, whose name starts the sentence.
pub(super) fn phase(phase: Phase) -> &'static str {
    match phase {
        Phase::Shared => {
            "holds objects that other installs may use. **Do not delete it when you remove this install.** Deleting a CRD or a Namespace deletes all of its objects."
        }
        Phase::Optional => {
            "can be left out, because the install works without it. Other installs of the chart have the same roles."
        }
        _ => "belongs to this install. Delete it when you remove the install.",
    }
}

pub(super) fn place(holding: &Holding) -> String {
    match holding {
        Holding::Before | Holding::ClusterWide => "cluster-wide".into(),
        Holding::OwnNamespaces => "on the scope's own Namespaces".into(),
        Holding::InNamespace(namespace) => format!("in {namespace}"),
        _ => "in the scope".into(),
    }
}

pub(super) fn selection(selection: &Selection) -> String {
    let mut words = match selection.names().join(" or ") {
        all if all == "*" => "every namespace".to_owned(),
        some => format!("every namespace named {some}"),
    };
    words.extend((selection.selector.iter()).map(|labels| format!(" with the labels {labels}")));
    format!("{words}, except {}", selection.skips().join(" and "))
}

pub(super) fn reason(reason: Reason) -> &'static str {
    use Reason::*;
    match reason {
        Namespace => "These are Namespaces. A Namespace's labels decide its pod security.",
        Crd => "These CRDs define the install's custom resources for every tenant.",
        Admission => {
            "These admission checks are limited to the scope, unless the verdict says otherwise."
        }
        Injection => "These policies add the sidecar to pods that the install makes in the scope.",
        ApiService => "These APIs are for the whole cluster.",
        ClusterScoped => "These other objects are cluster-scoped.",
        ClusterRights => "These grant rights that only a cluster-wide binding can grant.",
        Grant => "These run `kube-corral grant`, which binds the roles in selected namespaces.",
        Hold => {
            "This policy keeps the install's rights in a terminating namespace until its finalizers are gone."
        }
        Claims => "This policy stops a second install from taking over an object by its name.",
        BoundRole => {
            "The install's RoleBindings refer to these roles, which keep the chart's names."
        }
        Guard => "These are the guards. They must be in force before the rights.",
        ScopeReads => "These let the sidecar watch the ConfigMap that holds its scope.",
        NamespaceReads => "These let the sidecar see that a namespace of the scope was deleted.",
        NamespaceList => "These let the sidecar list Namespaces, so that it can find the scope.",
        SelectedRights => "These grant the install's rights in the namespaces given by name.",
        LiveAggregate => "These aggregated roles stay cluster-wide, less the confined resources.",
        LaterParts => "These grant, in the scope, what is later added to its aggregated roles.",
        Extensible => "These set up aggregation, so only a cluster admin can add rights later.",
        OperatorGroup => "This OperatorGroup has the scope as its targets.",
        BeyondBundle => "These grant rights that a ClusterServiceVersion cannot express.",
        TenantLacksRights => "These grant rights in the scope that the tenant does not hold.",
        ExistingRole => "These bind the existing role in the scope.",
        UnreadRole => "These bind roles that are not in the input, so their rules are unknown.",
        RoleUsedAtRunTime => "The install may bind these roles by name while it runs.",
        ExtendsBoundRole => "These extend a role that the install uses, for all of its holders.",
        ForeignNamespace => "These objects are in namespaces outside the scope.",
        ForbiddenKind => "These objects are in the scope, but the tenant may not create them.",
        Delegation => "These let the tenant bind the install's roles in the scope.",
        CustomResources => "These let the tenant use the install's custom resources in the scope.",
        HeldOver => "These optional roles stay here for now, since an earlier run put them here.",
        AggregatedRole => "These optional roles add rights for all who hold admin, edit or view.",
        UnboundRole => "These optional roles grant nothing until somebody binds them.",
    }
}

pub(super) fn dropped(why: DropReason) -> &'static str {
    use DropReason::*;
    match why {
        Unlisted => {
            "These rights are not in the `--rules` file. A wildcard was narrowed to what the file lists."
        }
        Optional => {
            "The operator's profile calls these rights optional. `--keep-cluster` or `--profile none` keeps them."
        }
        Escapes => {
            "`--strict` removed these rights, because they would let the install escape and no guard can limit them. The harmless part of a wildcard remains."
        }
        NotHeld => {
            "The tenant does not hold these rights, and so cannot grant them. A wildcard was narrowed to what the tenant holds."
        }
        NeedsAdmin => "Only an admin can grant these rights.",
        Empty => "These lists will come back empty, which a controller may take for a deletion.",
        NotAnAccount => "`--cluster-role` binds only service accounts, and not users or groups.",
        OthersObjects => {
            "These rights now apply only to the install's own objects. `--keep-cluster` keeps them whole."
        }
        OtherNamespaces => {
            "These rights now apply only to the Namespaces of the scope. `--keep-cluster` keeps them whole."
        }
        OtherNames => "These rights now apply only to the names given to `--cluster-resource`.",
        Derived => "The sidecar answers these reads from discovery, so no right is needed.",
        Wildcard => {
            "These rights are cluster-scoped, and only a wildcard gave them. The same goes for cluster-scoped resources that are unknown here. `--keep-cluster` keeps the rights on a resource."
        }
        WildcardVerbs => {
            "The verb `*` was narrowed to the eight verbs of requests, so it no longer grants `escalate`, `bind` or `impersonate`. The install cannot act as another account, or make a Role with more than it holds, which includes the verb `*`."
        }
        Urls => {
            "These URLs include the API server's profiles and logs. Only `get /metrics` remains, where it was among them."
        }
        NoObjects => {
            "The input has no object of these kinds and may create none, so these rights could only change other people's. The install cannot update such objects for them, for example with a CA. `--keep-cluster` keeps the rights."
        }
        NewNamespaces => {
            "The install would have no rights in a namespace that it made. An admin must create each namespace and add it to the scope. `--keep-cluster namespaces` keeps these rights."
        }
        MovedLease => {
            "These rights are for leader election in another namespace. The Lease moves into the install's own. A program that locks with a ConfigMap or Endpoints there cannot lead."
        }
        NotInRole => {
            "The role of `--cluster-role` does not hold these rights, so they are not granted."
        }
        ForOthers => {
            "By its labels, a role would add these rights to other roles, for all who hold them in any namespace. It keeps the rights on the install's own kinds."
        }
        NoEffect => "These rights allow no request where they are bound.",
        Nonexistent => "Kubernetes has no such resource.",
    }
}

/// What the install can do, as a verb phrase, and why. A risk has the same two parts.
pub(super) fn escape(escape: Escape) -> (&'static str, &'static str) {
    match escape {
        Escape::UnreadRole => (
            "use roles whose rules are unknown",
            "These roles are neither in the input nor built in. Read them before you bind them.",
        ),
        Escape::GrowingRole => (
            "gain whatever is added to its aggregated roles",
            "A ClusterRole with the right label extends these roles cluster-wide, even on confined resources.",
        ),
        Escape::PrivilegedNamespace => (
            "run privileged pods",
            "The labels or annotations of these Namespaces switch off the checks on pods there. A privileged pod controls its node.",
        ),
        Escape::Volume => (
            "use a PersistentVolume of its own making",
            "A volume can point at a node's disk or at another tenant's data, and Pod Security does not look at it.",
        ),
        Escape::ForeignObject => (
            "place objects in other people's namespaces",
            "A workload there can use that namespace's accounts and Secrets, and any other object can replace one of the same name.",
        ),
        Escape::OlmObject => (
            "have OLM act for it",
            "OLM acts on these objects with its own cluster-wide rights.",
        ),
        Escape::UnjudgedObject => (
            "configure the cluster through objects that were not judged",
            "These objects are, or may be, cluster-scoped, and belong to other software that acts on them with its own rights. Read them before you apply them.",
        ),
        Escape::ReplacesRole => (
            "replace roles that are bound already",
            "Whoever is bound to a role of the same name would get these rules, and no guard limits them.",
        ),
        Escape::ExtendsOthers => (
            "give rights to every holder of other roles",
            "By their labels, these roles add more than the install's own kinds to roles that others hold, in every namespace.",
        ),
        Escape::AdminLimits => (
            "change the admin's quotas, limits or Namespaces in the scope",
            "These subjects get such a right, and no guard limits it.",
        ),
        Escape::AdminRequests => (
            "edit your own writes to Namespaces, quotas and RBAC in the scope",
            "These mutating checks get those requests, and what they change is written with your rights.",
        ),
        Escape::ForeignParameters => (
            "read objects in other people's namespaces",
            "These bindings hand a policy objects from outside the scope, which it can quote in a refusal.",
        ),
        Escape::ClusterScopedRequests => (
            "see or block requests for cluster-scoped objects",
            "A namespaceSelector cannot keep these resources from its webhooks.",
        ),
        Escape::UnlimitedWebhook => (
            "see or block requests from every namespace",
            "These webhooks match no confined resource, so they were not limited to the scope.",
        ),
        Escape::UnlimitedPolicy => (
            "see or block requests that only a glob or the skip list leaves out",
            "Only a policy can be limited by a glob, and the policies of these bindings are not in the input.",
        ),
    }
}

/// What the install does to other tenants, as a verb phrase, and what follows for them.
pub(super) fn effect(effect: Effect) -> (&'static str, &'static str) {
    match effect {
        Effect::Conversion => (
            "converts every tenant's objects of its kinds",
            "Its pods see those objects and can change them, and while they are down nobody can read them.",
        ),
        Effect::ApiService => (
            "serves an API for the whole cluster",
            "Its pods get every tenant's requests for that API. While they are down, no namespace can finish being deleted.",
        ),
        Effect::SharedAdmission => (
            "checks requests from outside its scope",
            "It can refuse such a request, whoever makes it.",
        ),
        Effect::DefaultClass => (
            "has the cluster's default class",
            "Objects that name no class get this one, also in namespaces that the install cannot see.",
        ),
        Effect::ClusterSetting => (
            "changes a setting of the whole cluster",
            "These objects apply to every tenant's requests or pods.",
        ),
    }
}

/// What operators usually want the rights of a risk for, and so what stops without them.
pub(super) fn usual_purpose(risk: &str) -> &'static str {
    match risk {
        "escalation" => "making roles for the workloads or plugins that it manages",
        "impersonation" => "making requests on behalf of its users",
        "admission" => {
            "setting up its admission checks or their CA, without which a webhook that fails closed refuses every request that it matches"
        }
        "certificates" => "issuing certificates through the cluster's own API",
        "nodes" => "inspecting or managing nodes",
        "volumes" => "managing volumes, such as their reclaim policy",
        "api-extensions" => {
            "installing its CRDs or setting their CA, without which it may not start"
        }
        "namespaces" => "labelling Namespaces, or applying manifests that hold one",
        "cluster-roles" => "giving cluster-wide rights to the workloads that it manages",
        "debug-urls" => "profiling the API server",
        "olm" => "installing other operators",
        "cluster-writes" => "reconciling cluster-scoped objects and recording their status",
        _ => "work in namespaces outside the scope, such as leader election",
    }
}

pub(super) fn caution(caution: Caution) -> &'static str {
    use Caution::*;
    match caution {
        NoGuards => {
            "The cluster does not serve this kind, which needs Kubernetes 1.30. So there are no guards, and the verdict counts every write outside the scope."
        }
        HeldOver => {
            "These roles belong in optional.yaml. They stay in admin.yaml, because a GitOps tool would prune them if they left it unmarked. Once this admin.yaml and tenant.yaml have been applied, delete admin.yaml from the folder and run the command again."
        }
        TenantReachesGrant => {
            "The tenant has rights in the namespace where grant runs, and could take its token or change its scope. Choose another namespace with `--grant-namespace`."
        }
        SelectsSystem => {
            "The scope includes the control plane's namespace, where Secrets and pods lead to the whole cluster. Add `--skip-namespaces 'kube-*'`."
        }
        TenantSetsLabels => "The tenant can label these Namespaces, and so can change the scope.",
        InstallSetsLabels => "These subjects can label Namespaces, and so can change the scope.",
        LabelGrants => {
            "Whoever can set or remove these labels on a Namespace gives the install, and the tenant, its rights there. Make sure that tenants can't."
        }
        TwinWebhook => {
            "Each webhook of these configurations has a copy, named own-namespace.…, for the install's own namespace. Whatever sets their caBundle must set it on the copies too."
        }
        GrantPullSecrets => "Copy the image's pull Secrets into this namespace, where grant runs.",
        TenantCannotWriteRbac => {
            "The tenant cannot write Roles and RoleBindings in these namespaces, so the admin must apply them."
        }
        AmbiguousYaml => {
            "kubectl and kustomize read these lines differently. The output says what kubectl reads."
        }
        ForeignWorkload => {
            "These workloads run outside the scope. If their namespace is the tenant's, name it with `-n`."
        }
        NodeAccess => {
            "These pods ask for access to their node. RBAC does not confine that, so Pod Security admission decides."
        }
        LateHook => {
            "These hooks are for deletion, rollback or tests, and `kubectl apply` would run them at once. Unless Helm or Argo CD applies the output, use `--out`, which sets them aside."
        }
        HookSetAside => {
            "These hooks are for deletion, rollback or tests, so they are in hooks.yaml. Apply one only when you want it to run."
        }
        WebhookSkipsOwn => {
            "These webhooks fail closed, and would have refused the install's own objects before their server could start. A match condition lets those requests pass unchecked."
        }
        NeedsInjector => {
            "These webhooks get their CA from the cluster's cert-manager, and fail without it. A confined cert-manager can set it only if `--keep-cluster` names both kinds of webhook configuration."
        }
        PartialView => {
            "These accounts see only the scope, but can delete cluster-scoped objects. They may delete objects that belong to namespaces they cannot see."
        }
        LostEvents => {
            "These accounts can no longer record Events about cluster-scoped objects, because those go to the namespace `default`. `--skip-resources events` keeps that right."
        }
        NamespaceList => {
            "These accounts can no longer list Namespaces, because with Roles alone the sidecar needs `get` or `watch` for that. Add one of them to the input, or pass `--keep-cluster namespaces`."
        }
        NoWorkload => {
            "No workload in the input runs as these accounts. Pods that are made for them later need the sidecar snippet in request.md."
        }
        Sidecar => "These workloads may not work through the sidecar as they are.",
        UnknownKind => "The cluster is not known to serve these kinds. Install their CRDs first.",
        SetsAdminLimits => {
            "These objects set limits that are the admin's to set, and replace any of the same name."
        }
        OffersClass => {
            "Every tenant can use these classes. Check what they allow, such as preempting other tenants' pods."
        }
        NotDefault => {
            "These classes are no longer the cluster's default, so name the class in the objects that need it. `--keep-cluster` keeps a class the default."
        }
        MovedLease => {
            "The sidecar keeps the Leases of these accounts in the install's namespace. When you convert a running install, stop its old pods first, or both will lead."
        }
        OwnObjectsOnly => {
            "Of cluster-scoped objects, these admission checks now get only the custom ones with the install's label."
        }
        NoAdminObjects => {
            "These mutating checks no longer get Namespaces, quotas, roles, bindings or OLM's objects."
        }
        Claimed => {
            "Only one install in a cluster can have these names, so a second one is refused."
        }
        Shared => {
            "These objects keep the chart's names, so a second install would share them. Deleting either install's admin.yaml would delete them."
        }
        WebhookNamespacedOnly => "`--strict` keeps cluster-scoped objects from these webhooks.",
        WildcardConfinedWhole => {
            "These wildcards can match a confined resource, so all that they match is confined."
        }
        Flattened => {
            "These aggregated roles were copied as they stand. Parts that are added later will not reach the install."
        }
        FormerHook => "These objects were short-lived hooks. They now stay until they are deleted.",
        TakenAsClusterScoped => "These unknown resources count as cluster-scoped, as a flag says.",
        UnknownResource => {
            "These resources are unknown, so the rights on them are granted in the scope only. If one is cluster-scoped, name it in `--keep-cluster`."
        }
        AlreadyThere => {
            "These objects were left out, because the cluster has them. Their versions were not compared."
        }
        NotInInput => {
            "`--rules` lists these rights, but the input did not grant them in full, so they were not added."
        }
        NotCut => {
            "`--rules` did not change these. Each is an account that the file is not for, or a binding to a group or to an unknown role."
        }
        NoLeases => "`--rules` took Leases from these accounts, so leader election will fail.",
        NoRoleThere => {
            "`--rules` has Roles, but none for these namespaces, so only its ClusterRoles apply there."
        }
        RulesOutside => "These namespaces are outside the scope, so their `--rules` were left out.",
        ListsLocally => {
            "`--rules` allows these lists in some namespaces only, so a list across namespaces will be refused."
        }
        WildcardBase => "The bases of these roles still hold wildcards. `--rules` replaces them.",
        Promoted => {
            "Under AllNamespaces, OLM also grants the `permissions` of this CSV cluster-wide, and adds the right to read Namespaces."
        }
        ReadsTargets => {
            "These deployments read olm.targetNamespaces and may not accept a list. They are told to watch every namespace, and the sidecar shows them the scope."
        }
        OneOperatorGroup => {
            "OLM allows one OperatorGroup in a namespace. If this namespace has one already, set its targetNamespaces instead."
        }
        Extensible => "`kube-corral extend ROLE` adds rights to these roles.",
    }
}

//! Why something is asked for, dropped or worth a warning, each with its sentence.

/// Why the admin is asked for an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reason {
    Namespace,
    Crd,
    Admission,
    ApiService,
    ClusterScoped,
    ClusterRights,
    Grant,
    NamespaceList,
    SelectedRights,
    LiveAggregate,
    Extensible,
    OperatorGroup,
    BeyondBundle,
    RightsSheLacks,
    ExistingRole,
    UnreadRole,
    RoleUsedAtRunTime,
    ForeignNamespace,
    ForbiddenKind,
    Delegation,
    CustomResources,
    AggregatedRole,
    UnboundRole,
}

impl Reason {
    pub(super) fn text(self) -> &'static str {
        match self {
            Self::Namespace => "Namespaces, whose labels set pod security",
            Self::Crd => "Definitions of its custom resources, which all tenants share",
            Self::Admission => "Admission checks, limited to the scope",
            Self::ApiService => "APIs that it will serve to the whole cluster",
            Self::ClusterScoped => "Other cluster-scoped objects",
            Self::ClusterRights => "Rights that only a cluster-wide binding can grant",
            Self::RightsSheLacks => {
                "Rights inside the scope that the tenant lacks, and so can't grant"
            }
            Self::Grant => "kube-corral grant, which binds its roles in the selected namespaces",
            Self::NamespaceList => "The list of Namespaces, in which the sidecar finds the scope",
            Self::SelectedRights => {
                "Its rights inside the scope, bound here in the namespaces given by name"
            }
            Self::LiveAggregate => {
                "Aggregated roles that stay bound cluster-wide, less the confined resources"
            }
            Self::Extensible => "Aggregation, by which only a cluster admin can add rights later",
            Self::OperatorGroup => "The OperatorGroup, whose targets are the scope",
            Self::BeyondBundle => "Rights that a ClusterServiceVersion can't express",
            Self::ExistingRole => "Bindings to your existing role, inside the scope",
            Self::UnreadRole => "Bindings to roles that are not in the input, and went unread",
            Self::RoleUsedAtRunTime => "Roles that it may bind by name as it runs",
            Self::ForeignNamespace => "Objects in namespaces outside the scope",
            Self::ForbiddenKind => "Objects inside the scope that the tenant may not create",
            Self::Delegation => "The tenant's right to bind the install's roles inside the scope",
            Self::CustomResources => {
                "The tenant's right to use its custom resources inside the scope"
            }
            Self::AggregatedRole => {
                "Optional: more rights for every holder of admin, edit or view in the cluster"
            }
            Self::UnboundRole => "Optional: roles that nobody gains until you bind them",
        }
    }

    pub(super) fn is_optional(self) -> bool {
        matches!(self, Self::AggregatedRole | Self::UnboundRole)
    }
}

/// Why a right is gone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Dropped {
    Unlisted,
    Escapes,
    NotHeld,
    NeedsAdmin,
    Empty,
    NotAnAccount,
    OthersObjects,
    OtherNamespaces,
    OtherNames,
    Derived,
    Wildcard,
    UrlWrites,
    NoEffect,
    Nonexistent,
}

impl Dropped {
    pub(super) fn text(self) -> &'static str {
        match self {
            Self::Unlisted => "Not in the --rules file; of a wildcard, what the file lists stays",
            Self::Escapes => "Would let it escape (--strict); a wildcard's harmless part stays",
            Self::NotHeld => "The tenant can't grant these; of a wildcard, what she holds stays",
            Self::NeedsAdmin => "Only an admin can grant these",
            Self::Empty => "Lists come back empty, which a controller may take for deletion",
            Self::NotAnAccount => "--cluster-role binds service accounts only",
            Self::OthersObjects => {
                "Kept on the install's own objects only (--keep-cluster keeps all)"
            }
            Self::OtherNamespaces => {
                "Kept on the scope's own Namespaces only (--keep-cluster keeps all)"
            }
            Self::OtherNames => "Kept on the names given to --cluster-resource only",
            Self::Derived => "Answered by the sidecar from discovery",
            Self::Wildcard => {
                "Cluster-scoped, and given only by a wildcard, as on any such resource unknown here (--keep-cluster keeps one)"
            }
            Self::UrlWrites => "Of every verb on every URL, get is kept",
            Self::NoEffect => "Cluster-scoped, so a Role never granted them",
            Self::Nonexistent => "Kubernetes has no such resource",
        }
    }

    /// Whether the install may stop working in its scope for want of the right.
    pub(super) fn is_loss(self) -> bool {
        matches!(
            self,
            Self::NotHeld | Self::NeedsAdmin | Self::Empty | Self::Wildcard
        )
    }
}

/// Something to know before applying.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Caution {
    TenantReachesGrant,
    SelectsSystem,
    TenantSetsLabels,
    LabelGrants,
    HomeNeedsLabels,
    GrantPullSecrets,
    NotHerNamespace,
    AmbiguousYaml,
    DangerousAggregate,
    ForeignWorkload,
    NodeAccess,
    LateHook,
    PartialView,
    LostEvents,
    NamespaceList,
    NoWorkload,
    Sidecar,
    UnknownKind,
    ConversionWebhook,
    Shared,
    WebhookNamespacedOnly,
    WildcardConfinedWhole,
    Flattened,
    FormerHook,
    TakenAsClusterScoped,
    UnknownResource,
    AlreadyThere,
    NotInInput,
    NotCut,
    NoLeases,
    NoRoleThere,
    RulesOutside,
    ListsLocally,
    WildcardBase,
    Promoted,
    ReadsTargets,
    OneOperatorGroup,
    Extensible,
}

impl Caution {
    pub(super) fn text(self) -> &'static str {
        match self {
            Self::TenantReachesGrant => {
                "The tenant has rights in grant's namespace, and could take its token or change its scope; choose another with --grant-namespace"
            }
            Self::SelectsSystem => {
                "The scope takes in the control plane's namespace, where Secrets or pods lead to the whole cluster; add --skip-namespaces 'kube-*'"
            }
            Self::TenantSetsLabels => {
                "These can set a Namespace's labels, and so can change the scope themselves"
            }
            Self::LabelGrants => {
                "Whoever can set or remove these labels on a Namespace gives the install, and the tenant, its rights there. Make sure that tenants can't"
            }
            Self::HomeNeedsLabels => {
                "Its admission checks follow the selector, so they cover its own namespace only if that has the labels too"
            }
            Self::GrantPullSecrets => {
                "grant needs a copy of the image's pull Secrets in its own namespace"
            }
            Self::NotHerNamespace => {
                "The tenant can't write Roles and RoleBindings in these namespaces, so they fall to the admin"
            }
            Self::AmbiguousYaml => {
                "kubectl and kustomize read these differently; the output says what kubectl reads"
            }
            Self::DangerousAggregate => {
                "These optional roles would let every holder of a built-in role escape; leave them out"
            }
            Self::ForeignWorkload => {
                "These workloads run outside the scope. If their namespace is the tenant's, name it with -n"
            }
            Self::NodeAccess => {
                "These pods ask for access to their node, which RBAC does not confine; Pod Security admission decides"
            }
            Self::LateHook => {
                "These are hooks for deletion, rollback or tests. kubectl apply would run them at once, so take them out unless Helm applies the file"
            }
            Self::PartialView => {
                "These see only the scope, yet write cluster-scoped objects, and may prune what they can't see"
            }
            Self::NamespaceList => {
                "These can no longer list Namespaces, which on Roles takes get or watch (add one to the input, or pass --keep-cluster namespaces)"
            }
            Self::LostEvents => {
                "These can no longer record Events about cluster-scoped objects, which go to the namespace default (--skip-resources events keeps that)"
            }
            Self::NoWorkload => {
                "No workload in the input runs as these accounts. Pods made for them later need the sidecar snippet in request.md"
            }
            Self::Sidecar => "These workloads may need attention",
            Self::UnknownKind => {
                "No known CRD defines these kinds, so their scope is unknown. Install their CRDs first"
            }
            Self::ConversionWebhook => {
                "These CRDs send every tenant's objects to this install's conversion webhook"
            }
            Self::Shared => {
                "These keep the chart's names, so a second install would share or overwrite them"
            }
            Self::WebhookNamespacedOnly => {
                "These webhooks no longer get cluster-scoped objects (--strict)"
            }
            Self::WildcardConfinedWhole => {
                "These wildcards can match a confined resource, so all that they match is confined"
            }
            Self::Flattened => {
                "These aggregated roles were copied as they stand; parts added later won't reach the install"
            }
            Self::FormerHook => "These were short-lived hooks, and now stay until deleted",
            Self::TakenAsClusterScoped => {
                "These resources are unknown, and were taken to be cluster-scoped because a flag says so"
            }
            Self::UnknownResource => {
                "These resources are of unknown scope, and granted inside the scope only (--keep-cluster for a cluster-scoped one)"
            }
            Self::NotInInput => {
                "--rules lists these, but the input did not grant them in full, so they were not added"
            }
            Self::NotCut => {
                "--rules left these as they were: accounts that it is not for, and bindings to groups or to unread roles"
            }
            Self::NoLeases => {
                "--rules took Leases from these accounts, so leader election will fail"
            }
            Self::NoRoleThere => {
                "--rules has Roles, but none for these namespaces, so only its ClusterRoles apply there"
            }
            Self::RulesOutside => {
                "--rules has Roles for these namespaces outside the scope, which were left out"
            }
            Self::ListsLocally => {
                "--rules allows these in some namespaces only, so a list across namespaces will be refused"
            }
            Self::WildcardBase => {
                "The bases of these roles still hold wildcards; --rules replaces them"
            }
            Self::Promoted => {
                "Under AllNamespaces, OLM grants the permissions of this CSV cluster-wide too, and adds the reading of Namespaces"
            }
            Self::ReadsTargets => {
                "These deployments read olm.targetNamespaces and may not take a list, so they are told to watch every namespace; the sidecar shows them the scope"
            }
            Self::OneOperatorGroup => {
                "OLM allows one OperatorGroup in a namespace; if this one has another, set that one's targetNamespaces instead"
            }
            Self::Extensible => "`kube-corral extend ROLE` adds rights to these roles",
            Self::AlreadyThere => {
                "These were left out, since the cluster has them; their versions were not compared"
            }
        }
    }
}

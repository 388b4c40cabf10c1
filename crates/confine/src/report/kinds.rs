//! The kinds of findings. Each enum is in the order in which its kinds are shown.

#![expect(missing_docs, reason = "render/wording.rs explains each kind")]

use serde::Serialize;

/// Why the admin is asked for an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Reason {
    Namespace,
    Crd,
    Hold,
    Claims,
    BoundRole,
    Guard,
    Admission,
    Injection,
    ApiService,
    ClusterScoped,
    ClusterRights,
    Grant,
    NamespaceReads,
    ScopeReads,
    NamespaceList,
    SelectedRights,
    LiveAggregate,
    LaterParts,
    Extensible,
    OperatorGroup,
    BeyondBundle,
    TenantLacksRights,
    ExistingRole,
    UnreadRole,
    RoleUsedAtRunTime,
    ExtendsBoundRole,
    ForeignNamespace,
    ForbiddenKind,
    Delegation,
    CustomResources,
    HeldOver,
    AggregatedRole,
    UnboundRole,
}

/// Why a right is gone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum DropReason {
    Unlisted,
    Optional,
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
    WildcardVerbs,
    Urls,
    NoObjects,
    NewNamespaces,
    MovedLease,
    NotInRole,
    ForOthers,
    NoEffect,
    Nonexistent,
}

impl DropReason {
    /// Whether the sidecar answers the reads that the right allowed.
    pub fn is_answered_by_sidecar(self) -> bool {
        matches!(self, Self::Derived | Self::Empty | Self::OtherNames)
    }

    /// Whether the install may stop working in its scope for want of the right.
    pub fn is_loss(self) -> bool {
        matches!(
            self,
            Self::NotHeld | Self::NeedsAdmin | Self::Empty | Self::Wildcard
        )
    }
}

/// A way out of the scope that no [risk](corral_rbac::risk) of a right describes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Escape {
    UnreadRole,
    GrowingRole,
    PrivilegedNamespace,
    Volume,
    ForeignObject,
    OlmObject,
    UnjudgedObject,
    ReplacesRole,
    ExtendsOthers,
    AdminLimits,
    AdminRequests,
    ForeignParameters,
    ClusterScopedRequests,
    UnlimitedWebhook,
    UnlimitedPolicy,
}

/// A way in which other tenants come to depend on an install that cannot gain rights.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Effect {
    Conversion,
    ApiService,
    SharedAdmission,
    DefaultClass,
    ClusterSetting,
}

/// Something to know before applying.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Caution {
    NoGuards,
    HeldOver,
    TenantReachesGrant,
    SelectsSystem,
    TenantSetsLabels,
    InstallSetsLabels,
    LabelGrants,
    TwinWebhook,
    GrantPullSecrets,
    TenantCannotWriteRbac,
    AmbiguousYaml,
    ForeignWorkload,
    NodeAccess,
    LateHook,
    HookSetAside,
    WebhookSkipsOwn,
    NeedsInjector,
    PartialView,
    LostEvents,
    NamespaceList,
    NoWorkload,
    Sidecar,
    UnknownKind,
    SetsAdminLimits,
    OffersClass,
    NotDefault,
    MovedLease,
    OwnObjectsOnly,
    NoAdminObjects,
    Claimed,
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

//! The label that says which install a cluster-scoped object belongs to.

/// The key of the label. Its value is the install's namespace, or [`SHARED`].
pub const INSTALL_LABEL: &str = "kube-corral/install";

/// The value of [`INSTALL_LABEL`] on an object that every install sees. It has a capital letter, so
/// no namespace can have it as its name.
pub const SHARED: &str = "Shared";

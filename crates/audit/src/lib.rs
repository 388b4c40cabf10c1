//! Findings on what an install's accounts can do, and how their rights change between versions.
//!
//! Nothing here touches a file, socket or clock, and in every rendering the input's names stay text.
//!
//! ```
//! use corral_audit::{Audit, Options, Severity};
//! use corral_manifest::{Access, yaml};
//!
//! let text = "
//! apiVersion: rbac.authorization.k8s.io/v1
//! kind: ClusterRoleBinding
//! metadata: {name: operator}
//! roleRef: {kind: ClusterRole, name: edit}
//! subjects: [{kind: ServiceAccount, name: operator, namespace: ops}]
//! ";
//! let access = Access::read(&yaml::read("install.yaml", text.as_bytes())?, "ops")?;
//!
//! let audit = Audit::new(&access, &Options::default());
//! let secrets = audit.open().find(|found| found.family.id == "secrets");
//! assert_eq!(secrets.map(|found| found.severity), Some(Severity::Critical));
//! # Ok::<(), yaml::Error>(())
//! ```

mod audit;
mod context;
mod diff;
mod exposure;
mod family;
mod finding;
mod guards;
mod holder;
mod paths;
pub mod render;
mod source;

pub use audit::{Audit, Options, Origin};
pub use corral_rbac::risk::Severity;
pub use diff::Diff;
pub use family::Family;
pub use finding::{Finding, Place};
pub use holder::Holder;

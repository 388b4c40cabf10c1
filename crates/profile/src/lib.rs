//! Profiles: what an operator's manifests do not say, and the edits that follow from it.
//!
//! A profile never widens a right. It cannot add an object, and it cannot edit a role, a binding or
//! the account of a pod. Nothing here touches a file, socket or clock.
//!
//! ```
//! use corral_manifest::yaml;
//! use corral_profile::{Placeholders, Profile};
//!
//! let profile = Profile::parse("widgets.yaml", b"
//! version: 1
//! name: widgets
//! recognize: {images: [acme/widgets]}
//! settings:
//!   - why: It watches only its own namespace by default.
//!     edits:
//!       - setEnv: {containers: [acme/widgets], name: WATCH, value: '${scope}'}
//! ")?;
//! let objects = yaml::read("install.yaml", b"
//! apiVersion: v1
//! kind: Pod
//! metadata: {name: widgets}
//! spec: {containers: [{name: main, image: 'mirror.example/acme/widgets:1.2'}]}
//! ")?;
//! assert!(profile.recognizes(&objects));
//!
//! let applied = profile.apply(objects, &Placeholders::named("ops", ["team-a"]));
//! assert_eq!(applied.objects[0].text_at("/spec/containers/0/env/0/value"), "ops,team-a");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod applied;
mod apply;
mod arguments;
mod builtin;
mod container;
mod custom;
mod edit;
mod omit;
mod pattern;
mod placeholders;
mod profile;
mod read;
mod recognize;
mod rights;
mod sentence;
#[cfg(test)]
mod tests;
mod versions;
mod word;

pub use applied::{Applied, Change, Misfit, Omission};
pub use builtin::builtin;
pub use custom::{ClusterKinds, CustomGroup, ExtraContainers, Field};
pub use edit::{Edit, Scalar, Setting};
pub use omit::Omit;
pub use pattern::Pattern;
pub use placeholders::{Placeholders, Template};
pub use profile::{ClusterRead, Evidence, Profile, RolesPerNamespace, Source};
pub use read::{Error, MAX_BYTES};
pub use recognize::Recognize;
pub use rights::{Need, Rule};
pub use sentence::Sentence;
pub use versions::{Version, Versions};
pub use word::{Flag, Word};

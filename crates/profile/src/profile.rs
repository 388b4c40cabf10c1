//! The profile itself. Its types refuse bad values as they are read, from YAML or from JSON.

use std::{fmt, str::FromStr};

use corral_api::{ClusterMode, ClusterRule};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{
    ClusterKinds, ExtraContainers, Need, Omit, Pattern, Recognize, Sentence, Setting, Versions,
    Word, read::FormatVersion,
};

/// What kube-corral must know of one operator, and cannot read from its manifests.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Profile {
    /// The version of this format.
    version: FormatVersion,
    /// The name by which summaries call it.
    pub name: Word,
    /// How to find the operator in an input. Without this key, every workload is the operator's.
    #[serde(
        default,
        deserialize_with = "written",
        skip_serializing_if = "Option::is_none"
    )]
    #[schemars(with = "Recognize")]
    pub recognize: Option<Recognize>,
    /// The releases for which it was written. They are compared with the tags of the images.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub versions: Option<Versions>,
    /// How it was checked.
    #[serde(default)]
    pub evidence: Evidence,
    /// The source code that it was written from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// What the operator's rights are for, and which are optional.
    #[serde(default)]
    pub rights: Vec<Need>,
    /// Objects to leave out.
    #[serde(default)]
    pub omit: Vec<Omit>,
    /// Edits that make the operator follow the scope, or tolerate its limits.
    #[serde(default)]
    pub settings: Vec<Setting>,
    /// How cluster-scoped resources are read.
    #[serde(default)]
    pub cluster_resources: Vec<ClusterRead>,
    /// Cluster-scoped kinds that the operator defines as it runs.
    #[serde(default)]
    pub cluster_kinds: Vec<ClusterKinds>,
    /// The input's ClusterRoles that the operator binds by name as it runs.
    #[serde(default)]
    pub binds_roles: Vec<Pattern>,
    /// Roles that the chart binds only in the operator's own namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub roles_per_namespace: Option<RolesPerNamespace>,
    /// Containers, by image or by name, whose pods need the sidecar whatever their rights are.
    #[serde(default)]
    pub sidecar_for: Vec<Pattern>,
    /// How the pods that the operator makes can get the sidecar.
    #[serde(default)]
    pub extra_containers: Vec<ExtraContainers>,
    /// Steps and limits that whoever installs it must know of.
    #[serde(default)]
    pub notes: Vec<Sentence>,
}

/// A `recognize` with no value must not pass for an absent one, which matches every input.
fn written<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Recognize>, D::Error> {
    Recognize::deserialize(input).map(Some)
}

/// How a profile was checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Evidence {
    /// It was written from the operator's source code.
    #[default]
    Read,
    /// The operator was also run with it, and did its main job.
    Run,
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Read => "read",
            Self::Run => "run",
        })
    }
}

/// A commit of the operator's source code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Source {
    /// Such as `github.com/acme/widgets`.
    pub repository: Word,
    /// The commit's ID.
    pub commit: Word,
}

/// Roles that the operator needs in each namespace that it watches.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RolesPerNamespace {
    /// The names of the Roles or ClusterRoles.
    pub roles: Vec<Pattern>,
    /// How to make the chart itself bind them everywhere.
    pub advice: Sentence,
}

/// A value of `--cluster-resource`, such as `nodes=empty`. The mode `pass` is refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[schemars(with = "String")]
pub struct ClusterRead(ClusterRule);

impl ClusterRead {
    /// The same as a flag's value.
    pub fn rule(&self) -> &ClusterRule {
        &self.0
    }
}

impl FromStr for ClusterRead {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let rule = ClusterRule::from_str(text).map_err(|cause| cause.to_string())?;
        if rule.mode == ClusterMode::Pass {
            return Err("a profile can only narrow a read; use empty, derive or names:a,b".into());
        }
        Ok(Self(rule))
    }
}

impl<'de> Deserialize<'de> for ClusterRead {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        crate::read::parsed(input)
    }
}

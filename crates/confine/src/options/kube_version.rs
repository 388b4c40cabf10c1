//! A release of Kubernetes, as `--kube-version` names it.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::Error;

/// The first release in which admission policies are stable, and so served by every cluster.
const POLICIES_FROM: u16 = 30;
/// The same for mutating policies.
const MUTATING_POLICIES_FROM: u16 = 36;

/// A release of Kubernetes 1. It reads `1.29`, and also what `kubectl version` prints, such as
/// `v1.29.3-eks-adc7111`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct KubeVersion {
    minor: u16,
}

impl KubeVersion {
    /// The version in which every cluster of this release serves mutating policies.
    pub(crate) fn mutating_policies(self) -> Option<&'static str> {
        (self.minor >= MUTATING_POLICIES_FROM).then_some("v1")
    }

    pub(crate) fn has_policies(self) -> bool {
        self.minor >= POLICIES_FROM
    }
}

impl FromStr for KubeVersion {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let rest = text.trim_start_matches('v').strip_prefix("1.");
        let minor = rest.and_then(|rest| rest.split(['.', '-', '+']).next()?.parse().ok());
        let refuse = || format!("{text:?} is not a release of Kubernetes, such as 1.29");
        (minor.map(|minor| Self { minor })).ok_or_else(|| Error::Options(refuse()))
    }
}

impl fmt::Display for KubeVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.minor)
    }
}

impl TryFrom<String> for KubeVersion {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<KubeVersion> for String {
    fn from(version: KubeVersion) -> Self {
        version.to_string()
    }
}

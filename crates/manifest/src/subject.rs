//! Whoever a binding grants to. A service account is one subject however a binding spells it.

use std::{fmt, str::FromStr};

use serde_json::{Value, json};

use crate::roles::RBAC;

/// A service account, user or group.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    /// A service account.
    Account {
        /// Where it lives.
        namespace: String,
        /// Its name there.
        name: String,
    },
    /// A user, by name.
    User(String),
    /// A group, by name.
    Group(String),
}

impl Subject {
    pub(crate) fn account(namespace: &str, name: &str) -> Self {
        Self::Account {
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// The account or user whom the server knows by this name.
    pub fn from_username(username: &str) -> Self {
        let account = username.strip_prefix("system:serviceaccount:");
        match account.and_then(|rest| rest.split_once(':')) {
            Some((namespace, name)) => Self::account(namespace, name),
            None => Self::User(username.into()),
        }
    }

    /// A subject's name or namespace as a part of an object's name, in which no two are alike.
    /// Objects in clusters carry the result, so it must never change.
    pub fn escape(name: &str) -> String {
        name.replace('_', "_5f")
            .replace('%', "_25")
            .replace('/', "_2f")
            .replace(':', "_3a")
    }

    /// Reads one entry of `subjects`. An account that states no namespace is in `home`.
    pub(crate) fn from_value(value: &Value, home: &str) -> Option<Self> {
        let name = value["name"].as_str().filter(|name| !name.is_empty())?;
        let namespace = value["namespace"].as_str().filter(|name| !name.is_empty());
        match value["kind"].as_str()? {
            "ServiceAccount" => Some(Self::account(namespace.unwrap_or(home), name)),
            "User" => Some(Self::from_username(name)),
            "Group" => Some(Self::Group(name.into())),
            _ => None,
        }
    }

    /// The subject as an entry of `subjects`.
    pub fn to_value(&self) -> Value {
        match self {
            Self::Account { namespace, name } => {
                json!({"kind": "ServiceAccount", "name": name, "namespace": namespace})
            }
            Self::User(name) => json!({"apiGroup": RBAC, "kind": "User", "name": name}),
            Self::Group(name) => json!({"apiGroup": RBAC, "kind": "Group", "name": name}),
        }
    }

    /// Whether a grant to this subject reaches `other`: it is the same, or one of the groups that
    /// the server puts every account in.
    pub fn includes(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Group(group), Self::Account { namespace, .. }) => {
                matches!(
                    group.as_str(),
                    "system:authenticated" | "system:serviceaccounts"
                ) || group.strip_prefix("system:serviceaccounts:") == Some(namespace)
            }
            _ => self == other,
        }
    }
}

/// Text that names no subject.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a subject; write user:NAME, group:NAME or serviceaccount:NAMESPACE/NAME")]
pub struct SubjectError(String);

impl FromStr for Subject {
    type Err = SubjectError;

    fn from_str(text: &str) -> Result<Self, SubjectError> {
        let (kind, name) = text.split_once(':').unwrap_or_default();
        match (kind.to_lowercase().as_str(), name.split_once('/')) {
            ("user", _) if !name.is_empty() => Ok(Self::User(name.into())),
            ("group", _) if !name.is_empty() => Ok(Self::Group(name.into())),
            ("serviceaccount", Some((namespace, name)))
                if !namespace.is_empty() && !name.is_empty() =>
            {
                Ok(Self::account(namespace, name))
            }
            _ => Err(SubjectError(text.into())),
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Account { namespace, name } => write!(f, "serviceaccount:{namespace}/{name}"),
            Self::User(name) => write!(f, "user:{name}"),
            Self::Group(name) => write!(f, "group:{name}"),
        }
    }
}

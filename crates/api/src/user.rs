//! Somebody whom the API server knows.

use serde::Deserialize;

use crate::review::or_default;

/// A user as RBAC sees them, after any impersonation.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
pub struct User {
    /// Such as `system:serviceaccount:team-a:builder`.
    #[serde(rename = "username")]
    pub name: String,
    /// Those that the server adds are among them.
    #[serde(default, deserialize_with = "or_default")]
    pub groups: Vec<String>,
}

impl User {
    /// The user `name`, of whose groups nothing is known.
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            groups: Vec::new(),
        }
    }
}

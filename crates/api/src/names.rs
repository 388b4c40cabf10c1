//! Names of Kubernetes objects as flags take them. A bad one is refused before anything is sent.

use crate::{NamespacePattern, SyntaxError};

/// The name of one namespace.
pub fn namespace(text: &str) -> Result<String, SyntaxError> {
    let pattern: NamespacePattern = text.parse()?;
    let name = pattern.name().map(Into::into);
    name.ok_or_else(|| SyntaxError("it must be one name, not a glob".into()))
}

/// The name of a Role or a ClusterRole.
pub fn role(text: &str) -> Result<String, SyntaxError> {
    if matches!(text, "" | "." | "..") || text.contains(['/', '%']) {
        let cause =
            "give the role's bare name, which cannot be empty, `.` or `..`, or hold `/` or `%`";
        return Err(SyntaxError(cause.into()));
    }
    Ok(text.into())
}

/// The reference to a container image.
pub fn image(text: &str) -> Result<String, SyntaxError> {
    if text.is_empty() || text.contains(char::is_whitespace) {
        return Err(SyntaxError("write it as REGISTRY/NAME:TAG".into()));
    }
    Ok(text.into())
}

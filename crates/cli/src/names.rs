//! Names of Kubernetes objects as flags take them. A bad one is refused before anything is sent.

use anyhow::{Result, ensure};
use corral_api::NamespacePattern;

pub(crate) fn namespace(text: &str) -> Result<String> {
    let pattern: NamespacePattern = text.parse()?;
    ensure!(pattern.name().is_some(), "it must be one name, not a glob");
    Ok(pattern.to_string())
}

pub(crate) fn role(text: &str) -> Result<String> {
    ensure!(
        !matches!(text, "" | "." | "..") && !text.contains(['/', '%']),
        "give the role's bare name, which cannot be empty, `.` or `..`, or hold `/` or `%`"
    );
    Ok(text.into())
}

//! Bugs of particular Kubernetes releases that we have to work around.

use serde_json::Value;

use crate::Client;

/// For each minor release with the bug, the first patch without it.
const FIXED_IN: [(u32, u32); 4] = [(27, u32::MAX), (28, 13), (29, 8), (30, 4)];

impl Client {
    /// Whether a watch of one Namespace by its path gets only the changes made before it opened
    /// (kubernetes/kubernetes#125133). Such a watch has to be opened again and again.
    pub async fn namespace_watches_miss_events(&self) -> bool {
        let ask = || async {
            let version = self.get_json::<Value>("/version").await;
            version.map(|version| misses_events(version["gitVersion"].as_str().unwrap_or_default()))
        };
        self.watches_miss_events().get_or_try_init(ask).await == Ok(&true)
    }
}

fn misses_events(git_version: &str) -> bool {
    let mut numbers = git_version
        .split(|c: char| !c.is_ascii_digit())
        .filter_map(|n| n.parse::<u32>().ok());
    let (Some(1), Some(minor), Some(patch)) = (numbers.next(), numbers.next(), numbers.next())
    else {
        return false;
    };
    FIXED_IN
        .iter()
        .any(|(release, fixed)| minor == *release && patch < *fixed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_releases_before_the_fix_miss_events() {
        assert!(
            ["v1.29.4", "v1.30.3-eks-1", "v1.28.12+k3s1"]
                .into_iter()
                .all(misses_events)
        );
        assert!(
            !["v1.29.8", "v1.31.0", "v1.26.1", ""]
                .into_iter()
                .any(misses_events)
        );
    }
}

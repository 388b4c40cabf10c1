//! The profiles that are compiled in. A test holds this list against the folder.

use std::sync::LazyLock;

use crate::Profile;

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        [$(($name, include_str!(concat!("../builtin/", $name, ".yaml")))),*]
    };
}

static ALL: LazyLock<Vec<Profile>> = LazyLock::new(|| {
    let files = files!["argo-cd", "cert-manager", "flux",];
    let parse = |(name, text): (&str, &str)| {
        Profile::parse(name, text.as_bytes()).expect("a test parses every built-in profile")
    };
    files.map(parse).into()
});

/// Every built-in profile, in order of name.
pub fn builtin() -> &'static [Profile] {
    &ALL
}

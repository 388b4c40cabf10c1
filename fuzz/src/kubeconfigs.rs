//! A kubeconfig means the same however it was saved, and its user means the same in a kubeconfig
//! elsewhere. Whatever a secret holds, neither an error nor the server's address shows it.

use std::{fs, path::Path};

use corral_upstream::{Config, Options, portable_user};
use serde_json::{Value, json};

use crate::saving::as_on_windows;

const SECRET: &str = "s3cr3t";

/// The input is a kubeconfig, and then the rest of each secret in one.
pub fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    // Loading reads the files that a kubeconfig names, and these may block or change.
    if text.contains("/dev") || text.contains("/proc") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let read = meaning(folder, input);
    if let Some(windows) = as_on_windows(input) {
        assert_eq!(meaning(folder, &windows), read);
    }
    if let Some(user) = read.user {
        let elsewhere = tempfile::tempdir().unwrap();
        let moved = meaning(elsewhere.path(), &kubeconfig(&json!({}), &user));
        assert_eq!(moved.user, Some(user));
    }
    if !text.contains(SECRET) {
        check_secrecy(folder, &format!("{SECRET}{text}"));
    }
}

/// Each is `None` if it is refused.
#[derive(Debug, PartialEq)]
struct Meaning {
    /// The server, the namespace, and whether it impersonates.
    context: Option<(String, String, bool)>,
    user: Option<Value>,
}

fn meaning(folder: &Path, file: &[u8]) -> Meaning {
    let options = save(folder, file);
    let config = Config::load(&options).ok();
    Meaning {
        context: config.map(|c| (c.server(), c.namespace().to_owned(), c.impersonates())),
        user: portable_user(&options).ok().map(|(_, user)| user),
    }
}

fn check_secrecy(folder: &Path, secret: &str) {
    let (url, nothing) = (format!("https://u:{secret}@k.test"), json!({}));
    let pair = json!({"client-certificate-data": "AAAA", "client-key-data": secret});
    let unquoted = format!(
        "current-context: x\ncontexts: [{{name: x, context: {{cluster: c, user: u}}}}]\n\
         clusters: [{{name: c, cluster: {{server: k.test, insecure-skip-tls-verify: true}}}}]\n\
         users:\n- name: u\n  user:\n    token: {secret}"
    );
    for file in [
        kubeconfig(&json!({"server": url}), &nothing),
        kubeconfig(&json!({"proxy-url": url}), &nothing),
        kubeconfig(&nothing, &json!({"token": secret})),
        kubeconfig(&nothing, &json!({"username": "u", "password": secret})),
        kubeconfig(&nothing, &pair),
        unquoted.into_bytes(),
    ] {
        let shown = Config::load(&save(folder, &file));
        let shown = shown.map_or_else(|error| error.to_string(), |config| config.server());
        assert!(!shown.contains(SECRET), "{shown}");
    }
}

fn kubeconfig(more_of_cluster: &Value, user: &Value) -> Vec<u8> {
    let mut cluster = json!({"server": "https://k.test", "insecure-skip-tls-verify": true});
    for (key, value) in more_of_cluster.as_object().unwrap() {
        cluster[key] = value.clone();
    }
    let file = json!({
        "current-context": "x",
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": user}],
    });
    file.to_string().into_bytes()
}

fn save(folder: &Path, file: &[u8]) -> Options {
    let path = folder.join("saved.kubeconfig");
    fs::write(&path, file).unwrap();
    Options {
        kubeconfig: Some(path),
        ..Options::default()
    }
}

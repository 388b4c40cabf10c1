//! kuberc's credential plugin policy. A plugin leaves a mark when it runs, so a refusal is seen to
//! come before the plugin and not after it.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use corral_testkit::{Lab, User, run, scratch_dir};
use serde_json::{Value, json};

use crate::tenant::BINARY;

const HEAD: &str = "apiVersion: kubectl.config.k8s.io/v1beta1\nkind: Preference\n";
const DENY: &str = "credentialPluginPolicy: DenyAll\n";

/// A home folder with a plugin called `sign-in` in `bin`, which is on the `PATH`, and in `other`.
struct Home {
    user: User,
    folder: PathBuf,
}

impl Home {
    fn new() -> Self {
        let (user, folder) = (Lab::shared().user(), scratch_dir());
        fs::create_dir(folder.join(".kube")).unwrap();
        for place in ["bin", "other"] {
            let path = folder.join(place).join("sign-in");
            fs::create_dir(folder.join(place)).unwrap();
            let script = format!("#!/bin/sh\nprintf {place} > \"$HOME/ran\"\necho \"$ANSWER\"\n");
            fs::write(&path, script).unwrap();
            fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        }
        Self { user, folder }
    }

    /// `text` with each `~` as this folder.
    fn expand(&self, text: &str) -> String {
        text.replace('~', self.folder.to_str().unwrap())
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.folder.join(name), self.expand(text)).unwrap();
    }

    /// The folder of the plugin that ran, or else what was said. The plugin's own `PATH` is `other`.
    fn log_in(&self, command: &str, variables: &[(&str, &str)]) -> Result<String, String> {
        let version = "client.authentication.k8s.io/v1beta1";
        let answer = json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": self.user.token()}});
        let env = json!([{"name": "ANSWER", "value": answer.to_string()}, {"name": "PATH", "value": "~/other"}]);
        let mut config: Value = self.user.client.kubeconfig_json();
        config["users"][0]["user"] =
            json!({"exec": {"apiVersion": version, "command": command, "env": env}});
        self.write(".kube/config", &config.to_string());
        let mut corral = std::process::Command::new(BINARY);
        corral.env_clear().current_dir(&self.folder);
        for (name, value) in [("HOME", "~"), ("PATH", "~/bin:/bin")]
            .iter()
            .chain(variables)
        {
            corral.env(name, self.expand(value));
        }
        let output = run(corral.args(["run", "--namespaces=default", "--", "/bin/sh", "-c", ":"]));
        let mark = self.folder.join("ran");
        let ran = fs::read_to_string(&mark).map_err(|_| output.stderr.clone());
        let _ = fs::remove_file(mark);
        let status = if ran.is_ok() { 0 } else { 2 };
        assert_eq!(output.status.code(), Some(status), "{output:?}");
        ran
    }

    #[track_caller]
    fn assert_refuses(&self, variables: &[(&str, &str)], cause: &str) {
        let said = self.log_in("sign-in", variables).unwrap_err();
        assert!(said.contains(cause), "{cause}: {said}");
    }
}

fn allowing(entries: &str) -> String {
    format!("{HEAD}credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist: [{entries}]\n")
}

#[test]
fn the_file_is_found_and_turned_off_as_for_kubectl() {
    let home = Home::new();
    assert_eq!(home.log_in("sign-in", &[]).unwrap(), "bin");
    home.write("denying", &format!("{HEAD}{DENY}"));
    home.assert_refuses(&[("KUBERC", "denying")], "DenyAll in denying");
    home.assert_refuses(&[("KUBERC", "absent")], "cannot be read");

    home.write(".kube/kuberc", &format!("{HEAD}{DENY}"));
    home.write("plain", HEAD);
    for variables in [("KUBERC", ""), ("KUBECTL_KUBERC", "0")] {
        home.assert_refuses(&[variables], ".kube/kuberc");
    }
    for variables in [
        ("KUBERC", "off"),
        ("KUBERC", "plain"),
        ("KUBECTL_KUBERC", "False"),
    ] {
        assert_eq!(home.log_in("sign-in", &[variables]).unwrap(), "bin");
    }

    let v1 = |text: String| text.replace("v1beta1", "v1");
    home.write(".kube/kuberc", &v1(format!("{HEAD}{DENY}")));
    home.assert_refuses(&[("KUBECTL_KUBERC", "false")], "is DenyAll");
    home.write(".kube/kuberc", &v1(allowing("{command: sign-in}")));
    assert_eq!(home.log_in("sign-in", &[]).unwrap(), "bin");
}

#[test]
fn an_allowlist_entry_matches_the_file_that_would_run() {
    let home = Home::new();
    symlink(home.folder.join("bin"), home.folder.join("link")).unwrap();
    for (entries, command, ran) in [
        ("{command: sign-in}", "sign-in", Some("bin")),
        ("{name: sign-in}", "~/bin/sign-in", Some("bin")),
        (
            "{name: x}, {command: '~/bin/sign-in'}",
            "sign-in",
            Some("bin"),
        ),
        (
            "{name: sign-in, command: sign-in}",
            "../bin/./sign-in",
            Some("bin"),
        ),
        (
            "{command: '~/other/sign-in'}",
            "~/other/sign-in",
            Some("other"),
        ),
        ("{command: '~/other/sign-in'}", "sign-in", None),
        ("{command: sign-in}", "~/other/sign-in", None),
        ("{command: sign-in}", "~/bin/../other/sign-in", None),
        ("{command: sign-in}", "~/link/sign-in", None),
        ("{command: 'sign*'}", "sign-in", None),
    ] {
        home.write(".kube/kuberc", &allowing(entries));
        let outcome = home.log_in(command, &[]);
        assert_eq!(outcome.as_deref().ok(), ran, "{entries} {command}");
        if let Err(said) = outcome {
            assert!(
                said.contains("not on the credentialPluginAllowlist"),
                "{said}"
            );
        }
    }
    home.write(".kube/kuberc", &allowing("{command: sign-in}"));
    home.assert_refuses(&[("PATH", "other:~/bin:/bin")], "relative entry of PATH");
}

#[test]
fn a_policy_that_is_not_understood_allows_no_plugin() {
    let home = Home::new();
    let later = HEAD.replace("v1beta1", "v9");
    for (text, cause) in [
        (allowing(""), "needs entries"),
        (
            allowing("{name: sign-in}").replace("v1beta1", "v1"),
            "not a name",
        ),
        (allowing("{command: sign-in}, {}"), "has no command"),
        (
            allowing("{command: sign-in}, {command: ./a}"),
            "in its path",
        ),
        (allowing("{command: sign-in, name: a}"), "differs"),
        (allowing("{command: sign-in, digest: a}"), "digest"),
        (allowing("sign-in"), "credentialPluginAllowlist[0]"),
        (
            format!("{HEAD}credentialPluginAllowlist: []"),
            "needs credentialPluginPolicy",
        ),
        (format!("{HEAD}credentialPluginPolicy: denyall"), "must be"),
        (
            format!("{HEAD}credentialpluginpolicy: DenyAll"),
            "unknown field",
        ),
        (format!("{HEAD}{DENY}aliases: ["), "bad YAML"),
        (format!("{later}{DENY}"), "no Preference"),
        (
            format!("{later}---\n# older\n---\n{HEAD}{DENY}"),
            "is DenyAll",
        ),
        (
            format!("\u{feff}{HEAD}{DENY}").replace('\n', "\r\n"),
            "is DenyAll",
        ),
    ] {
        home.write(".kube/kuberc", &text);
        home.assert_refuses(&[], cause);
    }
}

#[test]
fn a_file_that_forbids_nothing_is_not_in_the_way() {
    let home = Home::new();
    let older = HEAD.replace("v1beta1", "v1alpha1") + "overrides: []";
    let all = format!("{HEAD}credentialPluginPolicy: AllowAll\ncredentialPluginAllowlist:\n");
    for text in ["", "aliases: [", &older, &all] {
        home.write(".kube/kuberc", text);
        assert_eq!(home.log_in("sign-in", &[]).unwrap(), "bin", "{text}");
    }
    home.write(".kube/kuberc", &format!("{HEAD}{DENY}"));
    let mut with_token = home.user.client.command(BINARY);
    with_token.env("HOME", &home.folder);
    run(with_token.args(["run", "--namespaces=default", "--", "true"])).success();
}

//! The Argo CD plugin's commands, run with real Helm and the variables that Argo CD sets.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use corral_manifest::yaml;
use corral_testkit::{Output, Tool, run, scratch_dir, tool};
use serde_json::{Value, json};

use super::site::{IMAGE, in_repository};
use crate::tenant::BINARY;

const PATH_IN_REPOSITORY: &str = "charts/widgets";
const FACTS: &str = r#"apiVersion: v1
kind: ConfigMap
metadata: {name: facts}
data:
  release: {{ .Release.Name | quote }}
  version: {{ .Capabilities.KubeVersion.Version | quote }}
  monitored: {{ .Capabilities.APIVersions.Has "monitoring.example.com/v1/Monitor" | quote }}
  colour: {{ .Values.colour | default "none" | quote }}
"#;

/// A repository with a chart that has no `values.yaml`.
struct Checkout {
    root: PathBuf,
    helm: Tool,
}

impl Checkout {
    fn new() -> Self {
        let checkout = Self {
            root: scratch_dir(),
            helm: Tool::Helm3,
        };
        checkout.write("Chart.yaml", &chart("widgets"));
        checkout.write("templates/facts.yaml", FACTS);
        checkout
    }

    fn folder(&self) -> PathBuf {
        self.root.join(PATH_IN_REPOSITORY)
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.folder().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn command(&self, program: &str, home: &Path) -> Command {
        let folders = [PathBuf::from(BINARY), tool(self.helm)].map(|path| path.with_file_name(""));
        let folders = folders
            .into_iter()
            .chain(["/usr/bin".into(), "/bin".into()]);
        let mut command = Command::new(program);
        command.env_clear().current_dir(self.folder());
        command.env("PATH", std::env::join_paths(folders).unwrap());
        command.env("HOME", home);
        command
    }

    /// What `generate` gives after `init`, in a sidecar whose Helm knows no repository.
    fn sync(&self, variables: &[(&str, &str)]) -> Output {
        let text = fs::read(in_repository("deploy/argocd/plugin.yaml")).unwrap();
        let plugin = yaml::read("plugin.yaml", &text).unwrap().remove(0);
        let home = scratch_dir();
        let step = |name: &str| {
            let words = plugin.value()["spec"][name]["command"].clone();
            let words: Vec<String> = serde_json::from_value(words).unwrap();
            let mut command = self.command(&words[0], &home);
            command.args(&words[1..]).envs([
                ("ARGOCD_APP_NAME", "widgets"),
                ("ARGOCD_APP_NAMESPACE", "ops"),
                ("ARGOCD_APP_SOURCE_PATH", PATH_IN_REPOSITORY),
                ("ARGOCD_ENV_NAMESPACES", "team-a"),
                ("ARGOCD_ENV_IMAGE", IMAGE),
                ("KUBE_VERSION", ""),
                ("KUBE_API_VERSIONS", ""),
            ]);
            run(command.envs(variables.iter().copied()))
        };
        step("init").success();
        step("generate")
    }

    /// The data of the ConfigMap called `name`; null if there is none.
    fn data(&self, name: &str, variables: &[(&str, &str)]) -> Value {
        let objects = yaml::read("out", self.sync(variables).success().as_bytes()).unwrap();
        let found = objects.iter().find(|object| object.name() == name);
        found.map_or(Value::Null, |object| object.value()["data"].clone())
    }
}

fn chart(name: &str) -> String {
    format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n")
}

fn depending_on(repository: &str) -> String {
    chart("widgets")
        + &format!("dependencies: [{{name: part, version: 1.0.0, repository: '{repository}'}}]\n")
}

fn marker(name: &str, annotations: Value) -> String {
    let metadata = json!({"name": name, "annotations": annotations});
    yaml::to_string(
        &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"is": "here"}}),
    )
}

/// Serves the files of `folder` on loopback, and returns the URL.
fn serve(folder: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let name = &head[0].split(' ').nth(1).unwrap()[1..];
            let body = fs::read(folder.join(name)).unwrap_or_default();
            let head = format!("HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n", body.len());
            stream
                .write_all(&[head.as_bytes(), &body].concat())
                .unwrap();
        }
    });
    url
}

#[test]
fn the_chart_sees_the_clusters_version_and_apis_and_argo_cds_release_name() {
    for helm in [Tool::Helm3, Tool::Helm4] {
        let checkout = Checkout {
            helm,
            ..Checkout::new()
        };
        let variables = [
            ("ARGOCD_APP_NAME", "team-a_shop"),
            ("KUBE_VERSION", "1.29.4"),
            (
                "KUBE_API_VERSIONS",
                "apps/v1,monitoring.example.com/v1/Monitor,v1",
            ),
        ];
        assert_eq!(
            checkout.data("facts", &variables),
            json!({"release": "shop", "version": "v1.29.4", "monitored": "true", "colour": "none"})
        );
        let plain = checkout.data("facts", &[("ARGOCD_ENV_RELEASE", "mine")]);
        assert_eq!([&plain["release"], &plain["monitored"]], ["mine", "false"]);
    }
}

#[test]
fn values_come_from_the_repository_and_from_nowhere_else() {
    let checkout = Checkout::new();
    checkout.write("red one.yaml", "colour: red");
    checkout.write("../../blue.yaml", "colour: blue");
    for (files, colour) in [
        ("red one.yaml", "red"),
        ("red one.yaml,../../blue.yaml", "blue"),
        ("/blue.yaml", "blue"),
    ] {
        let facts = checkout.data("facts", &[("ARGOCD_ENV_VALUES", files)]);
        assert_eq!(facts["colour"], colour);
    }
    let outside = scratch_dir().join("green.yaml");
    fs::write(&outside, "colour: green").unwrap();
    std::os::unix::fs::symlink(&outside, checkout.root.join("link.yaml")).unwrap();
    let climbing = format!("{}{}", "../".repeat(20), outside.display());
    for file in [
        outside.to_str().unwrap(),
        &climbing,
        "../../link.yaml",
        "absent.yaml",
    ] {
        let output = checkout.sync(&[("ARGOCD_ENV_VALUES", file)]);
        assert!(
            !output.status.success() && output.stdout.is_empty(),
            "{output:?}"
        );
    }
}

#[test]
fn the_image_is_left_to_the_binary_unless_the_application_sets_one() {
    let checkout = Checkout::new();
    let install = fs::read_to_string(in_repository("xtask/src/demo/widgets.yaml")).unwrap();
    checkout.write("templates/install.yaml", &install.replace("HOME", "ops"));
    assert!(checkout.sync(&[]).success().contains(IMAGE));
    // The tests' binary has no default, so it asks for one.
    let output = checkout.sync(&[("ARGOCD_ENV_IMAGE", "")]);
    assert!(output.stdout.is_empty(), "{output:?}");
    let asks = |line: &str| line.contains("sidecar") && line.contains("--image");
    assert!(output.stderr.lines().any(asks), "{output:?}");
}

#[test]
fn a_test_that_argo_cd_runs_as_its_own_hook_is_kept() {
    let checkout = Checkout::new();
    let hooks = json!({"helm.sh/hook": "test", "argocd.argoproj.io/hook": "PostSync"});
    checkout.write("templates/tests/smoke.yaml", &marker("smoke", hooks));
    assert_eq!(checkout.data("smoke", &[])["is"], "here");
}

#[test]
fn a_dependency_is_fetched_only_if_it_is_missing() {
    let (checkout, published) = (Checkout::new(), scratch_dir());
    checkout.write("charts/part/Chart.yaml", &chart("part"));
    checkout.write(
        "charts/part/templates/part.yaml",
        &marker("part", json!({})),
    );
    let (url, author) = (serve(published.clone()), scratch_dir());
    checkout.write("Chart.yaml", &depending_on(&url));
    assert_eq!(checkout.data("part", &[])["is"], "here");

    let helm = |words: &[&str]| run(checkout.command("helm", &author).args(words)).success();
    let published = published.to_str().unwrap();
    helm(&["package", "charts/part", "--destination", published]);
    helm(&["repo", "index", published, "--url", &url]);
    helm(&["dependency", "update"]);
    fs::remove_dir_all(checkout.folder().join("charts")).unwrap();
    assert_eq!(checkout.data("part", &[])["is"], "here");
}

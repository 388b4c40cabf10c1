//! A kubelet acted out: a pod's volumes become folders, and its containers processes under
//! bubblewrap that see the spec's mounts and environment and little else.
//!
//! Pods share this machine's loopback, so the ports of `--listen` flags are swapped for free ones.

use std::collections::BTreeMap;
use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::{
    Client, Lab, Process, Tool, eventually, free_port, scratch_dir, scratch_file, tool, unique,
};

/// The kind of user id that OpenShift assigns.
const USER: &str = "1000670000";

/// A pod whose volumes exist, and whose containers can be started one by one.
pub struct Pod<'a> {
    lab: &'a Lab,
    namespace: String,
    annotations: Value,
    /// The spec, with the ports that it uses here.
    pub spec: Value,
    volumes: BTreeMap<String, PathBuf>,
    /// The Secret that the current token is bound to. Deleting it ends the token.
    token_anchor: String,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl<'a> Pod<'a> {
    /// Builds the volumes of a Pod as the API server stored it.
    pub fn new(lab: &'a Lab, pod: &Value) -> Self {
        let volumes = items(&pod["spec"]["volumes"])
            .map(|volume| (text(&volume["name"]).into(), scratch_dir()));
        let mut pod = Self {
            lab,
            namespace: text(&pod["metadata"]["namespace"]).into(),
            annotations: pod["metadata"]["annotations"].clone(),
            spec: on_free_ports(&pod["spec"]),
            volumes: volumes.collect(),
            token_anchor: String::new(),
        };
        pod.rotate_token();
        pod
    }

    /// Has the server admit a pod from a workload's template, and builds that.
    pub fn of_workload(lab: &'a Lab, workload: &Value) -> Self {
        let mut pod = workload["spec"]["template"].clone();
        pod["metadata"]["name"] = unique("replica").into();
        let namespace = text(&workload["metadata"]["namespace"]);
        let path = format!("/api/v1/namespaces/{namespace}/pods");
        Self::new(lab, &lab.admin().post(&path, &pod).ok())
    }

    /// The folder behind a volume.
    pub fn volume(&self, name: &str) -> &Path {
        &self.volumes[name]
    }

    fn path(&self, object: &str) -> String {
        format!("/api/v1/namespaces/{}/{object}", self.namespace)
    }

    /// Gives the pod a new token, and ends the old one.
    pub fn rotate_token(&mut self) {
        let admin = self.lab.admin();
        let old = std::mem::replace(&mut self.token_anchor, unique("anchor"));
        admin
            .post(
                &self.path("secrets"),
                &json!({"metadata": {"name": self.token_anchor}}),
            )
            .ok();
        self.sync_volumes();
        if !old.is_empty() {
            admin.delete(&self.path(&format!("secrets/{old}"))).ok();
        }
    }

    /// Brings ConfigMap and projected volumes up to date.
    pub fn sync_volumes(&self) {
        for volume in items(&self.spec["volumes"]).filter(|volume| volume["emptyDir"].is_null()) {
            let sources = items(&volume["projected"]["sources"]).chain(
                volume
                    .get("configMap")
                    .or(volume.get("secret"))
                    .or(volume.get("downwardAPI"))
                    .map(|_| volume),
            );
            publish(
                self.volume(text(&volume["name"])),
                sources.flat_map(|source| self.files(source)),
            );
        }
    }

    fn files(&self, source: &Value) -> Vec<(String, String)> {
        let lab = self.lab;
        let file =
            |entry: &Value, contents: &str| vec![(text(&entry["path"]).into(), contents.into())];
        if let Some(token) = source.get("serviceAccountToken") {
            let anchor = json!({"apiVersion": "v1", "kind": "Secret", "name": self.token_anchor});
            let request = json!({"spec": {"expirationSeconds": token["expirationSeconds"], "boundObjectRef": anchor}});
            let path = self.path(&format!(
                "serviceaccounts/{}/token",
                text(&self.spec["serviceAccountName"])
            ));
            file(
                token,
                text(&lab.admin().post(&path, &request).ok()["status"]["token"]),
            )
        } else if let Some(downward) = source.get("downwardAPI") {
            let item = &downward["items"][0];
            match text(&item["fieldRef"]["fieldPath"])
                .split('\'')
                .collect::<Vec<_>>()[..]
            {
                ["metadata.namespace"] => file(item, &self.namespace),
                ["metadata.annotations[", key, "]"] => file(item, text(&self.annotations[key])),
                _ => panic!("the lab does not act out {item}"),
            }
        } else if let Some(secret) = source.get("secret") {
            let path = self.path(&format!("secrets/{}", text(&secret["secretName"])));
            let stored = lab.admin().get(&path).ok();
            let decode = |(name, data): (&String, &Value)| {
                let bytes = BASE64_STANDARD.decode(text(data)).expect("base64");
                (name.clone(), String::from_utf8(bytes).expect("text"))
            };
            stored["data"]
                .as_object()
                .into_iter()
                .flatten()
                .map(decode)
                .collect()
        } else if source["configMap"]["name"] == "kube-root-ca.crt" {
            // The lab does not run the controller that publishes it.
            file(&source["configMap"]["items"][0], &lab.endpoint().ca)
        } else {
            let mut config_map = lab
                .admin()
                .get(&self.path(&format!(
                    "configmaps/{}",
                    text(&source["configMap"]["name"])
                )))
                .ok();
            let data: BTreeMap<String, String> =
                serde_json::from_value(config_map["data"].take()).expect("text");
            data.into_iter().collect()
        }
    }

    fn hosts(&self) -> PathBuf {
        let mut lines = String::from("127.0.0.1 localhost\n");
        for alias in items(&self.spec["hostAliases"]) {
            lines.extend(
                items(&alias["hostnames"])
                    .map(|name| format!("{} {}\n", text(&alias["ip"]), text(name))),
            );
        }
        scratch_file("hosts", lines)
    }

    /// Waits for a killed sidecar to be gone, as the kubelet does before it starts another.
    pub fn await_free_ports(&self) {
        for address in listeners(&self.spec) {
            eventually("the sidecar to end", || TcpStream::connect(address).err());
        }
    }

    /// Starts a container whose image holds `program` as `/opt/NAME`, which is its entrypoint.
    pub fn start(&self, container: &Value, program: &Path) -> Process {
        let entrypoint = Path::new("/opt").join(program.file_name().expect("a file"));
        let mut bwrap = Command::new(tool(Tool::Bubblewrap));
        bwrap.args([
            "--unshare-user",
            "--unshare-pid",
            "--die-with-parent",
            "--clearenv",
            "--uid",
            USER,
            "--dev",
            "/dev",
            "--proc",
            "/proc",
        ]);
        for system in ["/usr", "/bin", "/lib", "/lib64"] {
            bwrap.args(["--ro-bind-try", system, system]);
        }
        bwrap.arg("--ro-bind").arg(program).arg(&entrypoint);
        bwrap.arg("--ro-bind").arg(self.hosts()).arg("/etc/hosts");
        for mount in items(&container["volumeMounts"]) {
            bwrap.arg(if mount["readOnly"] == true {
                "--ro-bind"
            } else {
                "--bind"
            });
            bwrap
                .arg(self.volume(text(&mount["name"])))
                .arg(text(&mount["mountPath"]));
        }
        if container["securityContext"]["readOnlyRootFilesystem"] == true {
            bwrap.args(["--remount-ro", "/"]);
        }
        let (host, port) = self
            .lab
            .endpoint()
            .address()
            .split_once(':')
            .expect("a port");
        let given = [
            ("PATH", "/opt:/usr/bin:/bin"),
            ("KUBERNETES_SERVICE_HOST", host),
            ("KUBERNETES_SERVICE_PORT", port),
        ];
        let own: Vec<_> = items(&container["env"]).map(variable).collect();
        for (name, value) in given.into_iter().chain(own.iter().copied()) {
            bwrap.args(["--setenv", name, value]);
        }
        if container["command"].is_null() {
            bwrap.arg(entrypoint);
        }
        let mut process = Process::spawn(
            bwrap.args(
                items(&container["command"])
                    .chain(items(&container["args"]))
                    .map(|word| expand(text(word), &own)),
            ),
        );
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"]
            .into_iter()
            .filter_map(|kind| container[kind].get("httpGet"))
        {
            let prober = Client::plain(&format!("127.0.0.1:{}", probe["port"]));
            process.until("its probe", |_| {
                (prober
                    .request("GET", text(&probe["path"]))
                    .try_send()
                    .ok()?
                    .status
                    == 200)
                    .then_some(())
            });
        }
        process
    }
}

fn variable(entry: &Value) -> (&str, &str) {
    let value = match entry["valueFrom"]["fieldRef"]["fieldPath"].as_str() {
        Some("status.podIP") => "127.0.0.1",
        _ => text(&entry["value"]),
    };
    (text(&entry["name"]), value)
}

/// `$(NAME)` becomes that variable's value, and `$$` becomes `$`.
fn expand(word: &str, variables: &[(&str, &str)]) -> String {
    let parts = word.split("$$").map(|part| {
        (variables.iter()).fold(part.to_owned(), |part, (name, value)| {
            part.replace(&format!("$({name})"), value)
        })
    });
    parts.collect::<Vec<_>>().join("$")
}

/// The addresses on which the sidecar listens, or else the first container.
fn listeners(spec: &Value) -> impl Iterator<Item = &str> {
    let first = spec["initContainers"]
        .get(0)
        .unwrap_or(&spec["containers"][0]);
    items(&first["args"]).filter_map(|argument| Some(text(argument).split_once("listen=")?.1))
}

fn on_free_ports(spec: &Value) -> Value {
    let ports = listeners(spec).filter_map(|address| address.rsplit(':').next());
    let swaps: BTreeMap<_, _> = ports
        .map(|port| (port.as_bytes(), free_port().to_string()))
        .collect();
    let json = spec.to_string().replace("0.0.0.0:", "127.0.0.1:");
    let runs = json
        .as_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let swapped: Vec<_> = runs
        .map(|run| swaps.get(run).map_or(run, String::as_bytes))
        .collect();
    serde_json::from_slice(&swapped.concat()).expect("the same spec")
}

/// Replaces a volume's files all at once, as the kubelet does: each is a link through `..data`.
fn publish(volume: &Path, files: impl Iterator<Item = (String, String)>) {
    let version = unique("..version");
    fs::create_dir(volume.join(&version)).expect("a folder");
    for (name, contents) in files {
        fs::write(volume.join(&version).join(&name), contents).expect("a file");
        if !volume.join(&name).is_symlink() {
            symlink(Path::new("..data").join(&name), volume.join(&name)).expect("a link");
        }
    }
    symlink(version, volume.join("..next")).expect("a link");
    fs::rename(volume.join("..next"), volume.join("..data")).expect("the swap");
}

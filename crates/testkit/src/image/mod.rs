//! OCI images of one layer, made with no container engine.
//!
//! An image holds programs and the shared libraries that they load, and runs without root. The same
//! files always give the same digest.

mod executable;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use self::executable::Executable;
use crate::archive::{Archive, gzip, sha256};

const MEDIA: &str = "application/vnd.oci.image";
/// A number, because the kubelet cannot check `runAsNonRoot` against a name.
const USER: &str = "65532:65532";

/// An image that is being put together.
pub struct Image {
    /// Its processor, as OCI spells it.
    pub architecture: &'static str,
    files: Archive,
    config: Value,
}

impl Image {
    /// An image whose entrypoint is `binary`, under its own name in `/usr/bin`.
    pub fn of(binary: &Path) -> Result<Self> {
        Self::with_entrypoint(binary, &Self::usual_path(binary))
    }

    /// Where `binary` goes unless another place is named.
    pub fn usual_path(binary: &Path) -> PathBuf {
        Path::new("/usr/bin").join(binary.file_name().unwrap_or_default())
    }

    /// An image whose entrypoint is `binary`, at `path`.
    pub fn with_entrypoint(binary: &Path, path: &Path) -> Result<Self> {
        let image = Self {
            architecture: "",
            files: Archive::default(),
            config: json!({"User": USER, "Entrypoint": [path], "Env": ["PATH=/usr/bin"]}),
        };
        image.with_program(binary, path)
    }

    /// Adds `binary` at `path`, with its libraries.
    pub fn with_program(mut self, binary: &Path, path: &Path) -> Result<Self> {
        let executable = Executable::inspect(binary)
            .with_context(|| format!("cannot pack {}", binary.display()))?;
        self.architecture = executable.architecture;
        self.files.program(path, &executable.path)?;
        for library in &executable.libraries {
            self.files.program(library, library)?;
        }
        Ok(self)
    }

    /// Adds the file or the whole folder `source` at `path`.
    pub fn with_data(mut self, source: &Path, path: &Path) -> Result<Self> {
        let copied = self.files.copy(path, source);
        copied.with_context(|| format!("cannot pack {}", source.display()))?;
        Ok(self)
    }

    /// Adds `busybox`, and a link for each of its commands.
    pub(crate) fn with_busybox(mut self, busybox: &Path) -> Result<Self> {
        let commands = Command::new(busybox).arg("--list").output()?.stdout;
        for command in String::from_utf8(commands)?.lines() {
            self.files.link(format!("/usr/bin/{command}"), "busybox");
        }
        self.with_program(busybox, Path::new("/usr/bin/busybox"))
    }

    /// Sets the arguments that the entrypoint gets when a container names none.
    pub(crate) fn arguments(mut self, arguments: &[&str]) -> Self {
        self.config["Cmd"] = json!(arguments);
        self
    }

    /// Adds a label.
    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.config["Labels"][key] = value.into();
        self
    }

    /// The files of an OCI layout that holds it as `tag`, and the size of its compressed layer.
    pub fn layout(&self, tag: &str) -> Result<(Archive, usize)> {
        let tar = self.files.tar()?;
        let layer = gzip(&tar)?;
        let name = json!({"org.opencontainers.image.ref.name": tag});
        let layout = self.describe(&tar, ("layer.v1.tar+gzip", &layer), name);
        Ok((layout, layer.len()))
    }

    /// What containerd imports as `reference`. Compressing it would only cost time.
    pub(crate) fn archive(&self, reference: &str) -> Result<Vec<u8>> {
        let tar = self.files.tar()?;
        let name = json!({"io.containerd.image.name": reference});
        Ok(self.describe(&tar, ("layer.v1.tar", &tar), name).tar()?)
    }

    /// A layout whose layer holds `tar`. `layer` is that layer's media type and its bytes.
    fn describe(&self, tar: &[u8], layer: (&str, &[u8]), annotations: Value) -> Archive {
        let mut layout = Archive::default();
        let mut blob = |kind: &str, bytes: &[u8]| {
            let hash = sha256(bytes);
            layout.file(format!("blobs/sha256/{hash}"), bytes);
            json!({"mediaType": format!("{MEDIA}.{kind}"), "digest": format!("sha256:{hash}"), "size": bytes.len()})
        };
        let config = json!({
            "architecture": self.architecture,
            "os": "linux",
            "config": self.config,
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", sha256(tar))]},
        });
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": format!("{MEDIA}.manifest.v1+json"),
            "config": blob("config.v1+json", config.to_string().as_bytes()),
            "layers": [blob(layer.0, layer.1)],
        });
        let mut entry = blob("manifest.v1+json", manifest.to_string().as_bytes());
        entry["annotations"] = annotations;
        let index = json!({"schemaVersion": 2, "manifests": [entry]});
        layout.file("index.json", index.to_string());
        let version = json!({"imageLayoutVersion": "1.0.0"});
        layout.file("oci-layout", version.to_string());
        layout
    }
}

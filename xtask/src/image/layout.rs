//! An OCI image layout of one layer. The index is written last, so it never names a missing blob.

use std::{fs, io, path::Path};

use serde_json::{Value, json};

use super::{ENTRYPOINT, Executable, TAG, USER};
use crate::archive::{Archive, gzip, sha256};

const MEDIA: &str = "application/vnd.oci.image";

/// Writes the image into `out`, and returns the size of its layer.
pub(super) fn write(out: &Path, executable: &Executable) -> io::Result<usize> {
    fs::create_dir_all(out.join("blobs/sha256"))?;
    let blob = |kind: &str, bytes: &[u8]| {
        let digest = digest(bytes);
        fs::write(out.join("blobs").join(digest.replace(':', "/")), bytes)?;
        io::Result::Ok(
            json!({"mediaType": format!("{MEDIA}.{kind}"), "digest": digest, "size": bytes.len()}),
        )
    };
    let tar = archive(executable)?;
    let layer = gzip(&tar)?;
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": format!("{MEDIA}.manifest.v1+json"),
        "config": blob("config.v1+json", config(executable, &tar).to_string().as_bytes())?,
        "layers": [blob("layer.v1.tar+gzip", &layer)?],
    });
    let mut entry = blob("manifest.v1+json", manifest.to_string().as_bytes())?;
    entry["annotations"] = json!({"org.opencontainers.image.ref.name": TAG});
    fs::write(
        out.join("oci-layout"),
        json!({"imageLayoutVersion": "1.0.0"}).to_string(),
    )?;
    fs::write(
        out.join("index.json"),
        json!({"schemaVersion": 2, "manifests": [entry]}).to_string(),
    )?;
    Ok(layer.len())
}

fn config(executable: &Executable, tar: &[u8]) -> Value {
    json!({
        "architecture": executable.architecture,
        "os": "linux",
        "config": {
            // A number, because the kubelet cannot check `runAsNonRoot` against a name.
            "User": format!("{USER}:{USER}"),
            "Entrypoint": [ENTRYPOINT],
            "Env": ["PATH=/usr/bin"],
            "Labels": {"org.opencontainers.image.title": "kube-corral", "org.opencontainers.image.version": TAG},
        },
        "rootfs": {"type": "layers", "diff_ids": [digest(tar)]},
    })
}

fn archive(executable: &Executable) -> io::Result<Vec<u8>> {
    let mut archive = Archive::default();
    archive.program(ENTRYPOINT, &executable.path)?;
    for library in &executable.libraries {
        archive.program(library, library)?;
    }
    archive.tar()
}

fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", sha256(bytes))
}

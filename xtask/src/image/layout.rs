//! An OCI image layout of one layer. The index is written last, so it never names a missing blob.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, Write};
use std::path::Path;

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};
use tar::{EntryType, Header};

use super::{ENTRYPOINT, Executable, TAG, USER};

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
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    gzip.write_all(&tar)?;
    let layer = gzip.finish()?;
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

/// Everything belongs to root and can be read by anyone, so any user id can run it.
fn archive(executable: &Executable) -> io::Result<Vec<u8>> {
    let libraries = executable
        .libraries
        .iter()
        .map(|path| (path.as_path(), path));
    let files: BTreeMap<_, _> = libraries
        .chain([(Path::new(ENTRYPOINT), &executable.path)])
        .collect();
    let folders: BTreeSet<_> = files
        .keys()
        .flat_map(|path| path.ancestors().skip(1))
        .filter(|path| path.parent().is_some())
        .collect();
    let mut tar = tar::Builder::new(Vec::new());
    let mut append = |path: &Path, kind, bytes: &[u8]| {
        let mut header = Header::new_ustar();
        header.set_entry_type(kind);
        header.set_mode(0o755);
        header.set_uid(0);
        header.set_gid(0);
        header.set_size(bytes.len() as u64);
        tar.append_data(&mut header, path.strip_prefix("/").unwrap_or(path), bytes)
    };
    for folder in folders {
        append(folder, EntryType::Directory, &[])?;
    }
    for (path, source) in &files {
        append(path, EntryType::Regular, &fs::read(source)?)?;
    }
    tar.into_inner()
}

fn digest(bytes: &[u8]) -> String {
    let hash = ring::digest::digest(&ring::digest::SHA256, bytes);
    let hex: String = hash
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    format!("sha256:{hex}")
}

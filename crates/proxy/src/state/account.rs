//! The service-account folder that a pod's other containers see. They may run as any user, so all
//! but a token is world-readable. The token is a link, and so rotates with the real one. The other
//! files are copies, which are kept current.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use super::{PUBLIC, StateDir, StateError, at, write};
use crate::AccountDirs;

const POLL: Duration = Duration::from_secs(2);
const USUAL_FILES: [&str; 3] = ["ca.crt", "namespace", "token"];

impl StateDir {
    /// Writes the folder, and keeps it current for as long as this lives.
    pub(crate) fn write_account(&mut self, dirs: &AccountDirs) -> Result<(), StateError> {
        let AccountDirs { out, source, .. } = dirs;
        let namespace = read(&source.join("namespace"))?;
        std::fs::create_dir_all(out).map_err(at("create", out))?;
        if out.canonicalize().ok() == source.canonicalize().ok() {
            return Err(StateError::SameAccountDir(out.clone()));
        }
        write(&out.join("namespace"), &namespace, PUBLIC)?;
        for name in &dirs.links {
            let own = out.join(&dirs.own);
            std::fs::create_dir_all(&own).map_err(at("create", &own))?;
            link(&dirs.own.join(name), out, name)?;
        }
        if !dirs.links.iter().any(|name| name == "token") {
            let token = std::path::absolute(source.join("token")).map_err(at("read", source))?;
            link(&token, out, "token")?;
        }
        let ours = self.saved.authority.certificate.clone();
        copy(dirs, &ours)?;
        let following = tokio::spawn(follow(dirs.clone(), ours));
        self.follower = Some(AbortOnDropHandle::new(following));
        Ok(())
    }
}

/// Brings the copies up to date. `ours` is the sidecar's CA.
fn copy(dirs: &AccountDirs, ours: &str) -> Result<(), StateError> {
    let AccountDirs { out, source, .. } = dirs;
    let (theirs, authorities) = (read(&source.join("ca.crt"))?, out.join("ca.crt"));
    if !theirs.is_empty() || !authorities.exists() {
        write(&authorities, &[ours.as_bytes(), &theirs].concat(), PUBLIC)?;
    }
    // A container that another injector adds may mount this folder and nothing over its subfolder.
    for name in dirs.links.iter().filter(|name| source.join(name).is_file()) {
        let file = source.join(name);
        let mode = file
            .metadata()
            .map_err(at("read", &file))?
            .permissions()
            .mode();
        write(&out.join(&dirs.own).join(name), &read(&file)?, mode & 0o777)?;
    }
    for entry in dirs.automounted.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if !USUAL_FILES.contains(&&*name) && !dirs.links.contains(&name) && entry.path().is_file() {
            write(&out.join(name), &read(&entry.path())?, PUBLIC)?;
        }
    }
    Ok(())
}

async fn follow(dirs: AccountDirs, ours: String) {
    let mut was_failing = false;
    loop {
        tokio::time::sleep(POLL).await;
        let outcome = copy(&dirs, &ours);
        if let (Err(error), false) = (&outcome, was_failing) {
            tracing::warn!("{error}; the other containers keep the old file");
        }
        was_failing = outcome.is_err();
    }
}

fn read(path: &Path) -> Result<Vec<u8>, StateError> {
    std::fs::read(path).map_err(at("read", path))
}

fn link(target: &Path, dir: &Path, name: &str) -> Result<(), StateError> {
    let path = dir.join(name);
    if path.read_link().is_ok_and(|old| old == target) {
        return Ok(());
    }
    let link = tempfile::Builder::new().make_in(dir, |new| std::os::unix::fs::symlink(target, new));
    link.and_then(|link| Ok(link.persist(&path)?))
        .map_err(at("write", &path))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[tokio::test]
    async fn a_bare_mount_has_a_private_token_and_the_clusters_other_files() {
        let root = tempfile::tempdir().unwrap();
        let [out, source, automounted] = ["out", "source", "auto"].map(|one| root.path().join(one));
        for (dir, extra) in [(&source, "ca.crt"), (&automounted, "service-ca.crt")] {
            fs::create_dir(dir).unwrap();
            for name in USUAL_FILES.iter().chain([&extra]) {
                write(&dir.join(name), dir.as_os_str().as_encoded_bytes(), 0o600).unwrap();
            }
        }
        let dirs = AccountDirs {
            out: out.clone(),
            source: source.clone(),
            automounted: automounted.clone(),
            own: ".own".into(),
            links: vec!["token".into()],
        };
        let mut state = StateDir::open(&root.path().join("state")).unwrap();
        state.write_account(&dirs).unwrap();
        let text = |name| fs::read_to_string(out.join(name)).unwrap();
        assert_eq!(text("token"), source.to_str().unwrap());
        assert_eq!(text("service-ca.crt"), automounted.to_str().unwrap());
        let token = out.join("token");
        assert_eq!(token.read_link().unwrap(), Path::new(".own/token"));
        assert_eq!(
            token.metadata().unwrap().permissions().mode() & 0o777,
            0o600
        );
    }
}

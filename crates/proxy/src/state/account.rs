//! The service-account folder that a pod's other containers see. They may run as any user, so all
//! of it is world-readable. The token is a link, and so rotates with the real one. The cluster's CA
//! is a copy, which is kept current.

use std::path::Path;
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use super::{PUBLIC, StateDir, StateError, at, write};
use crate::AccountDirs;

const POLL: Duration = Duration::from_secs(2);

impl StateDir {
    /// Writes the folder, and keeps it current for as long as this lives.
    pub(crate) fn write_account(&mut self, dirs: &AccountDirs) -> Result<(), StateError> {
        let AccountDirs { out, source } = dirs;
        let read = |name| std::fs::read(source.join(name)).map_err(at("read", &source.join(name)));
        let (authorities, namespace) = (read("ca.crt")?, read("namespace")?);
        std::fs::create_dir_all(out).map_err(at("create", out))?;
        if out.canonicalize().ok() == source.canonicalize().ok() {
            return Err(StateError::SameAccountDir(out.clone()));
        }
        let ours = self.saved.authority.certificate.clone();
        write_authorities(out, &ours, &authorities)?;
        write(&out.join("namespace"), &namespace, PUBLIC)?;
        link(&source.join("token"), out).map_err(at("write", &out.join("token")))?;
        let following = tokio::spawn(follow(dirs.clone(), ours));
        self.follower = Some(AbortOnDropHandle::new(following));
        Ok(())
    }
}

fn write_authorities(out: &Path, ours: &str, theirs: &[u8]) -> Result<(), StateError> {
    write(
        &out.join("ca.crt"),
        &[ours.as_bytes(), theirs].concat(),
        PUBLIC,
    )
}

async fn follow(AccountDirs { out, source }: AccountDirs, ours: String) {
    let mut was_failing = false;
    loop {
        tokio::time::sleep(POLL).await;
        let theirs = std::fs::read(source.join("ca.crt")).unwrap_or_default();
        if theirs.is_empty() {
            continue;
        }
        let outcome = write_authorities(&out, &ours, &theirs);
        if let (Err(error), false) = (&outcome, was_failing) {
            tracing::warn!("{error}; it keeps the cluster's old CA");
        }
        was_failing = outcome.is_err();
    }
}

fn link(target: &Path, dir: &Path) -> std::io::Result<()> {
    let target = std::path::absolute(target)?;
    if dir.join("token").read_link().is_ok_and(|old| old == target) {
        return Ok(());
    }
    let link =
        tempfile::Builder::new().make_in(dir, |path| std::os::unix::fs::symlink(&target, path))?;
    Ok(link.persist(dir.join("token"))?)
}

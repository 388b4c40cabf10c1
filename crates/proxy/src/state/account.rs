//! The service-account folder that a pod's other containers see. They may run as any user, so all
//! of it is world-readable. The token is a link, and so rotates with the real one.

use std::path::Path;

use super::{PUBLIC, StateDir, StateError, at, write};
use crate::AccountDirs;

impl StateDir {
    pub(crate) fn write_account(
        &self,
        AccountDirs { out, source }: &AccountDirs,
    ) -> Result<(), StateError> {
        let read = |name| std::fs::read(source.join(name)).map_err(at("read", &source.join(name)));
        let (authorities, namespace) = (read("ca.crt")?, read("namespace")?);
        std::fs::create_dir_all(out).map_err(at("create", out))?;
        if out.canonicalize().ok() == source.canonicalize().ok() {
            return Err(StateError::SameAccountDir(out.clone()));
        }
        let ours = self.saved.authority.certificate.as_bytes();
        write(&out.join("ca.crt"), &[ours, &authorities].concat(), PUBLIC)?;
        write(&out.join("namespace"), &namespace, PUBLIC)?;
        link(&source.join("token"), out).map_err(at("write", &out.join("token")))
    }
}

fn link(target: &Path, dir: &Path) -> std::io::Result<()> {
    let target = std::path::absolute(target)?;
    let link =
        tempfile::Builder::new().make_in(dir, |path| std::os::unix::fs::symlink(&target, path))?;
    Ok(link.persist(dir.join("token"))?)
}

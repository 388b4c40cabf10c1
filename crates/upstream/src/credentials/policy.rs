//! Which program an exec plugin's command means, and whether it may run, by client-go's rules.
//!
//! The file that is checked is the file that is run. It is looked up on our own `PATH`, never on
//! one that the kubeconfig sets for the plugin, and paths are compared without following links.

use std::path::{Component, Path, PathBuf};

use rustix::fs::{Access, access};

/// The user's credential plugin policy.
pub(crate) struct Policy {
    pub(crate) rule: Rule,
    /// The folders on our `PATH`.
    pub(crate) search_path: Vec<PathBuf>,
}

/// Which plugins may run. Each `refusal` names the file that says so, and the next step.
pub(crate) enum Rule {
    All,
    Only {
        commands: Vec<PathBuf>,
        refusal: String,
    },
}

impl Policy {
    /// The file to run for `command`, or `None` if there is none. An error is a refusal.
    pub(super) fn admit(&self, command: &Path) -> Result<Option<PathBuf>, String> {
        let program = self.find(command);
        if let Rule::Only { commands, refusal } = &self.rule {
            let matches = |entry: &PathBuf| {
                entry == command || program.is_some() && self.find(entry) == program
            };
            if !commands.iter().any(matches) {
                return Err(refusal.clone());
            }
        }
        match program {
            Some(found) if found.is_relative() => Err(format!(
                "it was found as {} by a relative entry of PATH, which kubectl refuses too; give its full path",
                found.display()
            )),
            program => Ok(program),
        }
    }

    fn find(&self, command: &Path) -> Option<PathBuf> {
        if command.components().count() > 1 {
            return command.exists().then(|| command.into());
        }
        let mut candidates = (self.search_path.iter()).map(|folder| clean(&folder.join(command)));
        candidates.find(|file| file.is_file() && access(file, Access::EXEC_OK).is_ok())
    }
}

/// `path` with no `.` and with each `..` applied to its text, as Go's `filepath.Clean` leaves it.
pub(crate) fn clean(path: &Path) -> PathBuf {
    let mut parts = Vec::new();
    for part in path.components() {
        match (part, parts.last()) {
            (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    parts.into_iter().collect()
}

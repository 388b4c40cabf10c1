//! The kinds of finding: every risk that a right can run, and those that concern a whole install.

use corral_rbac::risk::{self, Risk};

/// One kind of finding.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Family {
    /// A stable name, which is also that of its page in the manual.
    pub id: &'static str,
    /// What the holder can do, as a verb phrase.
    pub title: &'static str,
    /// Why that matters.
    pub why: &'static str,
    /// What to do about it.
    pub fix: &'static str,
}

pub(crate) const PATHS: Family = Family {
    id: "paths",
    title: "gain another account's rights",
    why: "Whoever can get an account's token has all of that account's rights, however small its \
          own roles look.",
    fix: "Run the stronger account in a namespace of its own, or drop the right that leads to it.",
};

pub(crate) const EVERYONE: Family = Family {
    id: "everyone",
    title: "use a role that is bound to everyone",
    why: "The binding reaches every pod or every caller of the cluster, not only this install.",
    fix: "Bind the role to the accounts that need it.",
};

pub(crate) const UNREAD_ROLES: Family = Family {
    id: "unread-roles",
    title: "use a role that could not be read",
    why: "The role is neither in the input nor built in, so the binding grants whatever a role of \
          that name holds, now or later.",
    fix: "Audit the role along with the install, or delete the binding.",
};

pub(crate) const AMBIGUOUS_YAML: Family = Family {
    id: "ambiguous-yaml",
    title: "YAML that tools read differently",
    why: "This audit reads it as kubectl does. Another tool, or a reviewer, may see other rights.",
    fix: "Write each key once, quote yes, no, on and off, and give each object a document of its own.",
};

impl Family {
    /// Every family.
    pub fn all() -> impl Iterator<Item = Self> {
        let risks = risk::ALL.into_iter().map(Self::of);
        risks.chain([PATHS, EVERYONE, UNREAD_ROLES, AMBIGUOUS_YAML])
    }

    pub(crate) fn of(risk: &Risk) -> Self {
        Self {
            id: risk.id,
            title: risk.title,
            why: risk.why,
            fix: risk.fix,
        }
    }

    /// Its place in [`Self::all`], where graver risks come first.
    pub(crate) fn rank(self) -> usize {
        Self::all().take_while(|other| other.id != self.id).count()
    }

    /// Whether it only says that a right reaches far, which a role alone does not decide.
    pub(crate) fn is_about_reach(self) -> bool {
        matches!(
            self.id,
            "cluster-writes" | "outside-writes" | "outside-reads"
        )
    }
}

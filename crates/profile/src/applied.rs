//! What applying a profile did, as data for a report. Every text in it is safe for a terminal.

use std::{collections::BTreeSet, fmt};

use corral_manifest::{Object, Subject, text::printable};
use serde::Serialize;

use crate::{Sentence, Version, Versions};

/// An input after a profile, with the profile's patterns resolved against it.
#[derive(Clone, Debug, Default)]
pub struct Applied {
    /// The objects that stay, in their order. Those that were not edited keep their text.
    pub objects: Vec<Object>,
    /// The accounts of the operator, and of the pods that it makes from the input. Optional rights,
    /// kept rights and cluster reads hold for these, and not for another operator in the input.
    pub accounts: BTreeSet<Subject>,
    /// The edits that changed something.
    pub changes: Vec<Change>,
    /// The objects that were left out.
    pub omissions: Vec<Omission>,
    /// Where the profile does not fit the input.
    pub misfits: Vec<Misfit>,
    /// The input's ClusterRoles that the operator binds as it runs.
    pub bound_roles: BTreeSet<String>,
    /// The workloads that need the sidecar whatever their rights are, as `KIND/NAME`.
    pub sidecar_for: BTreeSet<String>,
}

/// One edit that changed an object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    /// Such as `Deployment ops/widgets`.
    pub object: String,
    /// Such as `set WATCH to "*"`.
    pub edit: String,
    /// The profile's reason.
    pub why: Sentence,
}

/// One object that was left out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Omission {
    /// Such as `Job ops/widgets-crds`.
    pub object: String,
    /// The profile's reason.
    pub why: Sentence,
}

impl Omission {
    pub(crate) fn new(object: &Object, why: &Sentence) -> Self {
        Self {
            object: printable(&object.to_string()),
            why: why.clone(),
        }
    }
}

/// A way in which a profile does not fit an input.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(
    tag = "misfit",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub enum Misfit {
    /// The input does not hold the operator, so nothing was done.
    NotRecognized,
    /// The operator is of another release. The profile was applied all the same.
    OtherVersion {
        /// The release in the image's tag.
        found: Version,
        /// The profile's range.
        written_for: Versions,
    },
    /// No edit of a setting found anything that it could edit.
    NothingToEdit {
        /// What each edit looked for.
        targets: Vec<String>,
        /// The setting's reason.
        why: Sentence,
    },
    /// A setting needs a list of the scope, which a glob or a selector does not give. It was not made.
    NeedsNamedScope {
        /// The setting's reason.
        why: Sentence,
    },
    /// The operator lacks its roles in the rest of the scope, and so does not act there.
    OwnNamespaceOnly {
        /// How to make the chart bind them everywhere.
        advice: Sentence,
    },
}

impl Misfit {
    /// The same words as `Display` gives, with the profile's text escaped for Markdown.
    pub fn markdown(&self) -> String {
        self.words(Sentence::markdown, |targets| {
            corral_manifest::text::code(targets)
        })
    }

    fn words(&self, prose: fn(&Sentence) -> String, list: fn(&[String]) -> String) -> String {
        match self {
            Self::NotRecognized => {
                "The input does not hold the profile's operator, so the profile was not applied."
                    .into()
            }
            Self::OtherVersion { found, written_for } => format!(
                "The profile was written for {written_for}, and the operator is {found}. Check that it still works."
            ),
            Self::NothingToEdit { targets, why } => format!(
                "The profile found nothing to edit, so make this change yourself: {}. {}",
                list(targets),
                prose(why)
            ),
            Self::NeedsNamedScope { why } => format!(
                "A setting was not made, because it needs a scope of names, with no glob or selector. {}",
                prose(why)
            ),
            Self::OwnNamespaceOnly { advice } => format!(
                "The chart gives the operator rights only in its own namespace, so it ignores the rest of the scope. {}",
                prose(advice)
            ),
        }
    }
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words(Sentence::to_string, |targets| targets.join(", ")))
    }
}

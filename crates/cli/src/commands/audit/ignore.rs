//! The ignore file. No finding is accepted without a reason, a misspelling is an error, and an
//! entry that accepts nothing is reported.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use corral_api::did_you_mean;
use corral_audit::{Audit, Family, Finding};
use corral_manifest::text::printable;
use serde::{Deserialize, de::DeserializeOwned};
use serde_saphyr::Spanned;

const VERSION: u32 = 1;
const MAX_BYTES: usize = 1 << 20;

/// A later version may have keys that we don't know, so this is read first.
#[derive(Deserialize)]
struct Versioned {
    version: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Contents {
    #[serde(rename = "version")]
    _version: u32,
    ignore: Option<Vec<Entry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    id: Spanned<String>,
    subject: Option<String>,
    namespaces: Option<Vec<String>>,
    reason: Option<String>,
}

pub(super) struct Ignores {
    path: PathBuf,
    entries: Vec<Entry>,
}

impl Ignores {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let name = path.display();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .with_context(|| format!("cannot read the ignore file {name}"))?;
        ensure!(bytes.len() <= MAX_BYTES, "{name} is larger than 1 MiB");
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        let versioned: Option<Versioned> = parse(path, &text)?;
        let version = versioned.and_then(|found| found.version);
        let version =
            version.with_context(|| format!("{name}: start it with `version: {VERSION}`"))?;
        ensure!(
            version == VERSION,
            "{name}: this kube-corral reads version {VERSION}, not {version}"
        );
        let entries = parse::<Contents>(path, &text)?.ignore.unwrap_or_default();
        for entry in &entries {
            entry
                .check()
                .with_context(|| format!("{name}:{}", entry.id.referenced.line()))?;
        }
        Ok(Self {
            path: path.into(),
            entries,
        })
    }

    /// Marks the findings that an entry accepts.
    pub(super) fn apply(&self, audit: &mut Audit) {
        for entry in &self.entries {
            let mut used = false;
            for found in audit
                .findings
                .iter_mut()
                .filter(|found| entry.accepts(found))
            {
                found.ignored = found.ignored.take().or_else(|| entry.reason.clone());
                used = true;
            }
            if !used {
                let (name, line) = (
                    printable(&self.path.display().to_string()),
                    entry.id.referenced.line(),
                );
                tracing::warn!(
                    "{name}:{line}: this entry matches no finding; correct or delete it"
                );
            }
        }
    }
}

fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T> {
    serde_saphyr::from_str(text).map_err(|error| {
        let cause = error
            .without_snippet()
            .render_with_formatter(&serde_saphyr::UserMessageFormatter);
        anyhow!("{}: {cause}", path.display())
    })
}

impl Entry {
    fn check(&self) -> Result<()> {
        let (id, ids) = (&self.id.value, || Family::all().map(|family| family.id));
        ensure!(
            ids().any(|known| known == id),
            "no finding is called {id:?}{}",
            did_you_mean(id, ids())
        );
        ensure!(
            self.reason
                .as_ref()
                .is_some_and(|text| !text.trim().is_empty()),
            "give the reason for which {id} is accepted"
        );
        Ok(())
    }

    /// An entry that names namespaces does not accept the same right once it is cluster-wide.
    fn accepts(&self, found: &Finding) -> bool {
        let holder = found.holder.as_ref().map(ToString::to_string);
        let held_in = found
            .place
            .as_ref()
            .map_or(&[][..], |place| &place.namespaces);
        found.answers_to(&self.id.value)
            && (self.subject.is_none() || self.subject == holder)
            && self.namespaces.as_ref().is_none_or(|accepted| {
                !held_in.is_empty() && held_in.iter().all(|name| accepted.contains(name))
            })
    }
}

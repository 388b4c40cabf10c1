//! The few lines for the terminal: rights before and after, what is asked, and the verdict.

use std::collections::BTreeSet;

use corral_rbac::{Right, Rights};

use super::{
    Report, Verdict, printable, reads_secrets,
    text::{self, plural},
};

/// The most names that one line lists.
const MAX_NAMES: usize = 3;

/// How a line should stand out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Tone {
    Plain,
    Heading,
    Good,
    Warning,
    Bad,
}

/// One line of the summary, safe to print.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Line {
    /// How it should stand out.
    pub tone: Tone,
    /// Its text.
    pub text: String,
}

impl Report {
    /// A short account of the run.
    pub fn summary(&self) -> Vec<Line> {
        let mut lines = vec![(Tone::Heading, format!("Scope: {}", self.reach().join(", ")))];
        if self.assumed {
            lines.push((
                Tone::Plain,
                "  No cluster was asked: assuming that you hold the built-in admin role there."
                    .into(),
            ));
        }
        lines.extend(self.before_and_after());
        lines.push((
            Tone::Heading,
            format!(
                "{} {}; the sidecar goes into {}",
                if self.is_bundle {
                    "The bundle holds"
                } else {
                    "You apply"
                },
                plural(self.tenant_objects, "object"),
                plural(self.sidecars.len(), "workload")
            ),
        ));
        lines.extend(self.requests());
        for (caution, about) in &self.cautions {
            lines.push((Tone::Warning, format!("Note: {}:", caution.text())));
            lines.push((Tone::Plain, format!("  {}", first_few(about))));
        }
        let tone = match self.verdict() {
            Verdict::CanEscape => Tone::Bad,
            Verdict::ClusterWide => Tone::Warning,
            _ => Tone::Good,
        };
        lines.push((tone, format!("Verdict: {}", self.verdict())));
        lines.extend(
            self.escapes
                .iter()
                .map(|escape| (Tone::Plain, format!("  it can {}", escape.title))),
        );
        lines
            .into_iter()
            .map(|(tone, text)| Line {
                tone,
                text: printable(&text),
            })
            .collect()
    }

    fn before_and_after(&self) -> Vec<(Tone, String)> {
        let changed = self
            .holders
            .iter()
            .filter(|(_, holder)| !holder.before.is_empty());
        let described = changed.map(|(subject, holder)| {
            let in_scope = holder.hers.union(&holder.scoped);
            let mut after = format!("{} cluster-wide", self.extent(&holder.cluster));
            if !self.options.cluster_wide {
                after = format!("{} in the scope; {after}", self.extent(&in_scope));
            }
            (subject, (self.extent(&holder.before), after))
        });
        let mut lines = Vec::new();
        for (who, (before, after)) in self.alike(described) {
            lines.extend(
                [
                    format!("  {who}"),
                    format!("    before: {before} cluster-wide"),
                    format!("    after:  {after}"),
                ]
                .map(|line| (Tone::Plain, line)),
            );
        }
        for (why, rights) in &self.dropped {
            let all = rights.values().flatten().cloned().collect();
            lines.push((
                Tone::Plain,
                format!("  Dropped on {}: {}", self.extent(&all), why.text()),
            ));
        }
        if !lines.is_empty() {
            lines.insert(0, (Tone::Heading, "Rights".into()));
        }
        lines
    }

    fn requests(&self) -> Vec<(Tone, String)> {
        let heading = match (self.asked(), &self.options.cluster_role) {
            (0, None) => (Tone::Good, "The admin is asked for nothing".into()),
            (count, None) => (
                Tone::Heading,
                format!("The admin is asked for {}", plural(count, "object")),
            ),
            (count, Some(role)) => (
                Tone::Heading,
                format!(
                    "The admin is asked for {}, and to check the role {role}",
                    plural(count, "object")
                ),
            ),
        };
        let each = self.asks.iter().map(|(reason, items)| {
            (
                Tone::Plain,
                format!("  {:>3}  {}", text::count(items), reason.text()),
            )
        });
        [heading].into_iter().chain(each).collect()
    }

    /// How much `rights` touch, in a few words.
    fn extent(&self, rights: &Rights) -> String {
        let expanded = self.catalog.expand(rights);
        let resources: BTreeSet<_> = expanded
            .iter()
            .filter_map(|right| right.group().zip(right.base_resource()))
            .collect();
        let secrets = reads_secrets(rights);
        match resources.len() {
            _ if rights.covers(&Right::new("*", "*", "*")) => "everything".into(),
            0 if rights.is_empty() => "nothing".into(),
            0 if rights.iter().all(|right| right.group().is_none()) => "URLs".into(),
            count => plural(count.max(1), "resource") + if secrets { " (Secrets too)" } else { "" },
        }
    }
}

fn first_few(names: &BTreeSet<String>) -> String {
    let shown = text::join(names.iter().take(MAX_NAMES));
    match names.len().saturating_sub(MAX_NAMES) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

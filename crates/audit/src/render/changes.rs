//! A comparison for a terminal, and for a pull request.

use anstyle::AnsiColor;
use corral_manifest::text::{block, code};

use super::text::{BOLD, FAINT, Lines, colour};
use crate::{
    Diff, Family, Holder,
    diff::Change,
    guards::{Rated, limited_by},
};

fn verdict(diff: &Diff) -> &'static str {
    let gains = diff
        .changes
        .iter()
        .any(|change| !change.gained.lines().is_empty());
    match (diff.grows(), gains, diff.changes.is_empty()) {
        (true, ..) => "Rights grow",
        (false, true, _) => "Rights do not grow: nothing binds the new roles",
        (false, false, false) => "Rights shrink",
        (false, false, true) => "Rights are unchanged",
    }
}

fn heading(change: &Change) -> String {
    let Change { holder, place, .. } = change;
    match (&change.workload, holder) {
        (Some(workload), _) => format!("{workload}, now run as {holder}, {place}"),
        (None, Holder::Subject(_)) => format!("{holder}, {place}"),
        (None, _) => holder.phrase(),
    }
}

fn risks(change: &Change) -> impl Iterator<Item = &Rated> {
    let is_news = |risk| change.holder.subject().is_some() || !Family::of(risk).is_about_reach();
    change
        .risks
        .iter()
        .filter(move |one| change.grows && is_news(one.found.risk))
}

/// The comparison with ANSI colours, for the caller to strip where they are not wanted.
pub fn diff_text(diff: &Diff) -> String {
    let mut out = Lines::default();
    for change in &diff.changes {
        out.add(0, BOLD, heading(change));
        for (sign, side, hue) in [
            ('+', &change.gained, AnsiColor::Red),
            ('-', &change.lost, AnsiColor::Green),
        ] {
            for line in side.lines() {
                out.add(2, hue.on_default(), format!("{sign} {line}"));
            }
        }
        for Rated {
            found,
            guards,
            doubts,
        } in risks(change)
        {
            let line = format!(
                "{} [{}] the gain lets it {}{}",
                found.severity,
                found.risk.id,
                found.risk.title,
                limited_by(guards)
            );
            out.add(2, colour(found.severity), line);
            doubts.iter().for_each(|doubt| out.plain(4, doubt));
        }
        for source in &change.sources {
            out.add(2, FAINT, format!("at {source}"));
        }
        out.plain(0, "");
    }
    out.add(0, BOLD, format!("{}.", verdict(diff)));
    out.0
}

/// The comparison as Markdown. The input's names appear only inside code.
pub fn diff_markdown(diff: &Diff) -> String {
    let mut parts = vec![format!("## {}", verdict(diff))];
    for change in &diff.changes {
        parts.push(format!("### {}", code([heading(change)])));
        let gained = change
            .gained
            .lines()
            .into_iter()
            .map(|line| format!("+ {line}"));
        let lost = change
            .lost
            .lines()
            .into_iter()
            .map(|line| format!("- {line}"));
        parts.push(block("diff", gained.chain(lost)));
        let row = |Rated { found, .. }: &Rated| {
            format!(
                "\n| {} | `{}` | {} |",
                found.severity, found.risk.id, found.risk.title
            )
        };
        let rows: String = risks(change).map(row).collect();
        if !rows.is_empty() {
            parts.push(format!(
                "| Severity | Finding | The gain lets it |\n|---|---|---|{rows}"
            ));
        }
        for Rated {
            found,
            guards,
            doubts,
        } in risks(change)
        {
            if !guards.is_empty() {
                parts.push(format!(
                    "`{}` is limited by {}.",
                    found.risk.id,
                    code(guards)
                ));
            }
            parts.extend(doubts.iter().map(|doubt| code([doubt])));
        }
        if !change.sources.is_empty() {
            let sources = change.sources.iter().map(ToString::to_string);
            parts.push(format!("Granted at {}.", code(sources)));
        }
    }
    parts.join("\n\n") + "\n"
}

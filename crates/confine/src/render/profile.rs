//! What the request and the summary say of profiles, and of an operator that may stay idle.

use super::text::{code, first_few};
use crate::group::group;
use crate::report::{Finding, ProfileFact, Prose, Report, select};

/// Each profile's name with how it was checked, such as `flux (run)`.
pub(super) fn used(report: &Report) -> Vec<String> {
    let used = select!(report.findings, Finding::Profile(name, ProfileFact::Used(how)) => format!("{name} ({how})"));
    used.collect()
}

/// A line for each thing that the profiles changed or say. `prose` and `names` make text safe.
pub(super) fn lines(
    report: &Report,
    prose: fn(&Prose) -> &String,
    names: fn(&[String]) -> String,
) -> Vec<String> {
    let changes =
        select!(report.findings, Finding::Profile(_, fact) => fact).filter_map(|fact| match fact {
            ProfileFact::Edited(why, what) => Some((("Edited", why), [what.clone()])),
            ProfileFact::Omitted(why, what) => Some((("Left out", why), [what.clone()])),
            _ => None,
        });
    let changes = group::<_, _, Vec<_>>(changes).into_iter();
    let changes =
        changes.map(|((verb, why), what)| format!("{verb} {}. {}", names(&what), prose(why)));
    let losses = select!(report.findings, Finding::WorksWithout(stops) =>
        format!("Dropped an optional right. {}", prose(stops)));
    let notes = select!(report.findings, Finding::Profile(_, ProfileFact::Note(note)) => prose(note).clone());
    changes.chain(losses).chain(notes).collect()
}

/// The lines of [`lines`] for a terminal.
pub(super) fn brief(report: &Report) -> Vec<String> {
    lines(report, |prose| &prose.plain, first_few)
}

pub(super) fn section(report: &Report) -> Vec<String> {
    let used = used(report);
    if used.is_empty() {
        return Vec::new();
    }
    let lines = lines(report, |prose| &prose.markdown, |names| code(names));
    let lines = String::from_iter(lines.iter().map(|line| format!("\n- {line}")));
    let about = "A profile that was `run` has been seen to work, and one that was `read` was written from the operator's source.";
    vec![
        format!("Applied: {}. {about}\n{lines}", code(used))
            .trim_end()
            .into(),
    ]
}

pub(super) fn may_not_work(report: &Report) -> Vec<String> {
    let lines = select!(report.findings, Finding::MayNotWork(why) => format!("- {}", why.markdown));
    let lines = Vec::from_iter(lines);
    Vec::from_iter((!lines.is_empty()).then(|| lines.join("\n")))
}

//! An audit as one HTML page that loads nothing and runs no script.

use corral_manifest::{Held, text::printable};
use corral_rbac::risk::Where;

use super::{picture::picture, tally};
use crate::{Audit, Finding, Holder, Place, holder::places};

/// What confining would make of the install.
#[derive(Debug)]
pub struct Confinement {
    /// The namespaces that it would be confined to.
    pub scope: Vec<String>,
    /// The audit of the result, or why there is none.
    pub outcome: Result<Audit, String>,
}

/// Text as the content of an element or of a quoted attribute.
pub(super) fn escape(text: &str) -> String {
    let text = printable(text).replace('&', "&amp;");
    let text = text.replace('<', "&lt;").replace('>', "&gt;");
    text.replace('"', "&quot;").replace('\'', "&#39;")
}

/// The page. `title` names what was audited.
pub fn html(title: &str, audit: &Audit, confined: Option<&Confinement>) -> String {
    let title = escape(title);
    let mut pictures = panel("As it is", audit);
    if let Some(Confinement { scope, outcome }) = confined {
        let heading = escape(&format!("Confined to {}", scope.join(", ")));
        pictures += &match outcome {
            Ok(after) => panel(&heading, after),
            Err(cause) => format!(
                "<figure><h3>{heading}</h3><p>It cannot be confined: {}</p></figure>",
                escape(cause)
            ),
        };
    }
    let mut ranked: Vec<_> = audit.findings.iter().collect();
    ranked.sort_by_key(|found| (found.ignored.is_some(), std::cmp::Reverse(found.severity)));
    let findings: String = ranked.into_iter().map(finding).collect();
    let remaining = match confined.map(|confined| &confined.outcome) {
        Some(Ok(after)) => format!(
            "<h2>Findings left after confining</h2>\n<p>{}.</p>\n{}",
            tally(after),
            after.open().map(finding).collect::<String>()
        ),
        _ => String::new(),
    };
    let rights: String = audit.holders.iter().map(rights).collect();
    let (style, tally) = (include_str!("page.css"), tally(audit));
    format!(
        r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>RBAC audit: {title}</title>
<style>
{style}</style>
</head>
<body>
<h1>RBAC audit</h1>
<p class="lead"><code>{title}</code></p>
<h2>Accounts, rights and reach</h2>
<p>Each line runs from an account through a dangerous right to where it applies, in the colour of its severity:
<span class="badge critical">critical</span> <span class="badge high">high</span>
<span class="badge medium">medium</span> <span class="badge low">low</span>.
A dashed arrow leads to an account that can be taken over.</p>
<div class="pictures">{pictures}</div>
<h2>Findings</h2>
<p>{tally}.</p>
{findings}{remaining}<h2>Effective rights</h2>
{rights}</body>
</html>
"#
    )
}

fn panel(heading: &str, audit: &Audit) -> String {
    format!(
        "<figure><h3>{heading}</h3><p>{}.</p>\n{}</figure>\n",
        tally(audit),
        picture(audit)
    )
}

fn list(lines: impl IntoIterator<Item = String>) -> String {
    let item = |line: String| format!("<li><code>{}</code></li>", escape(&line));
    format!(
        "<ul>{}</ul>",
        lines.into_iter().map(item).collect::<String>()
    )
}

fn finding(found: &Finding) -> String {
    let row = |term: &str, body: String| format!("<dt>{term}</dt><dd>{body}</dd>");
    let mut rows = row("Evidence", list(found.evidence()));
    rows += &row(
        "Source",
        list(found.sources.iter().map(ToString::to_string)),
    );
    rows += &row("Why", prose(found.family.why));
    rows += &row("Fix", prose(found.family.fix));
    let mut badge = found.severity.to_string();
    if let Some(reason) = &found.ignored {
        rows += &row("Ignored", escape(reason));
        badge = "ignored".into();
    }
    format!(
        "<details><summary><span class=\"badge {badge}\">{badge}</span> {} <small>{}</small></summary><dl>{rows}</dl></details>\n",
        escape(&found.message()),
        found.family.id,
    )
}

/// One of our own sentences, with its backticks as code.
fn prose(text: &str) -> String {
    let piece = |(index, piece): (usize, &str)| match index % 2 {
        0 => escape(piece),
        _ => format!("<code>{}</code>", escape(piece)),
    };
    text.split('`').enumerate().map(piece).collect()
}

fn rights((holder, held): (&Holder, &Held)) -> String {
    let row = |(namespace, rights): (_, corral_rbac::Rights)| {
        let place = match holder {
            Holder::Subject(_) => Place::new(Where::Cluster, namespace).to_string(),
            _ => "where bound".into(),
        };
        format!(
            "<dt>{}</dt><dd>{}</dd>",
            escape(&place),
            list(rights.describe())
        )
    };
    let rows = match places(held).map(row).collect::<String>() {
        none if none.is_empty() => "<p>None that could be read.</p>".into(),
        rows => format!("<dl>{rows}</dl>"),
    };
    format!(
        "<details><summary>{}</summary>{rows}</details>\n",
        escape(&holder.phrase())
    )
}

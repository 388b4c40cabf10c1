//! The open findings on subjects as an SVG of three columns: accounts, rights and reach.

use std::{cmp::Reverse, collections::BTreeMap};

use corral_manifest::Subject;
use corral_rbac::risk::Where;

use super::html::escape;
use crate::{Audit, Finding, Holder, Severity, family::PATHS};

const MOST_ACCOUNTS: usize = 24;
const WIDTH: usize = 840;
const TOP: usize = 28;
const ROW: usize = 30;
/// The heading, left edge, width and most characters of each column.
const COLUMNS: [(&str, usize, usize, usize); 3] = [
    ("Account", 34, 250, 34),
    ("It can", 334, 310, 46),
    ("Where", 694, 144, 18),
];

/// A column and a label.
type Node = (usize, String);

/// The nodes in order of appearance and the links between them, each with its worst severity.
#[derive(Default)]
struct Graph {
    nodes: Vec<(Node, Option<Severity>)>,
    links: BTreeMap<(Node, Node), Severity>,
}

pub(super) fn picture(audit: &Audit) -> String {
    let about = |holder| {
        audit
            .open()
            .filter(move |found| found.holder.as_ref() == Some(holder))
    };
    let worst = |holder| about(holder).map(|found| found.severity).max();
    let holders = audit.holders.keys();
    let mut holders: Vec<_> = holders
        .filter(|holder| holder.subject().is_some() || worst(holder) >= Some(Severity::High))
        .collect();
    holders.sort_by_cached_key(|holder| Reverse(worst(holder)));
    let left_out = holders.split_off(holders.len().min(MOST_ACCOUNTS)).len();

    let mut graph = Graph::default();
    for holder in &holders {
        graph.node(account(holder), worst(holder));
    }
    let mut findings: Vec<_> = holders.iter().flat_map(|holder| about(holder)).collect();
    findings.sort_by_cached_key(|found| found.family.rank());
    findings.into_iter().for_each(|found| graph.add(found));
    match left_out {
        0 => graph.svg(),
        _ => format!(
            "{}<p>{left_out} more accounts, none worse than these, are listed below.</p>",
            graph.svg()
        ),
    }
}

fn account(holder: &Holder) -> Node {
    match holder {
        Holder::Subject(Subject::Account { namespace, name }) => (0, format!("{namespace}/{name}")),
        other => (0, other.to_string()),
    }
}

impl Graph {
    fn node(&mut self, node: Node, severity: Option<Severity>) {
        match self.nodes.iter_mut().find(|(known, _)| *known == node) {
            Some((_, worst)) => *worst = severity.max(*worst),
            None => self.nodes.push((node, severity)),
        }
    }

    fn link(&mut self, from: Node, to: Node, severity: Severity) {
        let worst = self.links.entry((from, to)).or_insert(severity);
        *worst = severity.max(*worst);
    }

    fn add(&mut self, found: &Finding) {
        let (Some(holder), Some(place)) = (&found.holder, &found.place) else {
            return;
        };
        let mut from = account(holder);
        if found.family == PATHS {
            for step in &found.path {
                let to = account(&Holder::Subject(step.account.clone()));
                self.link(std::mem::replace(&mut from, to.clone()), to, found.severity);
            }
            return;
        }
        let reach = match place.reach {
            Where::Cluster => "the whole cluster",
            Where::ForeignNamespace => "others' namespaces",
            Where::Namespace => "its own namespaces",
        };
        for to in [(1, found.family.title.into()), (2, reach.into())] {
            self.node(to.clone(), Some(found.severity));
            self.link(std::mem::replace(&mut from, to.clone()), to, found.severity);
        }
    }

    fn svg(&self) -> String {
        let column = |index| self.nodes.iter().filter(move |(node, _)| node.0 == index);
        let rows = (0..3).map(|index| column(index).count()).max().unwrap_or(0);
        // Each column is spread over the whole height.
        let middle = |node: &Node| {
            let row = column(node.0).position(|(other, _)| other == node)?;
            Some(TOP + (2 * row + 1) * rows * ROW / (2 * column(node.0).count()))
        };
        let mut body = String::new();
        for (heading, x, ..) in COLUMNS {
            body += &format!(r#"<text class="heading" x="{x}" y="16">{heading}</text>"#);
        }
        let mut links: Vec<_> = self.links.iter().collect();
        links.sort_by_key(|(_, severity)| **severity);
        for ((from, to), severity) in links {
            if let (Some(start), Some(end)) = (middle(from), middle(to)) {
                body += &curve((from.0, start), (to.0, end), *severity);
            }
        }
        for (node, severity) in &self.nodes {
            body += &label(node, middle(node).unwrap_or(TOP), *severity);
        }
        format!(
            "<svg viewBox=\"0 0 {WIDTH} {}\" role=\"img\" aria-label=\"Accounts, their dangerous rights, and where those apply\">\n{body}</svg>",
            TOP + rows * ROW + 4
        )
    }
}

fn curve((from, start): (usize, usize), (to, end): (usize, usize), severity: Severity) -> String {
    let (left, right) = (COLUMNS[from].1 + COLUMNS[from].2, COLUMNS[to].1);
    if from == to {
        let tip = format!("M{right} {end}l-8 -4v8z");
        return format!(
            "<path class=\"link path {severity}\" d=\"M{right} {start}C-4 {start} -4 {end} {right} {end}\"/><path class=\"tip {severity}\" d=\"{tip}\"/>\n"
        );
    }
    let bend = left.midpoint(right);
    format!(
        "<path class=\"link {severity}\" d=\"M{left} {start}C{bend} {start} {bend} {end} {right} {end}\"/>\n"
    )
}

fn label((column, text): &Node, middle: usize, severity: Option<Severity>) -> String {
    let (_, x, width, most) = COLUMNS[*column];
    // Generated names differ at their ends, so it is the middle that goes.
    let letters: Vec<_> = corral_manifest::text::printable(text).chars().collect();
    let short: String = match letters.len() > most {
        true => [&letters[..8], &['…'], &letters[letters.len() + 9 - most..]].concat(),
        false => letters,
    }
    .into_iter()
    .collect();
    format!(
        "<g class=\"{}\"><title>{}</title><rect x=\"{x}\" y=\"{}\" width=\"{width}\" height=\"22\" rx=\"4\"/><text x=\"{}\" y=\"{}\">{}</text></g>\n",
        severity.map_or("clear".into(), |level| level.to_string()),
        escape(text),
        middle - 11,
        x + 7,
        middle + 4,
        escape(&short),
    )
}

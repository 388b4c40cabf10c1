//! `docs/reference.md` is what the argument parser says of itself, and a test keeps it so.

use clap::{Arg, Command, CommandFactory};

use crate::Cli;
use crate::document::{RENEW, assert_is_current};

#[derive(Default)]
struct Reference {
    text: String,
    /// Each table of flags so far, and the command under which it stands.
    tables: Vec<(String, String)>,
}

impl Reference {
    fn add(&mut self, command: &Command) {
        let name = command.get_bin_name().unwrap_or(command.get_name());
        let about = command.get_long_about().or(command.get_about());
        let usage = command.clone().render_usage().to_string();
        let usage = usage
            .trim_start_matches("Usage: ")
            .replace("\n       ", "\n");
        let about = escape(&about.map(ToString::to_string).unwrap_or_default());
        self.text += &format!(
            "\n## {name}\n\n{}.\n\n```text\n{usage}\n```\n",
            about.trim_end_matches('.')
        );

        let is_root = !name.contains(' ');
        let args = command.get_arguments();
        let args = args.filter(|arg| {
            !arg.is_hide_set() && (is_root || !arg.is_global_set() && arg.get_id() != "help")
        });
        let mut groups: Vec<(Option<&str>, String)> = Vec::new();
        for arg in args {
            match groups
                .iter_mut()
                .find(|(heading, _)| *heading == arg.get_help_heading())
            {
                Some((_, rows)) => *rows += &row(arg),
                None => groups.push((arg.get_help_heading(), row(arg))),
            }
        }
        groups.sort_by_key(|(heading, _)| heading.is_some());
        for (heading, rows) in groups {
            self.table(name, heading, rows);
        }
        let subcommands = command.get_subcommands();
        for subcommand in subcommands.filter(|one| !one.is_hide_set() && one.get_name() != "help") {
            self.add(subcommand);
        }
    }

    /// A group that an earlier command has too is a link to it.
    fn table(&mut self, command: &str, heading: Option<&str>, rows: String) {
        let earlier = self.tables.iter().find(|(known, _)| *known == rows);
        if let (Some(heading), Some((_, owner))) = (heading, earlier) {
            self.text += &format!(
                "\n{heading}: as for [`{owner}`](#{}).\n",
                owner.replace(' ', "-")
            );
        } else {
            self.text += &format!(
                "\n| {} | Meaning |\n|---|---|\n{rows}",
                heading.unwrap_or("Argument")
            );
            self.tables.push((rows, command.into()));
        }
    }
}

fn row(arg: &Arg) -> String {
    let short = arg.get_short().filter(|_| arg.get_long().is_some());
    let short = short
        .map(|letter| format!("-{letter}, "))
        .unwrap_or_default();
    let help = arg
        .get_long_help()
        .or(arg.get_help())
        .map(ToString::to_string);
    let mut meaning = escape(&help.unwrap_or_default());
    if arg.get_action().takes_values() {
        let values = arg.get_possible_values();
        let values = values.iter().filter(|value| !value.is_hide_set());
        let values = Vec::from_iter(values.map(|value| format!("`{}`", value.get_name())));
        let defaults = Vec::from_iter(
            arg.get_default_values()
                .iter()
                .map(|value| format!("`{}`", value.display())),
        );
        let variable = Vec::from_iter(arg.get_env().map(|name| format!("`{}`", name.display())));
        for (label, list) in [("one of", values), ("default", defaults), ("env", variable)] {
            if !list.is_empty() {
                meaning += &format!(" [{label}: {}]", list.join(", "));
            }
        }
    }
    format!(
        "| `{short}{}` | {meaning} |\n",
        arg.to_string().replace('|', "\\|")
    )
}

fn escape(text: &str) -> String {
    let one_line = text.replace("\n\n", " ").replace('\n', " ");
    ["*", "|", "<"].iter().fold(one_line, |text, sign| {
        text.replace(sign, &format!("\\{sign}"))
    })
}

#[test]
fn the_committed_reference_is_current() {
    let mut cli = Cli::command();
    cli.build();
    let mut reference = Reference::default();
    reference.add(&cli);
    let page = format!(
        "# Command reference\n\nGenerated from the argument parser. After a change to a command or a flag, renew it with\n`{RENEW}`.\n{}",
        reference.text
    );
    assert_is_current("reference.md", &page);
}

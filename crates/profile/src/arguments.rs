//! Sets and removes a flag of a container, however its chart spelled it: with one dash or two, with
//! `=` or as two words, in `args` or in `command`. Words after `--` are not flags.

use corral_manifest::items;
use serde_json::Value;

use crate::Flag;

const SHELLS: [&str; 5] = ["sh", "bash", "ash", "dash", "zsh"];

/// A container's `command` and then its `args`, as one command line.
pub(crate) struct Arguments {
    words: Vec<Value>,
    /// How many of the words are in `command`.
    command: usize,
}

impl Arguments {
    /// `None` if its flags are out of reach. They may be inside a shell script, or in the image's
    /// own default arguments, which any `args` would replace.
    pub(crate) fn of(container: &Value) -> Option<Self> {
        let words: Vec<_> = items(&container["command"])
            .chain(items(&container["args"]))
            .cloned()
            .collect();
        let text = |index: usize| words.get(index).and_then(Value::as_str).unwrap_or_default();
        let program = text(0).rsplit('/').next().unwrap_or_default();
        let is_script = SHELLS.contains(&program) && text(1).starts_with('-');
        let command = items(&container["command"]).count();
        (!is_script && !words.is_empty()).then_some(Self { words, command })
    }

    /// Leaves exactly one `flag=value`, where the flag was or else after the other flags.
    pub(crate) fn set(&mut self, flag: &Flag, value: &str) {
        let first = self.position(flag);
        let index = first.unwrap_or(self.end());
        let in_command = index < self.command;
        self.remove(flag, matches!(value, "true" | "false"));
        self.words.insert(index, format!("{flag}={value}").into());
        self.command += usize::from(in_command);
    }

    /// A `boolean` flag takes no value, so the word after it stays.
    pub(crate) fn remove(&mut self, flag: &Flag, boolean: bool) {
        while let Some(index) = self.position(flag) {
            let takes_next = !boolean
                && !self.text(index).contains('=')
                && index + 1 < self.end()
                && !self.text(index + 1).starts_with('-');
            for _ in 0..=usize::from(takes_next) {
                self.words.remove(index);
                self.command -= usize::from(index < self.command);
            }
        }
    }

    /// `None` if no word is left, because the image's own default arguments would then apply.
    pub(crate) fn write(mut self, container: &mut Value) -> Option<()> {
        self.words.first()?;
        let args = self.words.split_off(self.command);
        for (key, words) in [("command", self.words), ("args", args)] {
            if !items(&container[key]).eq(&words) {
                container[key] = words.into();
            }
        }
        Some(())
    }

    fn position(&self, flag: &Flag) -> Option<usize> {
        (0..self.end()).find(|&index| {
            let name = self.text(index).split('=').next().unwrap_or_default();
            name.starts_with('-')
                && name.trim_start_matches('-') == flag.as_str().trim_start_matches('-')
        })
    }

    /// Where the flags end. A `--` in `command` is a wrapper's, as in `tini -- operator`.
    fn end(&self) -> usize {
        let mut args = self.command..self.words.len();
        args.find(|&index| self.text(index) == "--")
            .unwrap_or(self.words.len())
    }

    fn text(&self, index: usize) -> &str {
        self.words[index].as_str().unwrap_or_default()
    }
}

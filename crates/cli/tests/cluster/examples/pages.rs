//! The examples in the README and the manual, read from their Markdown.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// One Markdown file.
pub(super) struct Page {
    pub(super) path: PathBuf,
    /// The arguments of each `kube-corral` command in its shell blocks.
    pub(super) commands: Vec<Vec<String>>,
    /// The files that those blocks write with a here-document.
    pub(super) files: BTreeMap<String, String>,
    /// Its YAML blocks.
    pub(super) yaml: Vec<String>,
    variables: BTreeMap<String, String>,
}

pub(super) fn all() -> Vec<Page> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let (mut pending, mut pages) = (vec![root.join("README.md"), root.join("docs")], Vec::new());
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            let entries = fs::read_dir(path).unwrap();
            pending.extend(entries.map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|end| end == "md") {
            pages.push(Page::read(&fs::read_to_string(&path).unwrap(), path));
        }
    }
    pages
}

impl Page {
    fn read(markdown: &str, path: PathBuf) -> Self {
        let mut page = Self {
            path,
            commands: Vec::new(),
            files: BTreeMap::new(),
            yaml: Vec::new(),
            variables: BTreeMap::new(),
        };
        for block in markdown.split("```").skip(1).step_by(2) {
            match block.split_once('\n') {
                Some(("sh" | "bash" | "console", script)) => page.script(script),
                Some(("yaml", text)) => page.yaml.push(text.into()),
                _ => {}
            }
        }
        page
    }

    fn script(&mut self, script: &str) {
        let script = script.replace("\\\n", " ");
        let mut lines = script.lines();
        while let Some(line) = lines.next() {
            let Some(words) = shlex::split(line) else {
                assert!(!line.contains("corral "), "cannot split {line}");
                continue;
            };
            let words: Vec<_> = words.iter().map(|word| self.expand(word)).collect();
            if let Some(end) = words.iter().find_map(|word| word.strip_prefix("<<")) {
                let body = lines.by_ref().take_while(|line| line.trim() != end);
                let body = body.map(|line| format!("{line}\n")).collect();
                if let Some(redirect) = words.windows(2).find(|pair| pair[0] == ">") {
                    self.files.insert(redirect[1].clone(), body);
                }
            }
            for command in words.split(|word| matches!(&**word, "|" | "&" | "&&" | "||" | ";")) {
                self.command(command);
            }
        }
    }

    fn command(&mut self, words: &[String]) {
        let is_redirect = |word: &&String| word.trim_start_matches('2').starts_with(['>', '<']);
        let mut words = words
            .iter()
            .take_while(|word| !is_redirect(word))
            .peekable();
        while let Some(word) = words.next_if(|word| word.contains('=')) {
            let (name, value) = word.split_once('=').unwrap();
            self.variables.insert(name.into(), value.into());
        }
        let words: Vec<_> = words.map(String::as_str).collect();
        let args = match &words[..] {
            ["kube-corral", args @ ..] | ["kubectl", "corral", args @ ..] => args.to_vec(),
            ["helm", args @ ..] => {
                let list = |arg: &&'_ str| {
                    arg.strip_prefix("--post-renderer-args={")?
                        .strip_suffix('}')
                        .map(String::from)
                };
                let Some(list) = args.iter().find_map(list) else {
                    return;
                };
                // Helm 4's plugin supplies the first word.
                let flags = list.split(',').filter(|word| *word != "post-render");
                return self.commands.push(
                    ["post-render"]
                        .into_iter()
                        .chain(flags)
                        .map(Into::into)
                        .collect(),
                );
            }
            _ => return,
        };
        self.commands
            .push(args.into_iter().map(Into::into).collect());
    }

    /// A variable that the page does not set stands for its own name, in lower case.
    fn expand(&self, word: &str) -> String {
        let mut parts = word.split('$');
        let mut out = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let end = part.find(|c: char| !c.is_alphanumeric() && c != '_');
            let (name, rest) = part.split_at(end.unwrap_or(part.len()));
            let unset = || name.to_lowercase().replace('_', "-");
            out += &(self.variables.get(name).cloned().unwrap_or_else(unset) + rest);
        }
        out
    }
}

#[test]
fn commands_are_found_in_pipelines_and_not_in_comments_or_files() {
    let markdown = "```sh\nas=--as=me\ncat > f <<'EOF'\nkube-corral no\nEOF\n# kube-corral no\n\
        cat f | A=b kube-corral audit - $as \\\n -n \"$NS\" > out # note\n```";
    let page = Page::read(markdown, PathBuf::new());
    assert_eq!(page.commands, [["audit", "-", "--as=me", "-n", "ns"]]);
    assert_eq!(page.files["f"], "kube-corral no\n");
}

//! Commands that we print for people to paste, run as they would run them.

use std::path::Path;

use crate::{Client, Output, Tool, run, tool};

/// The shell blocks of the section of `markdown` that is called `heading`, as one script.
pub fn shell_blocks(markdown: &str, heading: &str) -> String {
    let mut sections = markdown.split("\n## ");
    let section = sections.find(|section| section.starts_with(heading));
    let blocks = section.unwrap_or_default().split("```sh\n").skip(1);
    blocks.filter_map(|rest| rest.split("```").next()).collect()
}

impl Client {
    /// Runs `script` with `sh` in `folder`, as this caller. It stops at the first failure.
    pub fn paste(&self, script: &str, folder: &Path) -> Output {
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let ours = [tool(Tool::Kubectl).with_file_name("")].into_iter();
        let path = std::env::join_paths(ours.chain(std::env::split_paths(&inherited)));
        let mut shell = self.command("sh");
        shell.env("PATH", path.expect("a path")).current_dir(folder);
        run(shell.args(["-ec", script]))
    }
}

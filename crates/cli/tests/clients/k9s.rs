//! k9s in a terminal. It shows nothing that an access review has not allowed first.

use std::path::PathBuf;
use std::process::Command;

use corral_testkit::{
    Process, Tool, eventually, eventually_eq, run, scratch_dir, scratch_file, tool,
};
use serde_json::json;

use crate::stage::Stage;

/// A tmux server of our own, which ends with its process.
struct Terminal {
    socket: PathBuf,
    _server: Process,
}

impl Terminal {
    fn open(program: &Command) -> Self {
        let socket = scratch_dir().join("tmux");
        let mut server = Command::new(tool(Tool::Tmux));
        server
            .args(["-D", "-u", "-f", "/dev/null", "-S"])
            .arg(&socket);
        for (key, value) in program.get_envs() {
            match value {
                Some(value) => server.env(key, value),
                None => server.env_remove(key),
            };
        }
        let terminal = Self {
            _server: Process::spawn(&server),
            socket,
        };
        eventually("tmux", || {
            run(&terminal.tmux(&["list-sessions"]))
                .status
                .success()
                .then_some(())
        });
        let mut session = terminal.tmux(&["new-session", "-d", "-x160", "-y30"]);
        run(session.arg(program.get_program()).args(program.get_args())).success();
        terminal
    }

    fn tmux(&self, args: &[&str]) -> Command {
        let mut command = Command::new(tool(Tool::Tmux));
        command
            .args(["-N", "-u", "-S"])
            .arg(&self.socket)
            .args(args);
        command
    }

    fn screen(&self) -> String {
        run(&self.tmux(&["capture-pane", "-p"])).success()
    }

    /// Waits until the table's rows begin with exactly `expected`: `columns` cells, joined by `/`.
    #[track_caller]
    fn shows(&self, columns: usize, expected: impl IntoIterator<Item = String>) {
        let rows = || {
            let screen = self.screen();
            let inside = screen.lines().filter_map(|line| line.strip_prefix('│'));
            let words = |line: &str| {
                line.trim_end_matches('│')
                    .split_whitespace()
                    .take(columns)
                    .collect::<Vec<_>>()
                    .join("/")
            };
            inside
                .skip(1)
                .map(words)
                .filter(|row| !row.is_empty())
                .collect::<Vec<_>>()
        };
        eventually_eq("the rows on the screen", rows, Vec::from_iter(expected));
        println!("{}", self.screen());
    }
}

#[test]
fn k9s_shows_the_scopes_pods_and_namespaces() {
    shows_pods_and_namespaces(&Stage::new());
}

#[test]
fn k9s_shows_them_through_the_gateway_too() {
    shows_pods_and_namespaces(&Stage::at_gateway());
}

fn shows_pods_and_namespaces(stage: &Stage) {
    let k9s = tool(Tool::K9s);
    let spec = json!({"containers": [{"name": "main", "image": "example.test/app"}]});
    let create = |name| {
        stage.create(
            "/api/v1",
            "pods",
            &json!({"metadata": {"name": name}, "spec": spec}),
        )
    };
    create("first");
    // Without this, k9s asks the internet for its latest release.
    let config = scratch_file("config.yaml", "k9s:\n  skipLatestRevCheck: true\n");
    let mut command = stage.run(&[], k9s);
    command
        .args(["-A", "--splashless", "--logFile"])
        .arg(config.with_file_name("log"));
    let terminal = Terminal::open(command.env("K9S_CONFIG_DIR", config.with_file_name("")));
    terminal.shows(2, stage.expected(&["first"]));
    create("second");
    terminal.shows(2, stage.expected(&["first", "second"]));
    run(&terminal.tmux(&["send-keys", ":", "namespaces", "Enter"])).success();
    terminal.shows(
        1,
        ["all+(*)".to_owned()]
            .into_iter()
            .chain(stage.scope().to_vec()),
    );
}

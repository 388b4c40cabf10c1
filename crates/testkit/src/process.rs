//! Child processes that cannot outlive their owner.
//!
//! Each runs in its own process group beside a shell that waits on a pipe from us and kills the
//! group when it closes: on drop, on exit, and when we are killed.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::Pid;
pub use rustix::process::Signal;

use crate::scratch::scratch_file;
use crate::wait::poll;

/// The program replaces the shell, so its id, signals and exit status are its own.
const SUPERVISE: &str = r#"exec 3<&0
(trap '' INT TERM HUP; read _ <&3; kill -9 0) >/dev/null 2>&1 &
exec "$@" <"$0" 3<&-"#;

/// A running program, with its output captured. Dropping it kills it and its descendants.
pub struct Process {
    name: String,
    child: Child,
    stdout: File,
    stderr: File,
    /// Whether a failing test leaves out its output as long as it still runs.
    background: bool,
}

/// What a finished program left.
#[derive(Debug)]
pub struct Output {
    /// How it ended.
    pub status: ExitStatus,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Output {
    /// The standard output of a program that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(
            self.status.success(),
            "{}\n{}\n{}",
            self.status,
            self.stdout,
            self.stderr
        );
        self.stdout
    }
}

/// Runs `command` to its end.
#[track_caller]
pub fn run(command: &Command) -> Output {
    Process::spawn(command).wait()
}

/// `command` under a shell's `ulimit`, such as `-d 262144` for 256 MiB of memory. Under `-f 0`
/// every write to a file fails, as on a full disk.
pub fn with_ulimit(limit: &str, command: &Command) -> Command {
    let script = format!(r#"trap '' XFSZ; ulimit {limit} && exec "$@""#);
    wrapped("sh", &["-c", &script, "sh"], command)
}

/// `command`, started by `program` with `flags`.
pub fn wrapped(program: impl AsRef<std::ffi::OsStr>, flags: &[&str], command: &Command) -> Command {
    let mut outer = Command::new(program);
    append(outer.args(flags), command);
    outer
}

/// Gives `shell` the words of `command` as further arguments, and its environment and folder.
fn append(shell: &mut Command, command: &Command) {
    shell.arg(command.get_program()).args(command.get_args());
    for (key, value) in command.get_envs() {
        match value {
            Some(value) => shell.env(key, value),
            None => shell.env_remove(key),
        };
    }
    if let Some(dir) = command.get_current_dir() {
        shell.current_dir(dir);
    }
}

impl Process {
    /// Starts `command` with its arguments, environment and folder, and no input.
    pub fn spawn(command: &Command) -> Self {
        Self::start(command, Path::new("/dev/null"))
    }

    /// Starts `command` with `input` as its standard input.
    pub fn spawn_with_input(command: &Command, input: impl AsRef<[u8]>) -> Self {
        Self::start(command, &scratch_file("stdin", input))
    }

    fn start(command: &Command, input: &Path) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().expect("create a log file"));
        let mut shell = Command::new("sh");
        shell.args(["-c", SUPERVISE]).arg(input);
        append(&mut shell, command);
        let child = shell
            .stdin(Stdio::piped())
            .stdout(stdout.try_clone().expect("share a log file"))
            .stderr(stderr.try_clone().expect("share a log file"))
            .process_group(0)
            .spawn()
            .expect("start sh");
        let name = command.get_program().to_string_lossy().into_owned();
        Self {
            name,
            child,
            stdout,
            stderr,
            background: false,
        }
    }

    /// Marks a server that has started well, whose log would only bury that of a failing test.
    pub(crate) fn into_background(mut self) -> Self {
        self.background = true;
        self
    }

    /// The program's process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Its standard output so far.
    pub fn stdout(&self) -> String {
        contents(&self.stdout)
    }

    /// Its standard error so far.
    pub fn stderr(&self) -> String {
        contents(&self.stderr)
    }

    /// Whether it has yet to end.
    pub fn is_running(&mut self) -> bool {
        self.status().is_none()
    }

    fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("ask after a child process")
    }

    /// Sends `signal` to the program alone.
    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        assert!(self.is_running(), "{} has already ended", self.name);
        rustix::process::kill_process(Pid::from_child(&self.child), signal).expect("send a signal");
    }

    /// Waits for it to end.
    #[track_caller]
    pub fn wait(&mut self) -> Output {
        let Some(status) = poll(|| self.status()) else {
            panic!("timed out waiting for {} to end", self.name)
        };
        Output {
            status,
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }

    /// Polls until `probe` gives a value. Fails at once if the program ends first.
    #[track_caller]
    pub fn until<T>(&mut self, what: &str, mut probe: impl FnMut(&Self) -> Option<T>) -> T {
        let outcome = poll(|| {
            let ended = self.status();
            probe(self).map(Ok).or(ended.map(Err))
        });
        match outcome {
            Some(Ok(value)) => value,
            Some(Err(status)) => panic!("{} ended ({status}) before {what}", self.name),
            None => panic!("timed out waiting for {what} from {}", self.name),
        }
    }

    /// Waits until `text` is in its standard output or error.
    #[track_caller]
    pub fn until_prints(&mut self, text: &str) {
        self.until(&format!("{text:?}"), |process| {
            (process.stdout().contains(text) || process.stderr().contains(text)).then_some(())
        });
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() && !(self.background && self.is_running()) {
            let (out, err) = (last_lines(&self.stdout()), last_lines(&self.stderr()));
            eprintln!("--- {} wrote:\n{out}\n{err}", self.name);
        }
        // Errors here mean that it has already ended. Waiting closes the pipe, ending the group.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Reads by position, because the child shares this file's offset.
fn contents(file: &File) -> String {
    let length = file.metadata().expect("measure a log file").len();
    let mut bytes = vec![0; length as usize];
    file.read_exact_at(&mut bytes, 0).expect("read a log file");
    String::from_utf8_lossy(&bytes).into_owned()
}

fn last_lines(text: &str) -> String {
    let lines: Vec<&str> = text.lines().collect();
    lines[lines.len().saturating_sub(30)..].join("\n")
}

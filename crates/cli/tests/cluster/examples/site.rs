//! A folder in which one page's examples run, with a stand-in for each file that they name.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use corral_testkit::{Authority, Process, scratch_dir};
use serde_json::json;

use super::pages::Page;

const INSTALL: &str = include_str!("../../fixtures/widget-operator.yaml");
const RULES: &str = include_str!("../../fixtures/sleeper-rules.yaml");
const CSV: &str = include_str!("../../fixtures/widget-operator.csv.yaml");
const CAPSULE: &str = include_str!("../moving/settings.yaml");
const GATEWAY: &str = "tls: {certFile: tls.crt, keyFile: tls.key}\n";
const NO_CLUSTER: [&str; 2] = ["no cluster is configured", "no cluster to ask"];

pub(super) struct Site<'a> {
    page: &'a Page,
    folder: PathBuf,
}

impl<'a> Site<'a> {
    pub(super) fn new(page: &'a Page) -> Self {
        let site = Self {
            page,
            folder: scratch_dir(),
        };
        // A configuration names these, so no command line shows that they are needed.
        let authority = Authority::generate();
        let pair = authority.server(&["localhost"]);
        let words = page
            .yaml
            .iter()
            .flat_map(|text| text.split([' ', '\n', ',', '}']));
        let args = page.commands.iter().flatten().map(String::as_str);
        for name in words.chain(args).chain(["tls.crt", "tls.key"]) {
            match name.rsplit_once('.') {
                _ if name.contains(['/', '=']) => {}
                Some(("tls", "crt")) => site.write(name, &pair.certificate),
                Some((_, "crt")) => site.write(name, &authority.certificate()),
                Some((_, "key")) => site.write(name, &pair.key),
                _ => {}
            }
        }
        page.files
            .iter()
            .for_each(|(name, text)| site.write(name, text));
        site
    }

    pub(super) fn write(&self, name: &str, text: &str) {
        let path = self.folder.join(name);
        assert!(
            path.starts_with(&self.folder) && !name.contains(".."),
            "an example names {name}"
        );
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Whether the command ran to its end, rather than stopping for want of a cluster.
    pub(super) fn run(&self, args: &[String], input: Option<String>) -> Result<bool, String> {
        let (manifests, config, more) = match args.first().map(String::as_str) {
            Some("from-capsule") => (CAPSULE, "", None),
            // So that no example opens a port.
            Some("gateway") => (INSTALL, GATEWAY, Some("--check")),
            _ => (INSTALL, "version: 1\n", None),
        };
        let own = args.iter().take_while(|arg| *arg != "--");
        let words: Vec<_> = own.flat_map(|arg| arg.splitn(2, '=')).collect();
        let mut kubeconfig = None;
        for pair in words.windows(2) {
            match pair {
                ["--out" | "--record", _] => {}
                ["--kubeconfig", file] => kubeconfig = Some(*file),
                [flag, file] if !self.folder.join(file).exists() => {
                    self.stand_in(flag, file, [manifests, config])
                }
                _ => {}
            }
        }
        let mut command = Command::new("env");
        command
            .args(["-i", &format!("HOME={}", self.folder.display())])
            .arg(env!("CARGO_BIN_EXE_kube-corral"))
            .args(args)
            .args(more.filter(|flag| !args.iter().any(|arg| arg == flag)))
            .current_dir(&self.folder);
        let output =
            Process::spawn_with_input(&command, input.as_deref().unwrap_or(manifests)).wait();
        let lacks_cluster = NO_CLUSTER.iter().any(|text| output.stderr.contains(text))
            || kubeconfig
                .is_some_and(|file| output.stderr.contains(&format!("cannot read {file}")));
        match output.status.code() {
            Some(0 | 1) => Ok(true),
            Some(2) if lacks_cluster => Ok(false),
            _ => {
                let (page, line) = (self.page.path.display(), args.join(" "));
                Err(format!("{page}: kube-corral {line}\n{}", output.stderr))
            }
        }
    }

    /// Makes the file that follows `flag`, if by its name it is an input.
    fn stand_in(&self, flag: &str, name: &str, [manifests, config]: [&str; 2]) {
        let event = json!({"stage": "ResponseComplete", "verb": "list", "requestURI": "/api/v1/pods",
            "user": {"username": "system:serviceaccount:ops:operator"}});
        let kinds: Vec<_> = name.split('.').skip(1).collect();
        match (flag, &kinds[..]) {
            ("--config", _) => self.write(name, config),
            ("--profile", [_]) => self.write(name, "version: 1\nname: example\n"),
            ("--rules", _) => self.write(name, RULES),
            (_, ["csv", "yaml"]) => self.write(name, CSV),
            (_, ["yaml"]) => self.write(name, manifests),
            (_, ["jsonl"] | ["log", ..]) => self.write(name, &event.to_string()),
            _ if Path::new(name).ends_with("bundle") => {
                let bundle = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/sleeper-bundle");
                std::os::unix::fs::symlink(bundle, self.folder.join("bundle")).unwrap();
            }
            _ => {}
        }
    }
}

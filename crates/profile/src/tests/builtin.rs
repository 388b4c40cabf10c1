use std::{fs, path::Path};

use super::*;
use crate::builtin;

#[test]
fn every_file_is_built_in_under_its_name() {
    let folder = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("builtin")).unwrap();
    let stem = |entry: fs::DirEntry| {
        entry
            .path()
            .file_stem()
            .unwrap()
            .to_str()
            .unwrap()
            .to_owned()
    };
    let mut files: Vec<_> = folder.map(Result::unwrap).map(stem).collect();
    files.sort();
    let names: Vec<_> = builtin().iter().map(|it| it.name.as_str()).collect();
    assert_eq!(names, files);
}

#[test]
fn each_says_what_it_was_written_from_and_survives_json() {
    for profile in builtin() {
        let (source, versions) = (profile.source.as_ref().unwrap(), profile.versions.unwrap());
        assert!(
            source.commit.as_str().len() == 40 && versions.from <= versions.through,
            "{}",
            profile.name
        );
        let json = serde_json::to_string(profile).unwrap();
        assert_eq!(&serde_json::from_str::<Profile>(&json).unwrap(), profile);
        assert_eq!(&Profile::parse("p.json", json.as_bytes()).unwrap(), profile);
    }
}

#[test]
fn an_image_belongs_to_one_profile() {
    for profile in builtin() {
        for image in &profile.recognize.as_ref().unwrap().images {
            let input = [running("a", &format!("mirror.example/{image}"))];
            let found: Vec<_> = builtin()
                .iter()
                .filter(|it| it.recognizes(&input))
                .collect();
            assert_eq!(found, [profile], "{image}");
        }
    }
}

#[test]
fn the_manuals_table_is_current() {
    const MARK: &str = "<!-- The table is generated from the profiles. -->\n";
    let row = |profile: &Profile| {
        let effects = [
            (
                profile.rights.iter().any(|need| need.optional.is_some()),
                "drops rights",
            ),
            (!profile.omit.is_empty(), "leaves objects out"),
            (!profile.settings.is_empty(), "changes settings"),
            (
                !profile.cluster_resources.is_empty(),
                "narrows cluster reads",
            ),
            (
                profile.roles_per_namespace.is_some(),
                "needs roles in each namespace",
            ),
        ];
        let effects = effects
            .iter()
            .filter(|(has, _)| *has)
            .map(|(_, words)| *words);
        let (name, evidence, versions) =
            (&profile.name, profile.evidence, profile.versions.unwrap());
        let effects = match Vec::from_iter(effects).join(", ") {
            none if none.is_empty() => "only explains".into(),
            some => some,
        };
        format!(
            "| [{name}](../crates/profile/builtin/{name}.yaml) | {versions} | {evidence} | It {effects} |\n"
        )
    };
    let rows: String = builtin().iter().map(row).collect();
    assert_is_current("profiles.md", |page| {
        let (before, _) = page.split_once(MARK).unwrap();
        format!(
            "{before}{MARK}\n| Profile | Releases | Evidence | Effect |\n|---|---|---|---|\n{rows}"
        )
    });
}

use std::fs;
use std::time::Duration;

use super::*;
use crate::AccountDirs;

fn refusal(dir: &Path) -> String {
    StateDir::open(dir).err().unwrap().to_string()
}

fn mode(path: PathBuf) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn a_second_start_has_a_past_and_the_same_token_port_and_authority() {
    let dir = tempfile::tempdir().unwrap();
    let mut first = StateDir::open(dir.path()).unwrap();
    assert!(!first.has_past());
    first.save(8001).unwrap();
    assert_eq!(mode(dir.path().join(STATE_FILE)), PRIVATE);
    assert!(refusal(dir.path()).contains("another proxy"));
    let saved = json!(first.saved);
    drop(first);

    let second = StateDir::open(dir.path()).unwrap();
    assert_eq!((second.has_past(), second.port()), (true, 8001));
    assert_eq!(json!(second.saved), saved);
}

#[test]
fn a_damaged_or_newer_state_is_refused_unquoted_and_left_as_it_is() {
    let good = json!(Saved::generate().unwrap());
    let with = |pointer: &str, value: Value| {
        let mut state = good.clone();
        *state.pointer_mut(pointer).unwrap() = value;
        state.to_string()
    };
    let another_key = json!(Saved::generate().unwrap())["authority"]["key"].take();
    for (text, words) in [
        (good.to_string()[..80].to_owned(), "is corrupt"),
        (with("/token", json!("")), "is corrupt"),
        (with("/authority/key", another_key), "is corrupt"),
        (with("/version", json!(2)), "newer"),
    ] {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join(STATE_FILE);
        fs::write(&file, &text).unwrap();
        let message = refusal(dir.path());
        assert!(message.contains(words), "{message}");
        assert!(!message.contains(good["token"].as_str().unwrap()));
        assert_eq!(fs::read_to_string(file).unwrap(), text);
    }
}

#[tokio::test]
async fn the_account_folder_is_readable_trusts_both_authorities_and_follows_rotations() {
    let root = tempfile::tempdir().unwrap();
    let [state, out, source] = ["state", "out", "source"].map(|name| root.path().join(name));
    fs::create_dir(&source).unwrap();
    for name in ["ca.crt", "namespace", "token"] {
        fs::write(source.join(name), name).unwrap();
    }
    let mut state = StateDir::open(&state).unwrap();
    let mut dirs = AccountDirs {
        automounted: "/none".into(),
        own: ".own".into(),
        links: Vec::new(),
        out: out.clone(),
        source,
    };
    for _restart in 0..2 {
        state.write_account(&dirs).unwrap();
    }
    fs::write(dirs.source.join("token"), "rotated").unwrap();
    let read = |name| fs::read_to_string(out.join(name)).unwrap();
    assert_eq!(
        read("ca.crt"),
        format!("{}ca.crt", state.saved.authority.certificate)
    );
    assert_eq!([read("namespace"), read("token")], ["namespace", "rotated"]);
    assert_eq!(
        [mode(out.join("ca.crt")), mode(out.join("namespace"))],
        [PUBLIC; 2]
    );

    fs::write(dirs.source.join("ca.crt"), "rotated").unwrap();
    let rotated = format!("{}rotated", state.saved.authority.certificate);
    let following = async {
        while read("ca.crt") != rotated {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), following)
        .await
        .unwrap();

    dirs.out = dirs.source.clone();
    assert!(matches!(
        state.write_account(&dirs),
        Err(StateError::SameAccountDir(_))
    ));
}

//! What the unit tests share.

use std::io::Write;
use std::path::PathBuf;

use proptest::test_runner::{Config, RngSeed};

/// A proptest configuration that tries the same cases on every run.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

/// Says that the current test is skipped. This writes to stderr directly, because the test harness
/// hides what a passing test prints with `eprintln!`.
pub fn skip(why: &str) {
    let thread = std::thread::current();
    let line = format!("skipped {}: {why}\n", thread.name().unwrap_or("a test"));
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// A path under `SIDECALL_CORPUS`. Without that folder, says that the test is skipped.
pub fn corpus(path: &str) -> Option<PathBuf> {
    let Some(folder) = std::env::var_os("SIDECALL_CORPUS").filter(|folder| !folder.is_empty())
    else {
        skip("SIDECALL_CORPUS is not set");
        return None;
    };
    Some(PathBuf::from(folder).join(path))
}

/// Fails if the file at `path`, from the checkout's root, is not `text`. With `SIDECALL_GENERATE`
/// set, writes it instead.
#[track_caller]
pub fn assert_generated(path: &str, text: &str) {
    let file = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(path);
    if std::env::var_os("SIDECALL_GENERATE").is_some() {
        return std::fs::write(file, text).unwrap();
    }
    let stored = std::fs::read_to_string(file).unwrap_or_default();
    assert!(
        stored == text,
        "{path} is out of date. If this change breaks no user, run `make generate`.\n{}",
        similar::TextDiff::from_lines(stored.as_str(), text).unified_diff()
    );
}

//! What holds for any transcript.

use super::{Folder, Stage, parse};
use crate::diagnostic::{Report, SourceFile};

/// Every problem can be shown at its place, and neither a comment nor Windows line ends change
/// what a transcript means.
pub fn transcript(text: &str) {
    let text = text.replace('\r', "");
    let read = |text: &str| parse(text, &Folder::default(), Stage::Complete);
    let meaning = |text: &str| match read(text) {
        Ok(parsed) => Ok((parsed.flags, parsed.env, parsed.framing)),
        Err(problems) => {
            let count = problems.len();
            Report { source: SourceFile::new("a.rpc", text), diagnostics: problems }.assert_shown();
            Err(count)
        }
    };
    let plain = meaning(&text);
    assert_eq!(plain, meaning(&format!("# é\n{text}\n# end")));
    assert_eq!(plain, meaning(&text.replace('\n', "\r\n")));
}

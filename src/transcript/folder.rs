//! `${transcriptFolder}`: putting the folder's path in its place, and the reverse for a recording.

use std::path::Path;

use serde_json::Value;

use super::pattern::{JsonPattern, escape_regex};

/// No capture can have this form, so it takes no name from a transcript.
const VARIABLE: &str = "${transcriptFolder}";
const URI_START: &str = "file://";

/// The absolute path of a transcript's folder.
#[derive(Debug, Clone, Default)]
pub struct Folder {
    path: String,
    /// The path as it is written in a `file://` URI.
    in_uri: String,
}

impl Folder {
    pub fn new(path: &Path) -> Self {
        let in_uri = url::Url::from_file_path(path).map(|uri| uri.path().to_owned());
        Self { path: path.to_string_lossy().into_owned(), in_uri: in_uri.unwrap_or_default() }
    }

    pub(super) fn holds(&self, path: &str) -> bool {
        self.path.len() > 1 && Path::new(path).starts_with(&self.path)
    }

    /// Puts the path in the place of the variable. With one more `$`, the variable stays text.
    pub(super) fn expand_text(&self, text: &str) -> String {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once(VARIABLE) {
            expanded.extend(match before.strip_suffix('$') {
                Some(before) => [before, VARIABLE],
                None if before.ends_with(URI_START) => [before, &self.in_uri],
                None => [before, &self.path],
            });
            rest = after;
        }
        expanded + rest
    }

    pub(super) fn expand(&self, message: &Value) -> Value {
        self.rewrite(message, Self::expand_text)
    }

    /// The pattern that [`Self::expand`] turns into this one, wherever the folder is.
    pub(super) fn contract(&self, pattern: &Value) -> Value {
        self.rewrite(pattern, Self::contract_text)
    }

    fn contract_text(&self, text: &str) -> String {
        let text = text.replace(VARIABLE, &format!("${VARIABLE}"));
        // The root folder is never contracted, because every path starts with it.
        if self.path.len() <= 1 {
            return text;
        }
        let text = with_variable(&text, &self.in_uri, |before| before.ends_with(URI_START));
        with_variable(&text, &self.path, |before| {
            !before.ends_with(URI_START) && !before.ends_with(|c| is_in_name(c) || c == '$')
        })
    }

    fn rewrite(&self, value: &Value, change: fn(&Self, &str) -> String) -> Value {
        match (JsonPattern::of(value), value) {
            (JsonPattern::Regex(regex), _) => {
                let escaped =
                    Self { path: escape_regex(&self.path), in_uri: escape_regex(&self.in_uri) };
                serde_json::json!({ "$regex": change(&escaped, regex) })
            }
            (_, Value::String(text)) => change(self, text).into(),
            (_, Value::Array(items)) => items.iter().map(|it| self.rewrite(it, change)).collect(),
            (_, Value::Object(members)) => (members.iter())
                .map(|(key, member)| (change(self, key), self.rewrite(member, change)))
                .collect(),
            _ => value.clone(),
        }
    }
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '-')
}

/// `text`, with the variable wherever `path` is a whole path or the start of one. `may_follow` is
/// asked about the text before each place.
fn with_variable(text: &str, path: &str, may_follow: impl Fn(&str) -> bool) -> String {
    let (mut contracted, mut done) = (String::new(), 0);
    for (start, _) in text.match_indices(path) {
        let end = start + path.len();
        let goes_on = text[end..].trim_start_matches(['\\', '.']).starts_with(is_in_name);
        if may_follow(&text[..start]) && !goes_on {
            contracted.extend([&text[done..start], VARIABLE]);
            done = end;
        }
    }
    contracted + &text[done..]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_variable_stands_for_whole_paths_in_each_spelling() {
        let folder = Folder::new(Path::new("/a b/c.d"));
        for (written, meant) in [
            (json!("in ${transcriptFolder}/x.py."), json!("in /a b/c.d/x.py.")),
            (json!({"file://${transcriptFolder}/x": 1}), json!({"file:///a%20b/c.d/x": 1})),
            (json!({"$regex": "^${transcriptFolder}$"}), json!({"$regex": r"^/a b/c\.d$"})),
            (json!("$${transcriptFolder} ${HOME}"), json!("${transcriptFolder} ${HOME}")),
            (json!(["/a b/c.de", "/x/a b/c.d"]), json!(["/a b/c.de", "/x/a b/c.d"])),
        ] {
            assert_eq!(folder.expand(&written), meant);
            assert_eq!(folder.contract(&meant), written);
        }
    }
}

//! Which tools a rule or a budget is for.

use globset::{Glob, GlobMatcher};

#[derive(Debug, Clone)]
pub struct ToolGlob {
    text: String,
    /// `None` if it is a plain name.
    matcher: Option<GlobMatcher>,
}

impl ToolGlob {
    /// The error says why it is no glob.
    pub fn new(text: &str) -> Result<Self, String> {
        let glob = text.contains(['*', '?', '[', '{', '\\']).then(|| Glob::new(text));
        let glob = glob.transpose().map_err(|error| error.kind().to_string())?;
        Ok(Self { text: text.to_owned(), matcher: glob.map(|glob| glob.compile_matcher()) })
    }

    /// Covers one tool, whatever characters its name has.
    pub fn of_name(name: &str) -> Self {
        Self { text: name.to_owned(), matcher: None }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn covers(&self, tool: &str) -> bool {
        self.matcher.as_ref().map_or(self.text == tool, |matcher| matcher.is_match(tool))
    }
}

impl PartialEq for ToolGlob {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text && self.matcher.is_some() == other.matcher.is_some()
    }
}

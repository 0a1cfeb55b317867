//! Which tools a rule or a budget is for.

use globset::{Glob, GlobMatcher};

#[derive(Debug, Clone)]
pub struct ToolGlob {
    text: String,
    /// `None` if the text is a plain name.
    matcher: Option<GlobMatcher>,
}

impl ToolGlob {
    /// The error says why the text is not a valid glob.
    pub fn new(text: &str) -> Result<Self, String> {
        if !text.contains(['*', '?', '[', '{', '\\']) {
            return Ok(Self::of_name(text));
        }
        let glob = Glob::new(text).map_err(|error| error.kind().to_string())?;
        Ok(Self { text: text.to_owned(), matcher: Some(glob.compile_matcher()) })
    }

    /// Covers one tool, whatever characters its name has.
    pub fn of_name(name: &str) -> Self {
        Self { text: name.to_owned(), matcher: None }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn covers(&self, tool: &str) -> bool {
        match &self.matcher {
            Some(matcher) => matcher.is_match(tool),
            None => self.text == tool,
        }
    }
}

impl PartialEq for ToolGlob {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text && self.matcher.is_some() == other.matcher.is_some()
    }
}

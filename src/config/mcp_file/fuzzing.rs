//! What holds for any list of MCP servers, and for any `envFile`.

use super::env_file;
use super::reader::read_servers;
use crate::config::document::SpannedDocument;
use crate::config::mcp::McpFile;
use crate::config::settings::Config;
use crate::diagnostic::{Report, SourceFile};

/// Every problem can be shown at its place, and no two servers have one name.
pub fn server_list(text: &str) {
    let mut config = Config::default();
    let file = McpFile { path: "mcp.json".into(), is_optional: false };
    let diagnostics = match SpannedDocument::parse_json(text) {
        Ok(document) => read_servers(&document, &file, &mut config),
        Err(problem) => vec![problem],
    };
    let report = Report { source: SourceFile::new("mcp.json", text).private(), diagnostics };
    report.assert_shown();
    if report.errors().next().is_none() {
        let names: std::collections::HashSet<_> = config.mcp.iter().map(|it| &it.name).collect();
        assert_eq!(names.len(), config.mcp.len());
    }
}

/// Windows line ends change nothing, an error names a line of the file, and what is read can be
/// put in an environment.
pub fn env_file(text: &str) {
    let text = text.replace('\r', "");
    let parsed = env_file::parse(&text);
    assert_eq!(parsed, env_file::parse(&text.replace('\n', "\r\n")));
    match parsed {
        Ok(variables) => {
            for (name, value) in variables {
                assert!(!name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0'));
            }
        }
        Err(line) => assert!((1..=text.lines().count()).contains(&line)),
    }
}

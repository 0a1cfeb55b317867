//! sidecall.lock: the MCP tools that may be served, each as it was when somebody looked at it.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::diagnostic::{Diagnostic, Report, SourceFile};
use crate::json;

pub const LOCK_FILE: &str = "sidecall.lock";
const VERSION: u32 = 1;
const LARGEST_LOCK: usize = 256 << 20;
/// The members of a tool that tell a model, an approver or a rule what it does.
const PINNED: [&str; 6] =
    ["name", "title", "description", "inputSchema", "outputSchema", "annotations"];

/// One server's tools, by its own names for them.
pub type Pins = BTreeMap<String, Pin>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Lock {
    version: u32,
    pub servers: BTreeMap<String, Pins>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    /// The digest of the definition, which alone decides whether a tool is served.
    pub digest: String,
    /// For people to review, and to show what has changed. Credentials are masked in it.
    pub definition: Value,
}

impl Pin {
    pub fn of(tool: &Value) -> Self {
        let members = PINNED.into_iter().filter_map(|name| Some((name, tool.get(name)?.clone())));
        let definition: Value = members.collect();
        Self { digest: json::digest(&definition), definition }
    }

    /// A unified diff from this definition to the other.
    pub fn difference(&self, other: &Self) -> String {
        let [old, new] = [self, other].map(|pin| {
            let mut definition = pin.definition.clone();
            definition.sort_all_objects();
            format!("{definition:#}\n")
        });
        let diff = similar::TextDiff::configure()
            .timeout(std::time::Duration::from_secs(1))
            .diff_lines(&old, &new);
        diff.unified_diff().context_radius(2).to_string().trim_end().to_owned()
    }
}

impl Lock {
    pub fn new(servers: BTreeMap<String, Pins>) -> Self {
        Self { version: VERSION, servers }
    }

    /// `None` if there is no such file. A file that cannot be read is an error, because to go on
    /// without it would serve every tool.
    pub fn read(path: &Path) -> Result<Option<Self>, Box<Report>> {
        if path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
            return Ok(None);
        }
        let source = SourceFile::read(path, LARGEST_LOCK)?;
        let problem = match serde_json::from_str::<Self>(&source.text) {
            Ok(lock) if lock.version == VERSION => return Ok(Some(lock)),
            Ok(_) => Diagnostic::error("another version of sidecall has written this file"),
            Err(cause) => Diagnostic::error(format!("the file is damaged: {cause}")),
        };
        Err(Report::single(source, problem.help("restore it, or run `sidecall lock`")))
    }

    /// Replaces the file in one step, so that no sidecar reads half of it.
    pub fn write(&self, path: &Path) -> io::Result<()> {
        let folder = path.parent().unwrap_or(path);
        // As for any new file, the umask narrows these. A temporary file's default is 0o600.
        let permissions = PermissionsExt::from_mode(0o666);
        let mut file = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?;
        writeln!(file, "{}", serde_json::to_string_pretty(self)?)?;
        file.persist(path)?;
        Ok(())
    }
}

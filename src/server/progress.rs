//! A tool's report of progress, for the protocols that want a number and a message.

use crate::json::{Document, Kind, Node};
use crate::protocol::Json;

/// A tool may report any JSON. A number, a text and MCP's `{progress, total, message}` are
/// understood.
pub struct ProgressReport {
    pub progress: Option<f64>,
    pub total: Option<f64>,
    pub message: Option<String>,
}

impl ProgressReport {
    pub fn read(value: &Json) -> Self {
        let document = Document::parse(value.text());
        let root = document.root();
        let message = root.as_str().or_else(|| root.get("message")?.as_str());
        Self {
            progress: number(root).or_else(|| number(root.get("progress")?)),
            total: root.get("total").and_then(number),
            message: message.map(String::from),
        }
    }
}

fn number(node: Node) -> Option<f64> {
    let digits = (node.kind() == Kind::Number).then(|| node.text())?;
    digits.parse().ok().filter(|number: &f64| number.is_finite())
}

//! An `envFile`, as editors read it: a value is the text that is written. Rust's dotenv crates read
//! it as a shell would, and make `pa` of `pa$word`.

use std::path::Path;

use indexmap::IndexMap;

use crate::config::credentials::is_variable_name;
use crate::config::document::LARGEST_FILE;
use crate::diagnostic::SourceFile;

/// The error quotes nothing from the file, which holds credentials.
pub fn read(path: &Path) -> Result<IndexMap<String, String>, String> {
    let file = SourceFile::read(path, LARGEST_FILE).map_err(|report| report.to_error().message)?;
    parse(&file.text).map_err(|line| format!("line {line} of {} is not NAME=value", path.display()))
}

/// The error is the number of a line that is not `NAME=value`.
pub fn parse(text: &str) -> Result<IndexMap<String, String>, usize> {
    let (mut variables, mut lines) = (IndexMap::new(), (1..).zip(text.lines()));
    while let Some((number, line)) = lines.next() {
        let line = line.trim_start();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let (name, written) =
            line.strip_prefix("export ").unwrap_or(line).split_once('=').ok_or(number)?;
        let (name, written) = (name.trim(), written.trim_start());
        let value = match written.chars().next() {
            Some(quote @ ('"' | '\'' | '`')) => {
                // A quoted value goes on over the lines up to its closing quote.
                let (mut inside, mut rest) = (String::new(), &written[1..]);
                while !rest.contains(quote) {
                    inside.extend([rest, "\n"]);
                    rest = lines.next().ok_or(number)?.1;
                }
                inside += rest.split(quote).next().unwrap_or_default();
                if quote == '"' { inside.replace(r"\n", "\n") } else { inside }
            }
            _ => written.split(" #").next().unwrap_or_default().trim_end().to_owned(),
        };
        if !is_variable_name(name) || value.contains('\0') {
            return Err(number);
        }
        variables.insert(name.to_owned(), value);
    }
    Ok(variables)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_what_is_written() {
        for (line, value) in [
            ("A=pa$word#1", "pa$word#1"),
            (r#"A={"a":1}"#, r#"{"a":1}"#),
            (r"export A = it's a\b # why", r"it's a\b"),
            ("A=\"$a # \\n\r\nb\" # why\r\n", "$a # \n\nb"),
            ("# why\n\nA=", ""),
        ] {
            assert_eq!(parse(line).unwrap()["A"], value);
        }
        assert_eq!((parse("A=1\nB"), parse("\nA='open\nB=1")), (Err(2), Err(2)));
    }

    #[test]
    fn a_quoted_value_may_have_a_million_lines() {
        let lines = "x\n".repeat(1 << 20);
        assert!(parse(&format!("A='{lines}'")).unwrap()["A"] == lines);
    }
}

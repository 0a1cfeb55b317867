//! libpq's password file, whose lines are `host:port:database:user:password`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// The file's text. As in libpq, a file that other users have any access to is ignored.
pub fn read(file: &Path) -> Option<String> {
    let is_private = fs::metadata(file).ok()?.permissions().mode() & 0o077 == 0;
    if !is_private {
        return None;
    }
    fs::read_to_string(file).ok()
}

/// The password on the first line that matches the `wanted` host, port, database and user.
pub fn password_in(text: &str, wanted: [&str; 4]) -> Option<String> {
    let matches = |fields: &Vec<String>| {
        wanted.iter().zip(fields).all(|(wanted, field)| field == "*" || field == wanted)
    };
    let mut matching = text.lines().map(fields_of).filter(matches);
    matching.find_map(|fields| fields.into_iter().nth(wanted.len()))
}

/// Splits a line at each colon. A backslash makes the next character literal.
fn fields_of(line: &str) -> Vec<String> {
    let mut fields = Vec::new();
    let mut field = String::new();
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => field.extend(characters.next()),
            ':' => fields.push(std::mem::take(&mut field)),
            other => field.push(other),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_whole_line_that_matches_gives_the_password() {
        let text = "db:5432:shop\nother:*:*:*:no\ndb:*:shop:me:a\\:b\\\\\n*:*:*:*:any";
        assert_eq!(password_in(text, ["db", "5432", "shop", "me"]).unwrap(), "a:b\\");
        assert_eq!(password_in(text, ["db", "5432", "shop", "you"]).unwrap(), "any");
        assert_eq!(password_in("db:*:*:me:x", ["db", "5432", "shop", "you"]), None);
    }
}

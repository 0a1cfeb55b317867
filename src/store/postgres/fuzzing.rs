//! What holds for any URL of a database, any password and any stored text. Nothing here connects
//! to a database.

use super::address::Address;
use super::encoding::{Param, unescape};
use super::passfile::password_in;

const PASSWORD: &str = "hunter2hunter2";

/// A password shows neither in the address nor in its error, whatever stands around it. The input
/// is a user's name, a line end, and what follows the password.
pub fn address(input: &str) {
    if input.contains("hunter") {
        return;
    }
    let (user, rest) = input.split_once('\n').unwrap_or(("", input));
    let user = user.replace(['@', '/'], "");
    for url in [
        format!("postgresql://{user}:{PASSWORD}@{rest}"),
        format!("postgresql://{user}?password={PASSWORD}&{rest}"),
    ] {
        let shown = match Address::parse(&url) {
            Ok(address) => address.to_string(),
            Err(error) => error.to_string(),
        };
        assert!(!shown.contains(PASSWORD), "{shown}");
    }
}

/// Any user and password can be written in a password file, and no other user gets that password.
pub fn passfile(text: &str) {
    let text = text.replace(['\r', '\n'], "");
    let (user, password) = text.split_at(text.floor_char_boundary(text.len() / 2));
    let quoted = |field: &str| field.replace('\\', r"\\").replace(':', r"\:");
    let line = format!("*:5432:*:{}:{}\r\n", quoted(user), quoted(password));
    let password_of = |user| password_in(&line, ["db", "5432", "shop", user]);
    assert_eq!(password_of(user).as_deref(), Some(password));
    assert_eq!(password_of("other").is_some(), user == "other" || user == "*");
}

/// A text is stored without the character 0, the same alone and in JSON, and is read back whole.
pub fn stored_text(text: &str) {
    let [Param::Text(Some(stored)), Param::Text(Some(json))] =
        [Param::text(text), Param::json(&text)]
    else {
        panic!("both are sent as text");
    };
    assert!(!stored.contains('\0'));
    assert_eq!(serde_json::from_str::<String>(&json).unwrap(), stored);
    assert_eq!(unescape(&stored), text);
}

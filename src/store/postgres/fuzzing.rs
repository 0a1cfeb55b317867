//! What holds for any URL of a database. Nothing here connects to one.

use super::address::Address;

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
        format!("postgresql://{}?password={PASSWORD}&{rest}", user.replace('?', "")),
    ] {
        let shown = match Address::parse(&url) {
            Ok(address) => address.to_string(),
            Err(error) => error.to_string(),
        };
        assert!(!shown.contains(PASSWORD), "{shown}");
    }
}

//! RE2's escapes for one character.

use super::error::{PatternError, invalid};
use super::scanner::Scanner;

/// Reads what follows a backslash, and gives the code point. It is not a `char`, because RE2
/// accepts a surrogate, which then matches nothing.
pub fn code(scanner: &mut Scanner) -> Result<u32, PatternError> {
    let Some(letter) = scanner.take_char() else {
        return invalid("it ends in a backslash", r"write \\ for a backslash");
    };
    let next_is_octal = scanner.rest.starts_with(|c: char| c.is_digit(8));
    match letter {
        '0' => Ok(octal(letter, scanner)),
        '1'..='7' if next_is_octal => Ok(octal(letter, scanner)),
        'x' => hexadecimal(scanner).ok_or(PatternError {
            cause: r"\x is not followed by a character's code",
            fix: r"write two digits, as in \x7F, or any code up to \x{10FFFF} in braces",
        }),
        'a' => Ok(0x07),
        't' => Ok(0x09),
        'n' => Ok(0x0A),
        'v' => Ok(0x0B),
        'f' => Ok(0x0C),
        'r' => Ok(0x0D),
        '1'..='9' | 'g' | 'k' => {
            invalid("RE2 has no back-references", "compare the parts with split() and ==")
        }
        'u' | 'U' => invalid(r"RE2 has no \u", r"write the code as in \x{20AC}"),
        'Z' => invalid(r"RE2 has no \Z", r"write \z for the end of the text"),
        _ if letter.is_ascii() && !letter.is_ascii_alphanumeric() => Ok(letter.into()),
        _ => invalid(
            "RE2 has no such escape in this place",
            r"remove the backslash, or write \\ for one",
        ),
    }
}

fn octal(first: char, scanner: &mut Scanner) -> u32 {
    let length =
        scanner.rest.bytes().take(2).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
    let (more, after) = scanner.rest.split_at(length);
    scanner.rest = after;
    let digits = [first].into_iter().chain(more.chars()).filter_map(|digit| digit.to_digit(8));
    digits.fold(0, |code, digit| code * 8 + digit)
}

fn hexadecimal(scanner: &mut Scanner) -> Option<u32> {
    let (digits, after) = if scanner.take("{") {
        scanner.rest.split_once('}')?
    } else {
        scanner.rest.split_at_checked(2)?
    };
    scanner.rest = after;
    let code = u32::from_str_radix(digits, 16).ok()?;
    (!digits.starts_with('+') && code <= char::MAX.into()).then_some(code)
}

//! RE2's escapes for one character.

use super::{Flaw, Rest, flaw};

/// Reads what follows a backslash. The code may be a surrogate's, which no text holds.
pub fn code(rest: &mut Rest) -> Result<u32, Flaw> {
    let Some(letter) = rest.take_char() else {
        return flaw("it ends in a backslash", r"write \\ for a backslash");
    };
    let next_is_octal = rest.0.starts_with(|c: char| c.is_digit(8));
    match letter {
        '0' => Ok(octal(letter, rest)),
        '1'..='7' if next_is_octal => Ok(octal(letter, rest)),
        'x' => hexadecimal(rest).ok_or(Flaw {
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
            flaw("RE2 has no back-references", "compare the parts with split() and ==")
        }
        'u' | 'U' => flaw(r"RE2 has no \u", r"write the code as in \x{20AC}"),
        'Z' => flaw(r"RE2 has no \Z", r"write \z for the end of the text"),
        _ if letter.is_ascii() && !letter.is_ascii_alphanumeric() => Ok(letter.into()),
        _ => flaw(
            "RE2 has no such escape in this place",
            r"remove the backslash, or write \\ for one",
        ),
    }
}

fn octal(first: char, rest: &mut Rest) -> u32 {
    let length = rest.0.bytes().take(2).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
    let (more, after) = rest.0.split_at(length);
    rest.0 = after;
    let digits = [first].into_iter().chain(more.chars()).filter_map(|digit| digit.to_digit(8));
    digits.fold(0, |code, digit| code * 8 + digit)
}

fn hexadecimal(rest: &mut Rest) -> Option<u32> {
    let (digits, after) =
        if rest.take("{") { rest.0.split_once('}')? } else { rest.0.split_at_checked(2)? };
    rest.0 = after;
    let code = u32::from_str_radix(digits, 16).ok()?;
    (!digits.starts_with('+') && code <= char::MAX.into()).then_some(code)
}

//! RE2's classes of characters, each written again as a class of the `regex` crate.

use super::error::{PatternError, invalid};
use super::escape;
use super::scanner::Scanner;

/// Matches no character.
const NOTHING: &str = "[a&&b]";

const POSIX_NAMES: &str =
    "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";

/// RE2's Unicode classes, as it spells them. `C`, `Cs` and `Any` are in [`unicode`].
const CATEGORIES: &str = "Cc Cf Co L Ll Lm Lo Lt Lu M Mc Me Mn N Nd Nl No P Pc Pd Pe Pf Pi Po Ps \
    S Sc Sk Sm So Z Zl Zp Zs";
const SCRIPTS: &str = "\
    Adlam Ahom Anatolian_Hieroglyphs Arabic Armenian Avestan Balinese Bamum Bassa_Vah Batak \
    Bengali Bhaiksuki Bopomofo Brahmi Braille Buginese Buhid Canadian_Aboriginal Carian \
    Caucasian_Albanian Chakma Cham Cherokee Chorasmian Common Coptic Cuneiform Cypriot \
    Cypro_Minoan Cyrillic Deseret Devanagari Dives_Akuru Dogra Duployan Egyptian_Hieroglyphs \
    Elbasan Elymaic Ethiopic Georgian Glagolitic Gothic Grantha Greek Gujarati Gunjala_Gondi \
    Gurmukhi Han Hangul Hanifi_Rohingya Hanunoo Hatran Hebrew Hiragana Imperial_Aramaic \
    Inherited Inscriptional_Pahlavi Inscriptional_Parthian Javanese Kaithi Kannada Katakana Kawi \
    Kayah_Li Kharoshthi Khitan_Small_Script Khmer Khojki Khudawadi Lao Latin Lepcha Limbu \
    Linear_A Linear_B Lisu Lycian Lydian Mahajani Makasar Malayalam Mandaic Manichaean Marchen \
    Masaram_Gondi Medefaidrin Meetei_Mayek Mende_Kikakui Meroitic_Cursive Meroitic_Hieroglyphs \
    Miao Modi Mongolian Mro Multani Myanmar Nabataean Nag_Mundari Nandinagari New_Tai_Lue Newa \
    Nko Nushu Nyiakeng_Puachue_Hmong Ogham Ol_Chiki Old_Hungarian Old_Italic Old_North_Arabian \
    Old_Permic Old_Persian Old_Sogdian Old_South_Arabian Old_Turkic Old_Uyghur Oriya Osage \
    Osmanya Pahawh_Hmong Palmyrene Pau_Cin_Hau Phags_Pa Phoenician Psalter_Pahlavi Rejang Runic \
    Samaritan Saurashtra Sharada Shavian Siddham SignWriting Sinhala Sogdian Sora_Sompeng \
    Soyombo Sundanese Syloti_Nagri Syriac Tagalog Tagbanwa Tai_Le Tai_Tham Tai_Viet Takri Tamil \
    Tangsa Tangut Telugu Thaana Thai Tibetan Tifinagh Tirhuta Toto Ugaritic Vai Vithkuqi Wancho \
    Warang_Citi Yezidi Yi Zanabazar_Square";

/// Reads a named class, such as `\d` or `\p{Greek}`, if one comes next.
pub fn named(scanner: &mut Scanner) -> Result<Option<String>, PatternError> {
    let [b'\\', letter, ..] = *scanner.rest.as_bytes() else { return Ok(None) };
    if !b"dswp".contains(&letter.to_ascii_lowercase()) {
        return Ok(None);
    }
    scanner.rest = &scanner.rest[2..];
    let members = match letter.to_ascii_lowercase() {
        b'd' => "0-9".to_owned(),
        b's' => r"\t\n\f\r\x20".to_owned(),
        b'w' => "0-9A-Za-z_".to_owned(),
        _ => unicode(scanner).ok_or(PatternError {
            cause: "RE2 has no such Unicode class",
            fix: r"name a category or a script in its exact spelling, as in \pL, \p{Lu} or \p{Greek}",
        })?,
    };
    let negation = if letter.is_ascii_uppercase() { "^" } else { "" };
    Ok(Some(format!("[{negation}{members}]")))
}

fn unicode(scanner: &mut Scanner) -> Option<String> {
    let (name, after) = if scanner.take("{") {
        scanner.rest.split_once('}')?
    } else {
        scanner.rest.split_at_checked(1)?
    };
    scanner.rest = after;
    let (negation, name) = name.strip_prefix('^').map_or(("", name), |name| ("^", name));
    let members = match name {
        "Any" => r"\x00-\x{10FFFF}".to_owned(),
        // Without the unassigned characters, unlike Unicode's own.
        "C" => r"\p{Cc}\p{Cf}\p{Co}".to_owned(),
        "Cs" => NOTHING.to_owned(),
        _ if is_among(name, CATEGORIES) => format!(r"\p{{gc={name}}}"),
        _ if is_among(name, SCRIPTS) => format!(r"\p{{sc={name}}}"),
        _ => return None,
    };
    Some(format!("[{negation}{members}]"))
}

/// Reads what follows a `[`, up to its `]`. Gives the class, and how many named classes are in it.
pub fn bracketed(scanner: &mut Scanner) -> Result<(String, usize), PatternError> {
    let negation = if scanner.take("^") { "^" } else { "" };
    let (mut members, mut named_classes) = (String::new(), 0);
    // A `]` that comes first is a member.
    while members.is_empty() || !scanner.take("]") {
        if let Some(class) = posix(scanner)? {
            members += &class;
        } else if let Some(class) = named(scanner)? {
            members += &class;
            named_classes += 1;
        } else {
            let low = member(scanner)?;
            let is_range = !scanner.rest.starts_with("-]") && scanner.take("-");
            let high = if is_range { member(scanner)? } else { low };
            if high < low {
                return invalid(
                    "a range in a class runs backwards",
                    r"swap its ends, or write \- for a hyphen",
                );
            }
            members += &range(low, high);
        }
    }
    Ok((format!("[{negation}{members}]"), named_classes))
}

fn member(scanner: &mut Scanner) -> Result<u32, PatternError> {
    match scanner.take_char() {
        Some('\\') => escape::code(scanner),
        Some(character) => Ok(character.into()),
        None => invalid("unclosed class", r"add a ], or write \[ for a bracket"),
    }
}

fn posix(scanner: &mut Scanner) -> Result<Option<String>, PatternError> {
    let Some((name, after)) =
        scanner.rest.strip_prefix("[:").and_then(|text| text.split_once(":]"))
    else {
        return Ok(None);
    };
    if !is_among(name.strip_prefix('^').unwrap_or(name), POSIX_NAMES) {
        return invalid(
            "RE2 has no such [:class:]",
            r"name one such as [:alpha:], or write \[ for a bracket",
        );
    }
    scanner.rest = after;
    Ok(Some(format!("[:{name}:]")))
}

/// The characters from `low` to `high`, as members of a class. Surrogates are no characters.
pub fn range(low: u32, high: u32) -> String {
    let low = char::from_u32(low).unwrap_or('\u{E000}');
    let high = char::from_u32(high).unwrap_or('\u{D7FF}');
    if low > high {
        return NOTHING.to_owned();
    }
    format!(r"\x{{{:X}}}-\x{{{:X}}}", u32::from(low), u32::from(high))
}

fn is_among(name: &str, names: &str) -> bool {
    names.split(' ').any(|known| known == name)
}

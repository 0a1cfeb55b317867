//! RE2's classes of characters, each written again as a class of the `regex` crate.

use super::{Flaw, Rest, escape, flaw};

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

/// Reads `\d`, `\p{Greek}` or one of their kin, if that comes next.
pub fn named(rest: &mut Rest) -> Result<Option<String>, Flaw> {
    let [b'\\', letter, ..] = *rest.0.as_bytes() else { return Ok(None) };
    if !b"dswp".contains(&letter.to_ascii_lowercase()) {
        return Ok(None);
    }
    rest.0 = &rest.0[2..];
    let members = match letter.to_ascii_lowercase() {
        b'd' => "0-9".to_owned(),
        b's' => r"\t\n\f\r\x20".to_owned(),
        b'w' => "0-9A-Za-z_".to_owned(),
        _ => unicode(rest).ok_or(Flaw {
            cause: "RE2 has no such Unicode class",
            fix: r"name a category or a script in its exact spelling, as in \pL, \p{Lu} or \p{Greek}",
        })?,
    };
    let negation = if letter.is_ascii_uppercase() { "^" } else { "" };
    Ok(Some(format!("[{negation}{members}]")))
}

fn unicode(rest: &mut Rest) -> Option<String> {
    let (name, after) =
        if rest.take("{") { rest.0.split_once('}')? } else { rest.0.split_at_checked(1)? };
    rest.0 = after;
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

/// Reads what follows a `[`, up to its `]`. Gives the class, and how many named ones are in it.
pub fn bracketed(rest: &mut Rest) -> Result<(String, usize), Flaw> {
    let negation = if rest.take("^") { "^" } else { "" };
    let (mut members, mut named_classes) = (String::new(), 0);
    // A `]` that comes first is a member.
    while members.is_empty() || !rest.take("]") {
        if let Some(class) = posix(rest)? {
            members += &class;
        } else if let Some(class) = named(rest)? {
            members += &class;
            named_classes += 1;
        } else {
            let low = member(rest)?;
            let is_range = !rest.0.starts_with("-]") && rest.take("-");
            let high = if is_range { member(rest)? } else { low };
            if high < low {
                return flaw(
                    "a range in a class runs backwards",
                    r"swap its ends, or write \- for a hyphen",
                );
            }
            members += &range(low, high);
        }
    }
    Ok((format!("[{negation}{members}]"), named_classes))
}

fn member(rest: &mut Rest) -> Result<u32, Flaw> {
    match rest.take_char() {
        Some('\\') => escape::code(rest),
        Some(character) => Ok(character.into()),
        None => flaw("unclosed class", r"add a ], or write \[ for a bracket"),
    }
}

fn posix(rest: &mut Rest) -> Result<Option<String>, Flaw> {
    let Some((name, after)) = rest.0.strip_prefix("[:").and_then(|text| text.split_once(":]"))
    else {
        return Ok(None);
    };
    if !is_among(name.strip_prefix('^').unwrap_or(name), POSIX_NAMES) {
        return flaw(
            "RE2 has no such [:class:]",
            r"name one such as [:alpha:], or write \[ for a bracket",
        );
    }
    rest.0 = after;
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

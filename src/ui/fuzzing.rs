//! What holds for the edit form of any arguments, under any schema.

use super::edit::{EditForm, PostedFields};
use crate::json::{self, Document};
use crate::protocol::Json;

/// A form that is sent back untouched changes nothing. Whatever is typed in it gives JSON, or an
/// error beside a field. The input has a line each for the arguments, the schema and every field.
pub fn edit_form(input: &str) {
    let mut lines = input.split('\n');
    let mut next_json = || json::parse(lines.next()?).ok();
    let Some(arguments) = next_json().filter(|arguments| arguments.is_object()) else { return };
    let (arguments, schema) = (Json::of(&arguments), next_json().unwrap_or_default());
    let form = |typed: &PostedFields| EditForm::new(&arguments, &schema, &[], typed);

    let shown = form(&PostedFields::new()).fields;
    let untouched = shown.iter().map(|field| (field.name.clone(), field.text.clone())).collect();
    let edit = form(&untouched).edit.unwrap();
    let sent = Document::parse(arguments.text());
    assert!(Document::parse_strictly(edit.text()).unwrap().root().is_same_as(sent.root()));

    let mut typed = PostedFields::new();
    for (field, text) in shown.iter().zip(lines) {
        let removal = field.removals.first().filter(|_| text == "remove");
        typed.insert(removal.map_or(&field.name, |removal| &removal.name).clone(), text.to_owned());
    }
    let form = form(&typed);
    match form.edit {
        Some(edit) => _ = serde_json::from_str::<serde::de::IgnoredAny>(edit.text()).unwrap(),
        None if arguments.text() == "{}" => {}
        None => assert!(form.fields.iter().any(|field| !field.errors.is_empty())),
    }
}

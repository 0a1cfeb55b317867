//! The form in which arguments are changed: from their parts to fields, and from what was typed back
//! to JSON. A field that was left alone keeps its value exactly.

mod input;

use std::collections::HashMap;
use std::mem::discriminant;

use serde_json::Value;

pub use self::input::InputKind;
use super::arguments::ArgumentPart;
use crate::json::{Document, Kind, pointer_step};
use crate::protocol::{Issue, Json};

/// What was posted, by the names of the fields.
pub type PostedFields = HashMap<String, String>;

pub struct FormField {
    pub name: String,
    pub label: String,
    pub help: String,
    pub input: InputKind,
    pub text: String,
    pub errors: Vec<String>,
    /// The checkboxes of the list items whose last field this is.
    pub removals: Vec<Removal>,
    /// The field's JSON pointer in the edited arguments. That differs from its place in the form
    /// once an earlier item has been removed.
    path_in_edit: String,
}

/// A checkbox that removes an item from its list.
pub struct Removal {
    pub name: String,
    pub label: String,
    pub is_checked: bool,
}

pub struct EditForm {
    pub fields: Vec<FormField>,
    /// The edited arguments. `None` if what was typed in some field cannot be read.
    pub edit: Option<Json>,
}

struct FormBuilder<'a> {
    typed: &'a PostedFields,
    fixed: &'a [String],
    fields: Vec<FormField>,
}

impl EditForm {
    pub fn new(arguments: &Json, schema: &Value, fixed: &[String], typed: &PostedFields) -> Self {
        let document = Document::parse(arguments.text());
        let mut builder = FormBuilder { typed, fixed, fields: Vec::new() };
        let text = builder.add(&ArgumentPart::root(document.root(), schema), "");
        let has_errors = builder.fields.iter().any(|field| !field.errors.is_empty());
        let edit = if has_errors { None } else { text.map(Json::from_text) };
        Self { edit, fields: builder.fields }
    }

    /// What would have to be typed in this form to get `other`'s values. `None` if `other` has
    /// different fields.
    pub fn typed_for(&self, other: Self) -> Option<PostedFields> {
        let is_alike = |(own, other): (&FormField, &FormField)| {
            own.label == other.label && discriminant(&own.input) == discriminant(&other.input)
        };
        let are_alike = self.fields.len() == other.fields.len()
            && self.fields.iter().zip(&other.fields).all(is_alike);
        are_alike.then(|| other.fields.into_iter().map(|field| (field.name, field.text)).collect())
    }

    /// Puts each issue beside its field, and gives back the issues that belong to no field.
    pub fn attach_issues<'i>(&mut self, issues: &'i [Issue]) -> Vec<&'i Issue> {
        let mut unplaced = Vec::new();
        for issue in issues {
            let holds = |field: &&mut FormField| {
                let rest = issue.path.strip_prefix(&field.path_in_edit);
                rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            };
            match self.fields.iter_mut().rfind(holds) {
                Some(field) => field.errors.push(issue.message.clone()),
                None => unplaced.push(issue),
            }
        }
        unplaced
    }
}

impl FormBuilder<'_> {
    /// Adds the fields of a part, and gives the part's JSON after the edit. `None` leaves the part
    /// out.
    fn add(&mut self, part: &ArgumentPart, path_in_edit: &str) -> Option<String> {
        let is_fixed =
            self.fixed.iter().any(|name| path_in_edit == format!("/{}", pointer_step(name)));
        if is_fixed {
            return self.add_field(part, InputKind::Locked("Set by the tool"), path_in_edit);
        }
        if part.parts.is_empty() {
            return self.add_field(part, InputKind::of(part), path_in_edit);
        }
        let mut texts = Vec::new();
        for inner in &part.parts {
            let text = match &inner.key {
                Some(key) => {
                    let value = self.add(inner, &format!("{path_in_edit}/{}", pointer_step(key)));
                    value.map(|value| format!("{}:{value}", Json::of(key).text()))
                }
                None => self.add_item(inner, &format!("{path_in_edit}/{}", texts.len())),
            };
            texts.extend(text);
        }
        let is_array = part.node.is_some_and(|node| node.kind() == Kind::Array);
        let (open, close) = if is_array { ('[', ']') } else { ('{', '}') };
        Some(format!("{open}{}{close}", texts.join(",")))
    }

    fn add_item(&mut self, item: &ArgumentPart, path_in_edit: &str) -> Option<String> {
        let first = self.fields.len();
        let text = self.add(item, path_in_edit);
        if item.node.is_none() {
            return text;
        }
        let last = self.fields.last_mut()?;
        let name = format!("{}-remove-{}", last.name, last.removals.len());
        let is_checked = self.typed.contains_key(&name);
        last.removals.push(Removal { name, label: item.label.clone(), is_checked });
        if !is_checked {
            return text;
        }
        // What was typed in an item that is removed does not have to be readable.
        for field in &mut self.fields[first..] {
            field.errors.clear();
        }
        None
    }

    fn add_field(
        &mut self,
        part: &ArgumentPart,
        input: InputKind,
        path_in_edit: &str,
    ) -> Option<String> {
        let name = format!("field-{}", self.fields.len());
        let initial = input.text_of(part.node);
        let text = self.typed.get(&name).unwrap_or(&initial).clone();
        let read = if text == initial || matches!(input, InputKind::Locked(_)) {
            Ok(part.node.map(|node| node.text().to_owned()))
        } else {
            input.read(&text, part)
        };
        let (value, errors) = match read {
            Ok(value) => (value, Vec::new()),
            Err(error) => (None, vec![error]),
        };
        self.fields.push(FormField {
            name,
            label: if part.label.is_empty() { "Arguments".to_owned() } else { part.label.clone() },
            help: part.help.clone(),
            input,
            text,
            errors,
            removals: Vec::new(),
            path_in_edit: path_in_edit.to_owned(),
        });
        value
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn edit_of(arguments: &str, schema: &Value, typed: &[(&str, &str)]) -> EditForm {
        let typed = typed.iter().map(|(name, text)| (name.to_string(), text.to_string())).collect();
        EditForm::new(&Json::from_text(arguments.to_owned()), schema, &[], &typed)
    }

    #[test]
    fn an_issue_finds_its_field_after_an_item_was_taken_out() {
        let typed = [("field-0-remove-0", "on"), ("field-1", "2,50")];
        let mut form = edit_of(r#"{"a/b": [1, 2, 3.10]}"#, &Value::Null, &typed);
        assert_eq!(form.edit.as_ref().unwrap().text(), r#"{"a/b":[2.50,3.10]}"#);
        let issue = |path: &str| Issue { path: path.into(), message: "no".into() };
        assert_eq!(form.attach_issues(&[issue("/a~1b/0"), issue("/a~1b")]), [&issue("/a~1b")]);
        assert_eq!(form.fields.iter().map(|it| it.errors.len()).collect::<Vec<_>>(), [0, 1, 0]);
    }

    #[test]
    fn a_field_is_read_by_its_schema() {
        let schema = json!({"type": "object", "properties": {
            "n": {"type": "number"}, "note": {"type": ["string", "null"]}, "more": {"type": "boolean"}}});
        let edit = |typed: &[_]| edit_of(r#"{"n": 1, "note": "x"}"#, &schema, typed).edit;
        let typed = [("field-0", " 1e400 "), ("field-1", ""), ("field-2", "true")];
        assert_eq!(edit(&typed).unwrap().text(), r#"{"n":1e400,"note":null,"more":true}"#);
        for unclear in ["1,000", "1.000,50", "1,\"b\":2", "ten", "01"] {
            assert!(edit(&[("field-0", unclear)]).is_none(), "{unclear}");
        }
    }

    fn any_json() -> impl Strategy<Value = Value> {
        let text = "[a *<\r\n\t\u{202e}é/~]{0,4}";
        let leaf = prop_oneof![
            text.prop_map(Value::from),
            any::<f64>().prop_map(Value::from),
            any::<Option<bool>>().prop_map(Value::from),
        ];
        leaf.prop_recursive(8, 40, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((text, inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_form_that_is_sent_as_it_was_shown_changes_nothing(value in any_json()) {
            let arguments = json!({"value": value}).to_string();
            let fields = edit_of(&arguments, &Value::Null, &[]).fields;
            prop_assert!(!fields.iter().any(|it| crate::ui::escape::has_spelt_out(&it.text)));
            let typed: Vec<_> = fields.iter().map(|it| (&*it.name, &*it.text)).collect();
            let edit = edit_of(&arguments, &Value::Null, &typed).edit.unwrap();
            prop_assert!(Document::parse(edit.text()).root().is_same_as(Document::parse(&arguments).root()));
        }
    }
}

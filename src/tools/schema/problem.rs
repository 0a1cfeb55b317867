//! Turning the validator's errors into problems that a model can act on. Of a union's branches,
//! only the one that the model probably meant is reported.

use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use jsonschema::{JsonType, ValidationError};
use serde_json::Value;

use crate::json::{child_pointer, pointer_segments};

/// One thing that is wrong at `path`, a JSON pointer. It holds no value from the arguments.
#[derive(Debug, Clone, PartialEq)]
pub struct SchemaProblem {
    pub path: String,
    pub violation: Violation,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Violation {
    Missing,
    Unknown,
    Fixed,
    /// The value is of none of these types, and equals none of these values.
    Mismatch {
        types: Vec<JsonType>,
        values: Vec<Value>,
    },
    /// The rest of a sentence that starts with the value's name.
    Other(String),
}

impl SchemaProblem {
    pub fn at_key(parent: &str, key: &str, violation: Violation) -> Self {
        Self { path: child_pointer(parent, key), violation }
    }

    /// The keys and indices on the way to the value.
    pub fn segments(&self) -> Vec<String> {
        pointer_segments(&self.path)
    }
}

pub fn problems(error: &ValidationError) -> Vec<SchemaProblem> {
    let path = error.instance_path().as_str();
    let here = |violation| vec![SchemaProblem { path: path.to_owned(), violation }];
    let mismatch = |types, values| here(Violation::Mismatch { types, values });
    match error.kind() {
        Kind::Required { property } => {
            vec![SchemaProblem::at_key(
                path,
                property.as_str().unwrap_or_default(),
                Violation::Missing,
            )]
        }
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
            unexpected
                .iter()
                .map(|key| SchemaProblem::at_key(path, key, Violation::Unknown))
                .collect()
        }
        Kind::Type { kind: TypeKind::Single(only) } => mismatch(vec![*only], Vec::new()),
        Kind::Type { kind: TypeKind::Multiple(types) } => {
            mismatch(types.iter().collect(), Vec::new())
        }
        Kind::Constant { expected_value } => mismatch(Vec::new(), vec![(**expected_value).clone()]),
        Kind::Enum { options } => {
            mismatch(Vec::new(), options.as_array().cloned().unwrap_or_default())
        }
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => of_union(
            path,
            context.iter().map(|errors| gather(errors.iter().flat_map(problems))).collect(),
        ),
        other => here(Violation::Other(demand(other))),
    }
}

/// Collects problems without repeats. Of two mismatches at one place, it keeps the one that lists
/// the allowed values, which tells more than their type.
pub fn gather(all: impl Iterator<Item = SchemaProblem>) -> Vec<SchemaProblem> {
    let mut kept: Vec<SchemaProblem> = Vec::new();
    for problem in all {
        let Some(last) = kept.last_mut().filter(|last| last.path == problem.path) else {
            kept.push(problem);
            continue;
        };
        match (&last.violation, &problem.violation) {
            (Violation::Mismatch { .. }, Violation::Mismatch { values, .. })
                if values.is_empty() => {}
            (Violation::Mismatch { .. }, Violation::Mismatch { .. }) => *last = problem,
            (earlier, later) if earlier == later => {}
            _ => kept.push(problem),
        }
    }
    kept
}

/// The problems to report for a union at `path`, from those of each of its branches.
fn of_union(path: &str, branches: Vec<Vec<SchemaProblem>>) -> Vec<SchemaProblem> {
    // A branch of another type was not meant. If all are, the model is told every allowed type.
    let (candidates, of_other_types): (Vec<_>, Vec<_>) =
        branches.into_iter().partition(|branch| mismatch_at(branch, path).is_none());
    if candidates.is_empty() {
        return merged(path, &of_other_types).into_iter().collect();
    }

    // If each branch lacks only one key, the model can choose which to add.
    let missing: Option<Vec<_>> =
        candidates.iter().map(|branch| only_missing_key(branch, path)).collect();
    if let Some(keys) = missing.filter(|keys| keys.iter().any(|key| *key != keys[0])) {
        let violation = Violation::Other(format!("must have '{}'", keys.join("' or '")));
        return vec![SchemaProblem { path: path.to_owned(), violation }];
    }

    // A tag is a property with one allowed value. If it fits no branch, the model is told all tags.
    let is_wrong_tag = |problem: &SchemaProblem| {
        problem.path.rsplit_once('/').is_some_and(|(parent, _)| parent == path)
            && matches!(&problem.violation, Violation::Mismatch { values, .. } if values.len() == 1)
    };
    if candidates.len() > 1 {
        let mut tags = candidates[0].iter().filter(|problem| is_wrong_tag(problem));
        if let Some(no_such_tag) = tags.find_map(|tag| merged(&tag.path, &candidates)) {
            return vec![no_such_tag];
        }
    }

    // Otherwise the closest branch was meant: by its tag, then by its keys, then by its problems.
    let distance = |branch: &Vec<SchemaProblem>| {
        let wrong_keys = branch
            .iter()
            .filter(|problem| matches!(problem.violation, Violation::Missing | Violation::Unknown));
        (branch.iter().any(is_wrong_tag), wrong_keys.count(), branch.len())
    };
    candidates.into_iter().min_by_key(distance).unwrap_or_default()
}

fn only_missing_key<'a>(branch: &'a [SchemaProblem], parent: &str) -> Option<&'a str> {
    let [SchemaProblem { path, violation: Violation::Missing }] = branch else { return None };
    path.rsplit_once('/').filter(|(at, _)| *at == parent).map(|(_, key)| key)
}

fn mismatch_at<'a>(
    branch: &'a [SchemaProblem],
    path: &str,
) -> Option<(&'a [JsonType], &'a [Value])> {
    branch.iter().find_map(|problem| match &problem.violation {
        Violation::Mismatch { types, values } if problem.path == path => {
            Some((&types[..], &values[..]))
        }
        _ => None,
    })
}

/// One mismatch with everything that the branches allow at `path`. `None` unless each of them has a
/// mismatch there.
fn merged(path: &str, branches: &[Vec<SchemaProblem>]) -> Option<SchemaProblem> {
    let (mut types, mut values) = (Vec::new(), Vec::new());
    for branch in branches {
        let (more_types, more_values) = mismatch_at(branch, path)?;
        for kind in more_types {
            if !types.contains(kind) {
                types.push(*kind);
            }
        }
        values.extend_from_slice(more_values);
    }
    Some(SchemaProblem { path: path.to_owned(), violation: Violation::Mismatch { types, values } })
}

/// What the schema asks for, as the rest of a sentence that starts with the value's name.
fn demand(kind: &Kind) -> String {
    let counted =
        |limit: u64, noun: &str| format!("{limit} {noun}{}", if limit == 1 { "" } else { "s" });
    match kind {
        Kind::Minimum { limit } => format!("must be {limit} or more"),
        Kind::Maximum { limit } => format!("must be {limit} or less"),
        Kind::ExclusiveMinimum { limit } => format!("must be more than {limit}"),
        Kind::ExclusiveMaximum { limit } => format!("must be less than {limit}"),
        Kind::MultipleOf { multiple_of } => format!("must be a multiple of {multiple_of}"),
        Kind::MinLength { limit } => format!("must have at least {}", counted(*limit, "character")),
        Kind::MaxLength { limit } => format!("must have at most {}", counted(*limit, "character")),
        Kind::MinItems { limit } => format!("must have at least {}", counted(*limit, "item")),
        Kind::MaxItems { limit } => format!("must have at most {}", counted(*limit, "item")),
        Kind::AdditionalItems { limit } => {
            format!("must have at most {}", counted(*limit as u64, "item"))
        }
        Kind::MinProperties { limit } => format!("must have at least {}", counted(*limit, "key")),
        Kind::MaxProperties { limit } => format!("must have at most {}", counted(*limit, "key")),
        Kind::MinContains { limit } => {
            format!("must have at least {} fitting 'contains'", counted(*limit, "item"))
        }
        Kind::MaxContains { limit } => {
            format!("must have at most {} fitting 'contains'", counted(*limit, "item"))
        }
        Kind::Contains => "must have an item that fits the schema's 'contains'".into(),
        Kind::UniqueItems => "must not hold the same item twice".into(),
        Kind::UnevaluatedItems { .. } => "has more items than the schema describes".into(),
        Kind::Pattern { pattern } => format!("must match the pattern {pattern}"),
        Kind::BacktrackLimitExceeded { .. } => "takes too long to match against its pattern".into(),
        Kind::PropertyNames { error } => {
            match problems(error).pop().map(|problem| problem.violation) {
                Some(Violation::Other(demand)) => format!("has a key that {demand}"),
                _ => "has a key that the schema's 'propertyNames' does not allow".into(),
            }
        }
        Kind::FalseSchema => "must be left out".into(),
        Kind::Not { schema } => format!("must not fit {schema}"),
        Kind::OneOfMultipleValid { .. } => {
            "must fit exactly one of its alternatives, not several".into()
        }
        other => format!("does not fit the schema's '{}'", other.keyword()),
    }
}

//! The validator's errors, boiled down to problems that a model can act on. Of a union's
//! branches, only the one that was meant is reported.

use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use jsonschema::{JsonType, ValidationError};
use serde_json::Value;

use super::outline::child_pointer;

/// One thing that is wrong at `path`, a JSON pointer. It holds no value from the arguments.
#[derive(Debug, Clone, PartialEq)]
pub struct Problem {
    pub path: String,
    pub fault: Fault,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Fault {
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

impl Problem {
    pub fn at_key(parent: &str, key: &str, fault: Fault) -> Self {
        Self { path: child_pointer(parent, key), fault }
    }

    /// The keys and indices on the way to the value.
    pub fn segments(&self) -> Vec<String> {
        self.path.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~")).collect()
    }
}

pub fn problems(error: &ValidationError) -> Vec<Problem> {
    let path = error.instance_path().as_str();
    let here = |fault| vec![Problem { path: path.to_owned(), fault }];
    let mismatch = |types, values| here(Fault::Mismatch { types, values });
    match error.kind() {
        Kind::Required { property } => {
            vec![Problem::at_key(path, property.as_str().unwrap_or_default(), Fault::Missing)]
        }
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
            unexpected.iter().map(|key| Problem::at_key(path, key, Fault::Unknown)).collect()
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
        other => here(Fault::Other(demand(other))),
    }
}

/// Keeps the most telling of the mismatches at one place: a list of values beats their type.
pub fn gather(all: impl Iterator<Item = Problem>) -> Vec<Problem> {
    let mut kept: Vec<Problem> = Vec::new();
    for problem in all {
        match (kept.last_mut().filter(|last| last.path == problem.path), &problem.fault) {
            (Some(last), _) if *last == problem => {}
            (
                Some(Problem { fault: last @ Fault::Mismatch { .. }, .. }),
                Fault::Mismatch { values, .. },
            ) => {
                if !values.is_empty() {
                    *last = problem.fault;
                }
            }
            _ => kept.push(problem),
        }
    }
    kept
}

fn of_union(path: &str, branches: Vec<Vec<Problem>>) -> Vec<Problem> {
    // A branch of another type was not meant, and neither was one with another tag.
    let (near, far): (Vec<_>, Vec<_>) =
        branches.into_iter().partition(|branch| mismatch_at(branch, path).is_none());
    if near.is_empty() {
        return merged(path, &far).into_iter().collect();
    }
    let lacks: Option<Vec<_>> = near.iter().map(|branch| only_missing_key(branch, path)).collect();
    if let Some(keys) = lacks.filter(|keys| keys.iter().any(|key| *key != keys[0])) {
        let fault = Fault::Other(format!("must have '{}'", keys.join("' or '")));
        return vec![Problem { path: path.to_owned(), fault }];
    }
    let is_tag = |problem: &&Problem| {
        problem.path.rsplit_once('/').is_some_and(|(parent, _)| parent == path)
            && matches!(&problem.fault, Fault::Mismatch { values, .. } if values.len() == 1)
    };
    let mut tags = near[0].iter().filter(is_tag).filter(|_| near.len() > 1);
    if let Some(no_such_tag) = tags.find_map(|tag| merged(&tag.path, &near)) {
        return vec![no_such_tag];
    }
    let distance = |branch: &Vec<Problem>| {
        let foreign = branch
            .iter()
            .filter(|problem| matches!(problem.fault, Fault::Missing | Fault::Unknown));
        (branch.iter().any(|problem| is_tag(&problem)), foreign.count(), branch.len())
    };
    near.into_iter().min_by_key(distance).unwrap_or_default()
}

fn only_missing_key<'a>(branch: &'a [Problem], parent: &str) -> Option<&'a str> {
    let [Problem { path, fault: Fault::Missing }] = branch else { return None };
    path.rsplit_once('/').filter(|(at, _)| *at == parent).map(|(_, key)| key)
}

fn mismatch_at<'a>(branch: &'a [Problem], path: &str) -> Option<(&'a [JsonType], &'a [Value])> {
    branch.iter().find_map(|problem| match &problem.fault {
        Fault::Mismatch { types, values } if problem.path == path => {
            Some((&types[..], &values[..]))
        }
        _ => None,
    })
}

/// All that the branches would take at `path`, if each of them has a mismatch there.
fn merged(path: &str, branches: &[Vec<Problem>]) -> Option<Problem> {
    let (mut types, mut values) = (Vec::new(), Vec::new());
    for branch in branches {
        let (more_types, more_values) = mismatch_at(branch, path)?;
        let new: Vec<_> =
            more_types.iter().filter(|kind| !types.contains(*kind)).copied().collect();
        types.extend(new);
        values.extend_from_slice(more_values);
    }
    Some(Problem { path: path.to_owned(), fault: Fault::Mismatch { types, values } })
}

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
        Kind::PropertyNames { error } => match problems(error).pop().map(|problem| problem.fault) {
            Some(Fault::Other(demand)) => format!("has a key that {demand}"),
            _ => "has a key that the schema's 'propertyNames' does not allow".into(),
        },
        Kind::FalseSchema => "must be left out".into(),
        Kind::Not { schema } => format!("must not fit {schema}"),
        Kind::OneOfMultipleValid { .. } => {
            "must fit exactly one of its alternatives, not several".into()
        }
        other => format!("does not fit the schema's '{}'", other.keyword()),
    }
}

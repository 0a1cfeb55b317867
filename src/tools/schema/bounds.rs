//! Bounding the work that a schema can cause. References that loop or multiply are refused at
//! registration, and the search for all problems of a call is only started if it will end soon.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::graph::{IN_PLACE, NESTED, PathStep, SchemaGraph, address, entries, part, subschemas};
use crate::json;

/// How deep subschemas may nest, counting through references. Compiling a schema recurses this
/// deep.
const DEEPEST_SCHEMA: usize = 200;
/// How deep subschemas may nest while they all apply to the same value.
const DEEPEST_IN_PLACE: usize = 32;
/// How many subschemas may apply to one value.
const MOST_IN_PLACE: usize = 10_000;
/// The most references in a schema that has some which [`SchemaGraph`] cannot follow, and so cannot
/// check.
const MOST_OPAQUE_REFERENCES: usize = 32;
/// How many pairs of a subschema and a value may be visited to explain a refusal.
const MOST_VISITS: usize = 200_000;

/// Refuses a schema whose references loop, nest too deep or multiply.
pub fn check_references(graph: SchemaGraph) -> Result<(), String> {
    let schemas = graph.all_subschemas();
    let is_reference = |schema: &Value| {
        ["$ref", "$dynamicRef", "$recursiveRef"].iter().any(|key| schema.get(key).is_some())
    };
    let references = schemas.iter().filter(|schema| is_reference(schema)).count();
    if references == 0 {
        return Ok(());
    }
    if !graph.has_plain_references() {
        if references > MOST_OPAQUE_REFERENCES {
            return Err(format!(
                "it has over {MOST_OPAQUE_REFERENCES} references, and not all are pointers into the \
                 schema itself, such as '#/$defs/Name'"
            ));
        }
        return Ok(());
    }
    check_depth(graph, graph.root, 0, &mut HashSet::new())?;
    let mut known = HashMap::new();
    for schema in schemas {
        expansion(graph, schema, 0, &mut known)?;
    }
    Ok(())
}

fn check_depth(
    graph: SchemaGraph,
    schema: &Value,
    depth: usize,
    seen: &mut HashSet<usize>,
) -> Result<(), String> {
    if depth > DEEPEST_SCHEMA {
        return Err(format!("its references nest over {DEEPEST_SCHEMA} deep"));
    }
    if !seen.insert(address(schema)) {
        return Ok(());
    }
    let next = graph.next(schema, IN_PLACE).into_iter().chain(subschemas(schema, NESTED));
    next.into_iter().try_for_each(|next| check_depth(graph, next, depth + 1, seen))
}

/// The subschemas that apply to the same value as one schema, which is among them.
#[derive(Clone, Copy)]
struct Expansion {
    count: usize,
    /// How deep they nest.
    height: usize,
}

/// Measures `schema`, which is nested `depth` deep. `known` has the earlier results, by address.
fn expansion(
    graph: SchemaGraph,
    schema: &Value,
    depth: usize,
    known: &mut HashMap<usize, Expansion>,
) -> Result<Expansion, String> {
    let earlier = known.get(&address(schema)).copied();
    if depth + earlier.map_or(0, |earlier| earlier.height) > DEEPEST_IN_PLACE {
        return Err(format!(
            "its references loop, or lead through over {DEEPEST_IN_PLACE} schemas for one value"
        ));
    }
    if let Some(earlier) = earlier {
        return Ok(earlier);
    }
    let mut total = Expansion { count: 1, height: 0 };
    for next in graph.next(schema, IN_PLACE) {
        let below = expansion(graph, next, depth + 1, known)?;
        total.count += below.count;
        total.height = total.height.max(below.height + 1);
    }
    if total.count > MOST_IN_PLACE {
        return Err(format!(
            "its references multiply to over {MOST_IN_PLACE} schemas for one value"
        ));
    }
    known.insert(address(schema), total);
    Ok(total)
}

/// How much of a refusal can be explained quickly.
#[derive(Debug, PartialEq)]
pub enum Explainable {
    Everything,
    FirstProblem,
    Nothing,
}

/// Estimates the work of explaining why `arguments` are refused. Even for the first problem alone,
/// the validator gathers every problem of every branch of a union.
pub fn explainable(graph: SchemaGraph, arguments: &Value) -> Explainable {
    let fits = |counting| {
        Visits { graph, left: MOST_VISITS }.visit(graph.root, arguments, counting, 0).is_some()
    };
    if !graph.has_plain_references() && !is_small(arguments) {
        Explainable::Nothing
    } else if fits(Counting::All) {
        Explainable::Everything
    } else if fits(Counting::OnlyInBranches) {
        Explainable::FirstProblem
    } else {
        Explainable::Nothing
    }
}

/// Whether the arguments are so small that explaining them is quick, even under references that
/// [`SchemaGraph`] cannot follow.
fn is_small(arguments: &Value) -> bool {
    let text = arguments.to_string();
    text.len() <= 16 << 10 && !json::nests_deeper_than(5, &text)
}

/// The cost of one visit. It grows with the schema, because each problem holds a copy of what the
/// schema wanted.
fn weight(schema: &Value, value: &Value) -> usize {
    let listed = |keyword| schema[keyword].as_array().map_or(0, Vec::len);
    let properties = schema["properties"].as_object().map_or(0, |properties| properties.len());
    let for_objects = if value.is_object() { listed("required") + properties / 16 } else { 0 };
    1 + listed("enum") / 2 + schema["pattern"].as_str().map_or(0, str::len) / 64 + for_objects
}

/// Which visits use up the allowance.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Counting {
    All,
    /// Only the visits below a place where several subschemas apply.
    OnlyInBranches,
}

struct Visits<'a> {
    graph: SchemaGraph<'a>,
    left: usize,
}

impl Visits<'_> {
    /// Returns `None` once the allowance is used up. `in_place` is how many subschemas above this
    /// one apply to the same value.
    fn visit(
        &mut self,
        schema: &Value,
        value: &Value,
        mut counting: Counting,
        in_place: usize,
    ) -> Option<()> {
        if counting == Counting::All {
            self.left = self.left.checked_sub(weight(schema, value))?;
        }
        if in_place > DEEPEST_IN_PLACE {
            return None;
        }
        let branches = self.graph.next(schema, IN_PLACE);
        if branches.len() > 1 {
            counting = Counting::All;
        }
        for branch in branches {
            self.visit(branch, value, counting, in_place + 1)?;
        }
        let others = subschemas(
            schema,
            &["patternProperties", "unevaluatedProperties", "unevaluatedItems", "propertyNames"],
        );
        if !others.is_empty() {
            counting = Counting::All;
        }
        let items = value.as_array().into_iter().flatten().enumerate();
        let items = items.map(|(at, item)| (PathStep::Index(at), item));
        let fields = entries(value).map(|(key, field)| (PathStep::Key(key), field));
        for (step, inner) in items.chain(fields) {
            for next in part(schema, step).into_iter().chain(others.iter().copied()) {
                self.visit(next, inner, counting, 0)?;
            }
        }
        Some(())
    }
}

//! Lets the validator read a [`Node`] in place. The validator's own reader of text takes 32 bytes
//! for every value.

use std::borrow::Cow;
use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use jsonschema::JsonType;
use jsonschema::json::{self as validated, NodeIdentity, cmp};
use serde_json::{Number, Value};

use crate::json::{self, Digits, Kind, Members, Node, Parts};

/// The representation of JSON as [`Node`]s, for a `Validator`.
pub struct TextNodes;

impl validated::Json for TextNodes {
    type Node<'a> = Node<'a>;
    type PreparedKey = String;
    type StringBuffer = ();

    // A lookup walks the object, so one pass over its members always beats several lookups.
    const KEYS_PER_LOOKUP: usize = 1 << 16;
    const MEMBERS_PER_PROPERTY: usize = 1 << 16;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.to_owned()
    }

    fn with_string_node<T>((): &mut (), string: &str, read: impl FnOnce(Node<'_>) -> T) -> T {
        read(Node::scalar(&Value::from(string).to_string()))
    }
}

impl<'a> validated::Node<'a, TextNodes> for Node<'a> {
    type Object = Self;
    type Array = Self;
    type Number = Number;

    fn as_object(&self) -> Option<Self> {
        (self.kind() == Kind::Object).then_some(*self)
    }

    fn as_array(&self) -> Option<Self> {
        (self.kind() == Kind::Array).then_some(*self)
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        self.as_str()
    }

    fn as_number(&self) -> Option<Number> {
        if !self.is_number() {
            return None;
        }
        self.text().parse().ok()
    }

    fn as_boolean(&self) -> Option<bool> {
        self.as_bool()
    }

    fn is_null(&self) -> bool {
        self.kind() == Kind::Null
    }

    fn is_number(&self) -> bool {
        self.kind() == Kind::Number
    }

    fn json_type(&self) -> JsonType {
        match self.kind() {
            Kind::Null => JsonType::Null,
            Kind::Bool => JsonType::Boolean,
            Kind::Number => JsonType::Number,
            Kind::String => JsonType::String,
            Kind::Array => JsonType::Array,
            Kind::Object => JsonType::Object,
        }
    }

    fn equals_value(&self, expected: &Value) -> bool {
        // The values are counted first, so that no tree is built of a large value that cannot be
        // equal.
        let has_parts = Node::len(*self) > 0;
        if has_parts && json::count_values(self.text()) != json::count_values(&expected.to_string())
        {
            return false;
        }
        cmp::equal(&Node::to_value(*self), expected)
    }

    fn to_value(&self) -> Cow<'a, Value> {
        Cow::Owned(Node::to_value(*self))
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Some(NodeIdentity::new(self.text().as_ptr().addr()))
    }
}

impl<'a> validated::Object<'a, TextNodes> for Node<'a> {
    type Node = Self;
    type MemberName = Cow<'a, str>;
    type MembersIter = Members<'a>;

    fn len(&self) -> usize {
        Node::len(*self)
    }

    fn get(&self, key: &String) -> Option<Self> {
        Node::get(*self, key)
    }

    fn members(&self) -> Members<'a> {
        Node::members(*self)
    }
}

impl<'a> validated::Array<'a, TextNodes> for Node<'a> {
    type Node = Self;
    type ElementsIter = Parts<'a>;

    fn len(&self) -> usize {
        Node::len(*self)
    }

    fn elements(&self) -> Parts<'a> {
        self.items()
    }

    /// Items are compared by a keyed hash. A collision is very unlikely, and would only refuse the
    /// call.
    fn is_unique(&self) -> bool {
        let (key, mut seen) = (RandomState::new(), HashSet::new());
        self.items().all(|item| seen.insert(hash(&key, item)))
    }
}

/// Equal for values that JSON Schema takes to be equal.
fn hash(key: &RandomState, node: Node) -> u64 {
    match node.kind() {
        Kind::Number => key.hash_one((0, Digits::of(node.text()))),
        Kind::String => key.hash_one((1, node.as_str())),
        Kind::Array => node.items().fold(2, |sum, item| key.hash_one((2, sum, hash(key, item)))),
        Kind::Object => {
            let members =
                node.members().map(|(name, value)| key.hash_one((name, hash(key, value))));
            key.hash_one((3, members.fold(0, u64::wrapping_add)))
        }
        Kind::Null | Kind::Bool => key.hash_one((4, node.text())),
    }
}

//! Writing and reading JSON pointers (RFC 6901).

/// A member's name, escaped as one step of a JSON pointer.
pub fn pointer_step(name: &str) -> String {
    name.replace('~', "~0").replace('/', "~1")
}

/// The JSON pointer to `key` in the object at `parent`.
pub fn child_pointer(parent: &str, key: &str) -> String {
    format!("{parent}/{}", pointer_step(key))
}

/// The keys and indexes in a JSON pointer, unescaped.
pub fn pointer_segments(pointer: &str) -> Vec<String> {
    pointer.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~")).collect()
}

//! How a type of params is tied to its method's name and result.

/// The params of a method that is answered.
pub trait Request {
    const METHOD: &'static str;
    type Result;
}

/// The params of a method that is not answered.
pub trait Notification {
    const METHOD: &'static str;
}

/// Ties a params type to its method's name, and to its result if it has one.
macro_rules! method {
    ($name:literal, $params:ty => $result:ty) => {
        impl $crate::protocol::methods::Request for $params {
            const METHOD: &'static str = $name;
            type Result = $result;
        }
    };
    ($name:literal, $params:ty) => {
        impl $crate::protocol::methods::Notification for $params {
            const METHOD: &'static str = $name;
        }
    };
}
pub(crate) use method;

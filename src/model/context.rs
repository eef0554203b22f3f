use std::fmt;

use serde::Deserialize;
use serde_json::Value;

use super::{Code, Error, Result, limits};

/// A session's stored JSON, from which its launches are prepared.
pub type Context = serde_json::Map<String, Value>;

/// Changes a context for one launch.
///
/// It cannot be serialized or printed, so it has no way into the store or a log.
#[derive(Clone, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema), schema(value_type = Object))]
#[serde(transparent)]
pub struct Overlay(Context);

impl Overlay {
    /// Lends these values.
    pub fn new(values: Context) -> Self {
        Self(values)
    }

    /// Objects merge into objects, recursively. Any other value, null included, replaces.
    pub(crate) fn apply(&self, context: &mut Context) {
        merge(context, &self.0);
    }

    pub(crate) fn check(&self) -> Result<()> {
        check("the overlay", &self.0)
    }
}

impl fmt::Debug for Overlay {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Overlay(..)")
    }
}

fn merge(base: &mut Context, over: &Context) {
    for (key, value) in over {
        match (base.get_mut(key), value) {
            (Some(Value::Object(base)), Value::Object(over)) => merge(base, over),
            _ => drop(base.insert(key.clone(), value.clone())),
        }
    }
}

/// The depth limit leaves room for the records that wrap a context, so what is stored can be read.
pub(super) fn check(what: &str, context: &Context) -> Result<()> {
    if context.values().any(|value| deeper_than(value, limits::CONTEXT_DEPTH - 1)) {
        let message = format!("{what} nests deeper than {} levels", limits::CONTEXT_DEPTH);
        return Err(Error::new(Code::TooLarge, message));
    }
    let bytes = serde_json::to_vec(context).map_or(0, |json| json.len());
    if bytes > limits::CONTEXT_BYTES {
        return Err(Error::too_large(what, bytes, limits::CONTEXT_BYTES));
    }
    Ok(())
}

pub(crate) fn deeper_than(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(_) | Value::Object(_) if levels == 0 => true,
        Value::Array(items) => items.iter().any(|item| deeper_than(item, levels - 1)),
        Value::Object(fields) => fields.values().any(|field| deeper_than(field, levels - 1)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn objects_merge_and_everything_else_replaces() {
        let mut context = from_value(json!({"n": {"x": 1, "id": 2}, "l": [1], "o": {}})).unwrap();
        let overlay: Overlay = from_value(json!({"n": {"id": 3}, "l": [2], "o": null})).unwrap();
        overlay.apply(&mut context);
        assert_eq!(Value::Object(context), json!({"n": {"x": 1, "id": 3}, "l": [2], "o": null}));
        assert_eq!(format!("{overlay:?}"), "Overlay(..)");
    }

    #[test]
    fn depth_is_limited_exactly() {
        let nested = |levels| (0..levels).fold(json!(1), |inner, _| json!({"a": inner}));
        assert!(check("it", &from_value(nested(64)).unwrap()).is_ok());
        assert_eq!(check("it", &from_value(nested(65)).unwrap()).unwrap_err().code, Code::TooLarge);
    }
}

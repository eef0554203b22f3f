//! Reading the JSON that commands print.

use serde_json::Value;

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap_or_else(|e| panic!("{e} in {line:?}")))
        .collect()
}

/// One field of each object in a JSON array.
#[track_caller]
pub fn each(items: &Value, field: &str) -> Vec<Value> {
    items.as_array().expect("an array").iter().map(|item| item[field].clone()).collect()
}

/// One text field of each item of an array.
#[track_caller]
pub fn column(items: &Value, field: &str) -> Vec<String> {
    items.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap().to_owned()).collect()
}

/// The length of a JSON array.
#[track_caller]
pub fn count(items: &Value) -> usize {
    items.as_array().expect("an array").len()
}

#[track_caller]
pub fn assert_has(value: &Value, text: &str) {
    assert!(value.as_str().is_some_and(|whole| whole.contains(text)), "no {text:?} in {value}");
}

//! The OpenAPI document, as it is served.

use axum::Json;
use serde_json::Value;

/// This document.
#[utoipa::path(get, path = "/v1/openapi.json", operation_id = "getOpenApi",
    responses((status = OK, body = Object)))]
pub async fn openapi() -> Json<Value> {
    let mut document = serde_json::to_value(super::api()).unwrap_or_default();
    mark_unsigned(&mut document);
    Json(document)
}

/// utoipa gives an unsigned integer the signed format, which has half its range.
fn mark_unsigned(value: &mut Value) {
    if value["minimum"] == 0
        && let Some(format @ ("int32" | "int64")) = value["format"].as_str()
    {
        value["format"] = format!("u{format}").into();
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(mark_unsigned),
        Value::Object(fields) => fields.values_mut().for_each(mark_unsigned),
        _ => {}
    }
}

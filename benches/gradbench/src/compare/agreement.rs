//! Whether two outputs are the same, but for rounding.

use serde_json::Value;

/// The path and values of the first place where the outputs differ. Numbers may differ by `tolerance` times the larger
/// of their sizes and 1. JSON has no NaN, and `null` in its place agrees with nothing.
pub fn difference(a: &Value, b: &Value, tolerance: f64) -> Option<String> {
    match (a, b) {
        (Value::Number(x), Value::Number(y)) => {
            let (x, y) = (x.as_f64()?, y.as_f64()?);
            ((x - y).abs() > tolerance * x.abs().max(y.abs()).max(1.0)).then(|| format!(": {x} against {y}"))
        }
        (Value::Array(a), Value::Array(b)) if a.len() != b.len() => {
            Some(format!(": {} items against {}", a.len(), b.len()))
        }
        (Value::Array(a), Value::Array(b)) => {
            let mut pairs = a.iter().zip(b).enumerate();
            pairs.find_map(|(index, (a, b))| Some(format!("[{index}]{}", difference(a, b, tolerance)?)))
        }
        (Value::Object(members), Value::Object(others)) => {
            let mut names = members.keys().chain(others.keys().filter(|&name| !members.contains_key(name)));
            names.find_map(|name| Some(format!(".{name}{}", difference(&a[name], &b[name], tolerance)?)))
        }
        _ => (a != b || a.is_null()).then(|| format!(": {:.40} against {:.40}", a.to_string(), b.to_string())),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::difference;

    #[test]
    fn rounding_is_allowed_in_proportion() {
        assert_eq!(difference(&json!([1e9, 0, 2]), &json!([1e9 + 1.0, 1e-7, 2.0]), 1e-6), None);
    }

    #[test]
    fn the_first_difference_is_named() {
        let named = |a, b| difference(&a, &b, 1e-6).unwrap();
        assert_eq!(named(json!({"q": [1, 2, 3]}), json!({"q": [1, 2.5, 4]})), ".q[1]: 2 against 2.5");
        assert_eq!(named(json!([1, 2]), json!([1])), ": 2 items against 1");
        assert_eq!(named(json!({"a": 1}), json!({"a": 1, "b": 2})), ".b: null against 2");
        assert_eq!(named(json!([null]), json!([null])), "[0]: null against null");
    }
}

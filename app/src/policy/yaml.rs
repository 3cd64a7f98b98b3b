//! YAML as Kubernetes reads it: version 1.1, where a bare `on` or `y` is no string.

use serde::Serialize;
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Error, UserMessageFormatter};

const MOST_LEVELS: usize = 64;
/// These two count an alias as all that it stands for, since a small file of aliases can stand for gigabytes.
const MOST_VALUES: usize = 400_000;
const MOST_MEBIBYTES: usize = 8;

pub fn read(text: &str) -> Result<Vec<Value>, String> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MOST_LEVELS,
            max_nodes: MOST_VALUES,
            max_documents: MOST_VALUES,
            max_total_scalar_bytes: MOST_MEBIBYTES << 20,
            enforce_alias_anchor_ratio: false,
        },
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        emit_comments: false,
        with_snippet: false,
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        if is_over_budget(&error) {
            format!(
                "the file is too complex: with its aliases written out, it may have {MOST_LEVELS} levels, \
                 {MOST_VALUES} values and {MOST_MEBIBYTES} MiB of text"
            )
        } else {
            format!("the file is not YAML: {}", error.render_with_formatter(&UserMessageFormatter))
        }
    })
}

fn is_over_budget(error: &Error) -> bool {
    match error {
        Error::AliasError { error, .. } => is_over_budget(error),
        _ => matches!(error, Error::Budget { .. }),
    }
}

/// One document for each object, without its empty options.
pub fn write(objects: &[impl Serialize]) -> String {
    let mut documents: Vec<_> = objects.iter().map(|object| serde_json::json!(object)).collect();
    documents.iter_mut().for_each(drop_nulls);
    serde_saphyr::to_string_multiple(&documents).expect("JSON values can be written as YAML")
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn aliases_merges_comments_and_repeated_keys_read_as_in_kubernetes() {
        let comments = "  # a note\n".repeat(100);
        let uses = vec!["*web"; 200].join(", ");
        let text = format!("a: &web {{app: web}}\nb:\n{comments}  <<: *web\n  tier: old\n  tier: new\nc: [{uses}]\n");
        let web = json!({ "app": "web" });
        let expected = json!({ "a": web, "b": { "app": "web", "tier": "new" }, "c": vec![&web; 200] });
        assert_eq!(read(&text), Ok(vec![expected]));
        assert_eq!(read(&"---\na: 1\n".repeat(3000)).map(|documents| documents.len()), Ok(3000));
    }

    #[test]
    fn a_file_that_stands_for_too_much_is_refused() {
        let repeated = |value: String| format!("a: &a {value}\nb: [{}]", vec!["*a"; 1000].join(","));
        let nested = |levels| "[".repeat(levels) + &"]".repeat(levels);
        assert!(read(&nested(MOST_LEVELS)).is_ok());
        for text in [
            repeated("x".repeat(10_000)),
            repeated(format!("[{}]", vec!["x"; 1000].join(","))),
            nested(MOST_LEVELS + 1),
            "- ".repeat(500_000),
            format!("a: &a {}\nb: {}*a{}", nested(40), "[".repeat(40), "]".repeat(40)),
        ] {
            let error = read(&text).map(drop).unwrap_err();
            assert!(error.contains("too complex"), "{error}, for {}", &text[..30]);
        }
        for opening in ["[", "{a: "] {
            let error = read(&opening.repeat(500_000)).map(drop).unwrap_err();
            assert!(error.contains("too complex") || error.contains("recursion limit"), "{error}");
        }
    }

    #[test]
    fn text_that_looks_like_another_type_is_quoted() {
        let lookalikes = "y N yes No on OFF true null ~ 1 007 0x1F 0o7 0b1 1_000 1.10 1e3 .inf 12:30 2026-01-02 <<";
        for text in lookalikes.split(' ').chain([""]) {
            let written = write(&[json!({ text: text, "unset": null })]);
            assert_eq!(written.replace('\'', "\""), format!("{text:?}: {text:?}\n"));
        }
    }
}

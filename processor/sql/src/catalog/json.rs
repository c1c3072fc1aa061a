//! The options of the `json` format.

use skidway_plan::{Format, JsonOptions, TimestampStandard};

use super::{Notices, Table};
use crate::error::{Result, refuse};
use crate::syntax::Setting;

const HONOURED: [&str; 5] = [
    "fail-on-missing-field",
    "ignore-parse-errors",
    "timestamp-format.standard",
    "encode.decimal-as-plain-number",
    "encode.ignore-null-fields",
];
const WITHOUT_EFFECT: [&str; 3] = ["decode.json-parser.enabled", "map-null-key.mode", "map-null-key.literal"];

/// `format` takes `json.*`, `value.format` takes `value.json.*`, and `key.format` takes `key.json.*`.
fn prefix(format: &Setting) -> String {
    format!("{}json.", format.key.trim_end_matches("format"))
}

pub(super) fn option_names(format: &Setting) -> impl Iterator<Item = String> + use<> {
    let prefix = prefix(format);
    HONOURED.into_iter().chain(WITHOUT_EFFECT).map(move |name| format!("{prefix}{name}"))
}

pub(super) fn format(table: &Table, format: &Setting, notices: &mut Notices) -> Result<Format> {
    if format.value != "json" {
        return format.unsupported("the only format is 'json'");
    }
    let prefix = prefix(format);
    let option = |name: &str| table.option(&format!("{prefix}{name}"));
    let flag = |name| option(name).map_or(Ok(false), Setting::flag);
    let standard = option("timestamp-format.standard").map(|standard| standard.one_of(&["SQL", "ISO-8601"]));
    let options = JsonOptions {
        fail_on_missing_field: flag("fail-on-missing-field")?,
        ignore_parse_errors: flag("ignore-parse-errors")?,
        timestamp_standard: match standard.transpose()? {
            Some("ISO-8601") => TimestampStandard::Iso8601,
            _ => TimestampStandard::Sql,
        },
        decimal_as_plain_number: flag("encode.decimal-as-plain-number")?,
        ignore_null_fields: flag("encode.ignore-null-fields")?,
    };
    if options.fail_on_missing_field && options.ignore_parse_errors {
        let message = format!("'{prefix}fail-on-missing-field' and '{prefix}ignore-parse-errors' cannot both be true");
        return refuse(format.key_at, message);
    }
    notices.without_effect.extend(WITHOUT_EFFECT.into_iter().filter_map(option).map(|option| option.key.clone()));
    Ok(Format::Json(options))
}

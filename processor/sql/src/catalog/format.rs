//! The formats' options, and the types that each format can hold.

use skidway_plan::{Charset, CsvOptions, Format, JsonOptions, MapNullKey, SqlType, TimestampStandard};

use super::{Notices, StoredColumn, Table};
use crate::error::{Result, refuse, suggestion};
use crate::syntax::Setting;

const JSON: [&str; 6] = [
    "ignore-parse-errors",
    "timestamp-format.standard",
    "map-null-key.mode",
    "map-null-key.literal",
    "encode.decimal-as-plain-number",
    "encode.ignore-null-fields",
];
const CSV: [&str; 9] = [
    "field-delimiter",
    "disable-quote-character",
    "quote-character",
    "allow-comments",
    "ignore-parse-errors",
    "array-element-delimiter",
    "escape-character",
    "null-literal",
    "write-bigdecimal-in-scientific-notation",
];
const WITHOUT_EFFECT: [&str; 2] = ["decode.json-parser.enabled", "codec"];

/// The format that one of `format`, `value.format` and `key.format` names.
pub(super) struct Named<'a> {
    table: &'a Table,
    pub setting: &'a Setting,
    /// `format` takes `json.*`, `value.format` takes `value.json.*`, and `key.format` takes `key.json.*`.
    prefix: String,
    options: Vec<&'static str>,
}

impl<'a> Named<'a> {
    pub fn new(table: &'a Table, setting: &'a Setting) -> Result<Self> {
        let options = match &*setting.value {
            "json" => [&JSON[..], &["fail-on-missing-field", "decode.json-parser.enabled"]].concat(),
            "debezium-json" => [&JSON[..], &["schema-include"]].concat(),
            "csv" => CSV.to_vec(),
            "raw" => vec!["charset", "endianness"],
            "avro" => vec!["encoding", "timestamp_mapping.legacy", "codec"],
            "avro-confluent" => {
                return setting
                    .unsupported("there is no schema registry, so write the records as plain 'avro' or as 'json'");
            }
            "protobuf" => {
                return setting.unsupported("write the records as 'json' or 'avro', or pass them on as 'raw' BYTES");
            }
            "debezium-avro-confluent" | "canal-json" | "maxwell-json" | "ogg-json" => {
                return setting.unsupported("capture the changes as 'debezium-json'");
            }
            other => {
                let nearest = suggestion(other, ["json", "debezium-json", "csv", "raw", "avro"]);
                let formats = "the formats are 'json', 'csv', 'raw', 'avro' and 'debezium-json'";
                return setting.unsupported(nearest.strip_prefix("; ").unwrap_or(formats));
            }
        };
        let prefix = format!("{}{}.", setting.key.trim_end_matches("format"), setting.value);
        Ok(Self { table, setting, prefix, options })
    }

    pub fn option_names(&self) -> impl Iterator<Item = String> {
        self.options.iter().map(|name| format!("{}{name}", self.prefix))
    }

    /// The format of a payload that holds these columns.
    pub fn format(&self, columns: &[&StoredColumn], notices: &mut Notices) -> Result<Format> {
        let unheeded = WITHOUT_EFFECT.into_iter().filter_map(|name| self.option(name));
        notices.without_effect.extend(unheeded.map(|option| option.key.clone()));
        Ok(match &*self.setting.value {
            "json" => Format::Json(self.json(columns)?),
            "debezium-json" => {
                Format::DebeziumJson { json: self.json(columns)?, schema_include: self.flag("schema-include")? }
            }
            "csv" => Format::Csv(self.csv(columns)?),
            "raw" => self.raw(columns)?,
            _ => self.avro(columns)?,
        })
    }

    fn option(&self, name: &str) -> Option<&'a Setting> {
        self.table.option(&format!("{}{name}", self.prefix))
    }

    fn flag(&self, name: &str) -> Result<bool> {
        self.option(name).map_or(Ok(false), Setting::flag)
    }

    /// One of `values`, by default the first.
    fn choice(&self, name: &str, values: &[&'static str]) -> Result<&'static str> {
        self.option(name).map_or(Ok(values[0]), |option| option.one_of(values))
    }

    /// Refuses a column that is, or has within it, a type for which `objection` gives one.
    fn check_types(
        &self,
        columns: &[&StoredColumn],
        objection: impl Fn(&SqlType) -> Option<&'static str>,
    ) -> Result<()> {
        for column in columns {
            let sql_type = column.ty.carrier();
            let mut pending = vec![&sql_type];
            while let Some(next) = pending.pop() {
                if let Some(advice) = objection(next) {
                    let (name, format) = (&column.name.value, &self.setting.value);
                    return refuse(
                        column.name.span.start,
                        format!("'{format}' cannot hold the {next} of column '{name}'; {advice}"),
                    );
                }
                pending.extend(members(next));
            }
        }
        Ok(())
    }

    fn json(&self, columns: &[&StoredColumn]) -> Result<JsonOptions> {
        self.check_types(columns, text_keys_only)?;
        let options = JsonOptions {
            fail_on_missing_field: self.flag("fail-on-missing-field")?,
            ignore_parse_errors: self.flag("ignore-parse-errors")?,
            timestamp_standard: match self.choice("timestamp-format.standard", &["SQL", "ISO-8601"])? {
                "SQL" => TimestampStandard::Sql,
                _ => TimestampStandard::Iso8601,
            },
            decimal_as_plain_number: self.flag("encode.decimal-as-plain-number")?,
            ignore_null_fields: self.flag("encode.ignore-null-fields")?,
            map_null_key: match self.choice("map-null-key.mode", &["FAIL", "DROP", "LITERAL"])? {
                "FAIL" => MapNullKey::Fail,
                "DROP" => MapNullKey::Drop,
                _ => MapNullKey::Literal(self.option("map-null-key.literal").map_or("null", |text| &text.value).into()),
            },
        };
        if options.fail_on_missing_field && options.ignore_parse_errors {
            let prefix = &self.prefix;
            let message =
                format!("'{prefix}fail-on-missing-field' and '{prefix}ignore-parse-errors' cannot both be true");
            return refuse(self.setting.key_at, message);
        }
        Ok(options)
    }

    fn csv(&self, columns: &[&StoredColumn]) -> Result<CsvOptions> {
        self.check_types(columns, |sql_type| {
            let too_deep = matches!(sql_type, SqlType::Map(..)) || members(sql_type).iter().any(|of| of.is_nested());
            too_deep.then_some("it has only scalars, and an ARRAY or a ROW of them, so use 'json'")
        })?;
        let character = |name| self.option(name).map(character).transpose();
        let default = CsvOptions::default();
        let quote = match (self.flag("disable-quote-character")?, self.option("quote-character")) {
            (true, Some(quote)) => return quote.unsupported("quoting is disabled, so remove one of the two options"),
            (true, None) => None,
            (false, _) => character("quote-character")?.or(default.quote),
        };
        let options = CsvOptions {
            delimiter: character("field-delimiter")?.unwrap_or(default.delimiter),
            quote,
            // A quote is escaped by another in any case.
            escape: character("escape-character")?.filter(|escape| Some(*escape) != quote),
            array_delimiter: match self.option("array-element-delimiter") {
                Some(option) if option.value.is_empty() => return option.invalid("a character"),
                option => option.map_or(default.array_delimiter, |option| option.value.clone()),
            },
            null_literal: self.option("null-literal").map(|option| option.value.clone()),
            allow_comments: self.flag("allow-comments")?,
            ignore_parse_errors: self.flag("ignore-parse-errors")?,
            scientific_decimals: self.flag("write-bigdecimal-in-scientific-notation")?,
        };
        if [options.quote, options.escape].contains(&Some(options.delimiter)) {
            return refuse(
                self.setting.key_at,
                "the CSV field delimiter must differ from the quote and escape characters",
            );
        }
        Ok(options)
    }

    fn raw(&self, columns: &[&StoredColumn]) -> Result<Format> {
        if columns.len() != 1 {
            let message = format!("'raw' holds one column, and here there are {}; use 'json' or 'csv'", columns.len());
            return refuse(self.setting.value_at, message);
        }
        self.check_types(columns, |sql_type| {
            use SqlType::{BigInt, Boolean, Bytes, Double, Float, Int, SmallInt, String, TinyInt};
            let fits =
                matches!(sql_type, String | Bytes | Boolean | TinyInt | SmallInt | Int | BigInt | Float | Double);
            (!fits).then_some("declare it as STRING and CAST it")
        })?;
        let charsets = ["UTF-8", "UTF8", "US-ASCII", "ISO-8859-1", "UTF-16", "UTF-16BE", "UTF-16LE"];
        let charset = match self.choice("charset", &charsets)? {
            "US-ASCII" => Charset::Ascii,
            "ISO-8859-1" => Charset::Latin1,
            "UTF-16" => Charset::Utf16,
            "UTF-16BE" => Charset::Utf16BigEndian,
            "UTF-16LE" => Charset::Utf16LittleEndian,
            _ => Charset::Utf8,
        };
        let little_endian = self.choice("endianness", &["big-endian", "little-endian"])? == "little-endian";
        Ok(Format::Raw { charset, little_endian })
    }

    fn avro(&self, columns: &[&StoredColumn]) -> Result<Format> {
        if let Some(encoding) = self.option("encoding")
            && encoding.one_of(&["binary", "json"])? == "json"
        {
            return encoding.unsupported("use 'binary', or the format 'json'");
        }
        // Both mappings put milliseconds on the wire. The older has no instants.
        let legacy = self.choice("timestamp_mapping.legacy", &["true", "false"])? == "true";
        self.check_types(columns, |sql_type| match sql_type {
            SqlType::Timestamp(4..) | SqlType::TimestampLtz(4..) => Some("declare a precision of 3, or a BIGINT"),
            SqlType::TimestampLtz(_) if legacy => Some("set 'avro.timestamp_mapping.legacy' = 'false'"),
            other => text_keys_only(other),
        })?;
        let nullable = columns.iter().flat_map(|column| [&column.nullable].into_iter().chain(&column.members_nullable));
        Ok(Format::Avro { nullable: nullable.copied().collect() })
    }
}

fn members(sql_type: &SqlType) -> Vec<&SqlType> {
    match sql_type {
        SqlType::Array(element) => vec![element],
        SqlType::Map(key, value) => vec![key, value],
        SqlType::Row(fields) => fields.iter().map(|(_, of)| of).collect(),
        _ => Vec::new(),
    }
}

fn text_keys_only(sql_type: &SqlType) -> Option<&'static str> {
    matches!(sql_type, SqlType::Map(key, _) if **key != SqlType::String).then_some("a map's keys must be STRING")
}

/// One ASCII character, which may be written as in Java: `\t`, `\u0001`.
fn character(option: &Setting) -> Result<u8> {
    let byte = match option.value.as_bytes() {
        [byte] => Some(*byte),
        br"\t" => Some(b'\t'),
        br"\\" => Some(b'\\'),
        _ => option.value.strip_prefix(r"\u").and_then(|hex| u8::from_str_radix(hex, 16).ok()),
    };
    match byte {
        Some(byte) if byte.is_ascii() && !b"\r\n".contains(&byte) => Ok(byte),
        _ => option.invalid(r"one ASCII character other than a line end, such as ';', '\t' or '\u0001'"),
    }
}

//! Formats and their options: how columns lie in the bytes of a key or a value.

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Format {
    Json(JsonOptions),
    /// Changes, each a JSON envelope with the row before and after it.
    DebeziumJson {
        json: JsonOptions,
        schema_include: bool,
    },
    Csv(CsvOptions),
    /// One field, with nothing around it.
    Raw {
        charset: Charset,
        little_endian: bool,
    },
    /// Avro's binary encoding, with the schema that Flink derives from the fields.
    Avro {
        /// For each field, and after it for each of its members in turn, whether it is a union with null.
        nullable: Vec<bool>,
    },
}

/// The `json.*` options.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JsonOptions {
    pub fail_on_missing_field: bool,
    pub ignore_parse_errors: bool,
    /// The spelling that is written. Both are always read.
    pub timestamp_standard: TimestampStandard,
    pub decimal_as_plain_number: bool,
    pub ignore_null_fields: bool,
    pub map_null_key: MapNullKey,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimestampStandard {
    #[default]
    Sql,
    Iso8601,
}

/// What is written for a map's entry whose key is NULL.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum MapNullKey {
    #[default]
    Fail,
    Drop,
    Literal(String),
}

/// The `csv.*` options. The single characters are ASCII, and differ from one another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CsvOptions {
    pub delimiter: u8,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    /// Never empty.
    pub array_delimiter: String,
    pub null_literal: Option<String>,
    pub allow_comments: bool,
    pub ignore_parse_errors: bool,
    pub scientific_decimals: bool,
}

impl Default for CsvOptions {
    fn default() -> Self {
        Self {
            delimiter: b',',
            quote: Some(b'"'),
            escape: None,
            array_delimiter: ";".into(),
            null_literal: None,
            allow_comments: false,
            ignore_parse_errors: false,
            scientific_decimals: false,
        }
    }
}

/// `raw.charset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Charset {
    Utf8,
    Ascii,
    Latin1,
    /// Big-endian unless a byte order mark says otherwise. One is written.
    Utf16,
    Utf16BigEndian,
    Utf16LittleEndian,
}

//! A SQL script, from its DDL to its plan. The seeds are the scripts of `tests/jobs`, and each of their tables alone.
//!
//! A refusal names a place in the script. An accepted script gives the same plan or the same tables again. The
//! compiler has a thread of its own, so only the fuzzer's limit bounds its memory.

use std::fs;

use skidway_sql::{SqlError, declared, explain, named_modules};

use crate::{Target, Verdict};

pub const TARGET: Target = Target { name: "sql", check, seeds, max_input_bytes: 2048, max_held_bytes: 4 << 20 };

fn check(input: &[u8]) -> Verdict {
    let sql = &*String::from_utf8_lossy(input);
    let lines = 1..=sql.replace("\r\n", "\n").split(['\r', '\n']).count() as u64;
    let placed = |error: SqlError| {
        // The compiler turns its own panics into this refusal.
        assert!(!error.message.starts_with("the SQL compiler failed"), "{error}");
        assert!(lines.contains(&error.line) && error.column >= 1, "{error}");
        error.message
    };
    for (name, place) in named_modules(sql) {
        assert!(sql.get(place).is_some(), "the module {name} is not in the script");
    }
    if sql.to_ascii_uppercase().contains("INSERT") {
        let plan = explain(sql).map_err(placed)?;
        assert_eq!(explain(sql), Ok(plan));
    } else {
        let names = declared(sql).map_err(placed)?;
        assert_eq!(declared(&format!("{sql}\n-- nothing")), Ok(names));
    }
    Ok(())
}

fn seeds() -> Vec<Vec<u8>> {
    let cases = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../jobs")).expect("tests/jobs is beside the crate");
    let mut paths: Vec<_> = cases.map(|case| case.unwrap().path().join("job.sql")).collect();
    paths.sort();
    let mut seeds = Vec::new();
    for script in paths.iter().filter_map(|path| fs::read_to_string(path).ok()) {
        let lines = script.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("--"));
        let script: String = lines.flat_map(|line| [line, "\n"]).collect();
        let statements: Vec<_> = script.split_inclusive(";\n").collect();
        let (tables, inserts) = (starting(&statements, "CREATE "), starting(&statements, "INSERT "));
        // Each INSERT with only the tables and views that it names, so that long scripts give seeds too.
        for insert in inserts {
            let mut needed = insert.to_owned();
            for table in tables.iter().rev() {
                let name = table.split_whitespace().find(|word| word.contains(char::is_lowercase));
                if name.is_some_and(|name| needed.contains(name)) {
                    needed.insert_str(0, table);
                }
            }
            seeds.push(needed);
        }
        seeds.extend(tables.into_iter().chain(starting(&statements, "SET ")).map(String::from));
        seeds.push(script);
    }
    seeds.sort();
    seeds.dedup();
    seeds.retain(|seed| seed.len() <= TARGET.max_input_bytes && (declared(seed).is_ok() || explain(seed).is_ok()));
    seeds.into_iter().map(String::into_bytes).collect()
}

fn starting<'a>(statements: &[&'a str], start: &str) -> Vec<&'a str> {
    statements.iter().copied().filter(|statement| statement.starts_with(start)).collect()
}

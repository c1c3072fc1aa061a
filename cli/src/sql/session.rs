//! Carrying out statements. Declarations stay here, and go to the cluster before each query or job.

use anyhow::{Result, anyhow, bail};
use skidway_node::{QueryRequest, Submission, Submitted};
use skidway_sql::{Cells, SqlError};

use super::rows::{self, Interrupt};
use super::statement::Statement;
use crate::job::{Api, await_start};
use crate::options::ClientOptions;
use crate::output::{self, Format, PipeWatch, note};

const HELP: &str = "\
SET 'name' = 'value';        Change a setting for all that follows
CREATE TABLE | VIEW ...;     Declare a table or a view for this session; DROP forgets one
SELECT ...;                  Show a query's rows, until they end or you press Ctrl-C
INSERT INTO ...;             Submit a job, as does EXECUTE STATEMENT SET BEGIN ...; END;
EXPLAIN INSERT INTO ...;     Show the job's graph
SHOW TABLES;                 List the tables and views
DESCRIBE name;               List the columns of one
QUIT;                        Leave; jobs go on running";

#[derive(PartialEq, Eq)]
pub enum Next {
    Continue,
    Quit,
}

pub struct Session {
    options: ClientOptions,
    declarations: Vec<Statement>,
    interrupt: Interrupt,
    pipe: PipeWatch,
}

impl Session {
    pub fn new(options: ClientOptions, interrupt: Interrupt) -> Self {
        Self { options, declarations: Vec::new(), interrupt, pipe: PipeWatch::start() }
    }

    pub fn execute(&mut self, statement: Statement) -> Result<Next> {
        let format = self.options.format;
        match statement.words.split([' ', '(']).next().unwrap_or_default() {
            "QUIT" | "EXIT" => return Ok(Next::Quit),
            "HELP" => output::print(HELP)?,
            "SELECT" | "WITH" | "VALUES" | "" => self.select(&statement)?,
            "INSERT" | "EXECUTE" | "BEGIN" => self.submit(&statement)?,
            "EXPLAIN" => {
                let graphs = self.compile(&reworded(&statement, ""), skidway_sql::explain)?;
                format.print(&serde_json::json!({ "graphs": graphs }), |_| graphs.clone())?;
            }
            "DESCRIBE" | "DESC" => self.describe(&statement)?,
            "SHOW" if statement.words == "SHOW TABLES" => {
                let names = self.compile(&Statement { text: String::new(), ..statement }, skidway_sql::declared)?;
                format.print(&names, |names| output::table(["NAME"], names.iter().map(|name| [name.clone()])))?;
            }
            "SET" | "CREATE" | "DROP" => {
                self.compile(&statement, skidway_sql::declared)?;
                self.declarations.push(statement);
            }
            _ => bail!("line {}: this statement is not supported; HELP; lists those that are", statement.line),
        }
        Ok(Next::Continue)
    }

    fn script(&self, last: &Statement) -> String {
        self.declarations.iter().chain([last]).map(|statement| &*statement.text).collect::<Vec<_>>().join("\n")
    }

    /// Gives an error the position at which its statement was written.
    fn compile<T>(&self, last: &Statement, compile: impl Fn(&str) -> Result<T, SqlError>) -> Result<T> {
        compile(&self.script(last)).map_err(|mut error| {
            for declaration in &self.declarations {
                let lines = declaration.text.split('\n').count() as u64;
                if error.line <= lines {
                    error.line += declaration.line - 1;
                    return anyhow!(error).context("in an earlier statement");
                }
                error.line -= lines;
            }
            anyhow!(SqlError { line: error.line + last.line - 1, ..error })
        })
    }

    fn connect(&self) -> Result<Api> {
        Api::new(self.options.connect()?, self.options.timeout)
    }

    fn select(&self, statement: &Statement) -> Result<()> {
        self.compile(statement, |sql| skidway_sql::compile_query(sql, Cells::Text))?;
        let request =
            QueryRequest { sql: self.script(statement), as_text: self.options.format == Format::Text, preview: false };
        rows::show(self.connect()?.query(&request)?, self.options.format, self.interrupt, &self.pipe)
    }

    fn submit(&self, statement: &Statement) -> Result<()> {
        self.compile(statement, skidway_sql::compile)?;
        let default_name = Some(format!("sql-{:08x}", fastrand::u32(..)));
        let mut api = self.connect()?;
        let Submitted { job, notices, .. } =
            api.submit(&Submission { sql: self.script(statement), default_name, ..Submission::default() })?;
        notices.iter().for_each(|notice| note(format_args!("notice: {notice}")));
        let job = await_start(&mut api, job)?;
        self.options.format.print(&job, |job| format!("Job {} is {}.", output::printable(&job.name), job.state))
    }

    fn describe(&self, statement: &Statement) -> Result<()> {
        let columns = self.compile(&reworded(statement, "SELECT * FROM"), skidway_sql::columns)?.columns;
        let columns: Vec<_> = columns
            .into_iter()
            .map(|column| rows::Column { sql_type: column.sql_type.to_string(), name: column.name })
            .collect();
        self.options.format.print(&columns, |columns| {
            output::table(["NAME", "TYPE"], columns.iter().map(|column| [column.name.clone(), column.sql_type.clone()]))
        })
    }
}

/// The statement with `words` in place of its first word.
fn reworded(statement: &Statement, words: &str) -> Statement {
    let rest = statement.text.trim_start().trim_start_matches(char::is_alphabetic);
    let replaced = statement.text.len() - rest.len();
    Statement { text: format!("{words:replaced$}{rest}"), ..statement.clone() }
}

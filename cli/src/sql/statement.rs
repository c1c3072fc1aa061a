//! Cutting typed or piped text into statements. A `;` ends one, except in quotes, comments and statement sets.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement {
    /// From its first word to its `;`, indented as it was written so that columns in messages are true.
    pub text: String,
    /// That of its first word, from 1.
    pub line: u64,
    /// In capitals and one space apart, without comments, quoted text and the last `;`.
    pub words: String,
}

#[derive(Default)]
pub struct Splitter {
    pending: String,
    /// The position of the start of `pending`, both from 0.
    line: usize,
    column: usize,
}

impl Splitter {
    pub fn push(&mut self, text: &str) {
        self.pending.push_str(text);
    }

    /// Whether a statement has begun and not ended.
    pub fn is_within_statement(&self) -> bool {
        scan(&self.pending).start.is_some()
    }

    pub fn next_complete(&mut self) -> Option<Statement> {
        let Scan { start, end, words } = scan(&self.pending);
        Some(self.take(start?, end?, &words))
    }

    /// The last statement of a script needs no `;`.
    pub fn finish(&mut self) -> Option<Statement> {
        let Scan { start, words, .. } = scan(&self.pending);
        let statement = self.take(start?, self.pending.len(), &words);
        Some(Statement { text: statement.text + "\n;", ..statement })
    }

    fn take(&mut self, start: usize, end: usize, words: &str) -> Statement {
        self.pass(start);
        let (line, indent) = (self.line as u64 + 1, " ".repeat(self.column));
        let words = words.split_whitespace().collect::<Vec<_>>().join(" ");
        Statement { text: indent + &self.pass(end - start), line, words }
    }

    fn pass(&mut self, bytes: usize) -> String {
        let passed: String = self.pending.drain(..bytes).collect();
        for character in passed.chars() {
            (self.line, self.column) =
                if character == '\n' { (self.line + 1, 0) } else { (self.line, self.column + 1) };
        }
        passed
    }
}

struct Scan {
    start: Option<usize>,
    end: Option<usize>,
    words: String,
}

fn scan(text: &str) -> Scan {
    let (mut scan, mut at) = (Scan { start: None, end: None, words: String::new() }, 0);
    while let Some(character) = text[at..].chars().next() {
        let enclosures = [("--", "\n"), ("/*", "*/"), ("'", "'"), ("`", "`")];
        let enclosure = enclosures.into_iter().find(|(open, _)| text[at..].starts_with(open));
        let inner = enclosure
            .map(|(open, close)| text[at + open.len()..].find(close).map(|inner| open.len() + inner + close.len()));
        let is_comment = enclosure.is_some_and(|(open, _)| open == "--" || (open == "/*" && inner != Some(None)));
        if !is_comment && !character.is_whitespace() && character != ';' {
            scan.start.get_or_insert(at);
        }
        at += inner.map_or(character.len_utf8(), |length| length.unwrap_or(text.len() - at));
        if character == ';' && scan.start.is_some() && !is_open_set(&scan.words) {
            scan.end = Some(at);
            break;
        }
        match character {
            ';' if scan.start.is_some() => scan.words.push_str(" ; "),
            _ if enclosure.is_some() || character == ';' => scan.words.push(' '),
            _ => scan.words.push(character.to_ascii_uppercase()),
        }
    }
    scan
}

fn is_open_set(words: &str) -> bool {
    let is_set = words.split_whitespace().skip(1).take(2).eq(["STATEMENT", "SET"]);
    is_set && !words.split_whitespace().rev().take(2).eq(["END", ";"])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(text: &str) -> Vec<(u64, String)> {
        let mut splitter = Splitter::default();
        let mut statements = Vec::new();
        for line in text.split_inclusive('\n') {
            splitter.push(line);
            statements.extend(std::iter::from_fn(|| splitter.next_complete()));
        }
        statements.into_iter().chain(splitter.finish()).map(|statement| (statement.line, statement.text)).collect()
    }

    #[test]
    fn semicolons_in_quotes_and_comments_end_nothing() {
        let found = split("-- a; b\n;SET 'é;''' = `;`; /* ;\n */ SELECT\n1 -- ;");
        assert_eq!(found, [(2, " SET 'é;''' = `;`;".into()), (3, "    SELECT\n1 -- ;\n;".into())]);
    }

    #[test]
    fn a_statement_set_ends_at_its_own_end() {
        for opening in ["EXECUTE STATEMENT SET BEGIN", "begin statement set;"] {
            let set = format!("{opening}\nINSERT INTO a SELECT CASE WHEN b THEN 1 END;\nend;");
            assert_eq!(split(&format!("{set}\nQUIT;\n-- done\n")), [(1, set), (4, "QUIT;".into())]);
        }
    }
}

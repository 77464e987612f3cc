//! Writes to the terminal. Ids and reasons are other people's text, so nothing in them may steer it.

use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::time::{Duration, Instant};

use serde::Serialize;
use tabwriter::TabWriter;

/// Spells out, as JSON would, each character that moves the cursor, hides or reorders text.
pub fn safe(text: &str) -> String {
    let spell = |c: char| match c {
        '\0'..='\x1f'
        | '\x7f'..='\u{9f}'
        | '\u{61c}'
        | '\u{200b}'..='\u{200f}'
        | '\u{2028}'..='\u{202e}'
        | '\u{2060}'..='\u{2069}'
        | '\u{feff}' => format!("\\u{:04x}", u32::from(c)),
        _ => c.into(),
    };
    if text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        text.into()
    } else {
        text.chars().map(spell).collect()
    }
}

/// One word for a POSIX shell, whatever a payer or a shop put in it.
pub fn quoted(word: &str) -> String {
    if safe(word) == word {
        return shlex::try_quote(word).unwrap_or_default().into();
    }
    // It cannot be printed as it is, so the shell is told its bytes.
    let spell = |byte: u8| match byte.is_ascii_alphanumeric() {
        true => char::from(byte).into(),
        false => format!("\\{byte:03o}"),
    };
    format!("\"$(printf '{}')\"", word.bytes().map(spell).collect::<String>())
}

pub fn line(text: impl AsRef<str>) -> io::Result<()> {
    writeln!(io::stdout(), "{}", safe(text.as_ref()))
}

/// Something to know beside the result. It goes to the error stream, so JSON stays JSON.
pub fn note(text: impl AsRef<str>) {
    eprintln!("note: {}", safe(text.as_ref()));
}

/// Rows of cells, in aligned columns.
pub fn table<R: IntoIterator<Item: AsRef<str>>>(
    rows: impl IntoIterator<Item = R>,
) -> io::Result<()> {
    let mut out = TabWriter::new(io::stdout()).padding(2).minwidth(0);
    for row in rows {
        let cells: Vec<String> = row.into_iter().map(|cell| safe(cell.as_ref())).collect();
        writeln!(out, "{}", cells.join("\t").trim_end())?;
    }
    out.flush()
}

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints `value` as JSON, or has `plainly` print it for a person.
    pub fn print(
        self,
        value: &impl Serialize,
        plainly: impl FnOnce() -> io::Result<()>,
    ) -> anyhow::Result<()> {
        if self.json {
            return Ok(serde_json::to_string_pretty(value)?.lines().try_for_each(line)?);
        }
        Ok(plainly()?)
    }
}

/// A JSON array that is written as its members come.
pub struct JsonArray {
    out: BufWriter<StdoutLock<'static>>,
    is_empty: bool,
}

impl JsonArray {
    /// `before` is whatever JSON leads up to the array.
    pub fn begin(before: &str) -> io::Result<Self> {
        let mut out = BufWriter::new(io::stdout().lock());
        write!(out, "{before}[")?;
        Ok(Self { out, is_empty: true })
    }

    pub fn push(&mut self, member: &impl Serialize) -> anyhow::Result<()> {
        let comma = if std::mem::take(&mut self.is_empty) { "" } else { "," };
        Ok(write!(self.out, "{comma}\n{}", safe(&serde_json::to_string(member)?))?)
    }

    pub fn end(mut self, after: &str) -> io::Result<()> {
        writeln!(self.out, "{}]{after}", if self.is_empty { "" } else { "\n" })?;
        self.out.flush()
    }
}

/// A count on the error stream, for work that takes more than a second.
pub struct Progress {
    unit: String,
    count: u64,
    next_at: Instant,
}

impl Progress {
    pub fn new(unit: impl Into<String>) -> Self {
        Self { unit: unit.into(), count: 0, next_at: Instant::now() + Duration::from_secs(1) }
    }

    pub fn add(&mut self, count: u64) {
        self.count += count;
        if Instant::now() >= self.next_at {
            let (end, wait) = if io::stderr().is_terminal() { ('\r', 200) } else { ('\n', 5000) };
            eprint!("{} {}{end}", self.count, self.unit);
            self.next_at = Instant::now() + Duration::from_millis(wait);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if io::stderr().is_terminal() {
            eprint!("\x1b[K");
        }
    }
}

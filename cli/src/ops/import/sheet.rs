//! Reads order ids from a CSV file as spreadsheets save it. An id that is missed or misread would
//! be shipped again, so whatever is in doubt is an error.

use std::io::{self, Read};

use anyhow::{Context, bail, ensure};
use csv::{ByteRecord, Reader, ReaderBuilder};
use paylatch_core::rules::ids::OrderId;

use crate::print::{note, safe};

/// The header must stand within this much of the file.
const HEAD_BYTES: u64 = 64 * 1024;
const DELIMITERS: [u8; 3] = *b",;\t";
const PROBLEMS_SHOWN: usize = 10;

struct Header {
    delimiter: u8,
    /// How many records come before the rows, the header included.
    records: usize,
    column: usize,
    width: usize,
}

fn reader<R: Read>(bytes: R, delimiter: u8) -> Reader<R> {
    ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(bytes)
}

/// `order_id`, `Order ID`, `orderId` and the like.
fn is_heading(cell: &[u8]) -> bool {
    let name = String::from_utf8_lossy(cell).to_lowercase();
    name.replace(|c: char| c.is_whitespace() || "_-\"\u{feff}".contains(c), "") == "orderid"
}

fn header(head: &[u8]) -> anyhow::Result<Header> {
    ensure!(!head.contains(&0), "it is not UTF-8 text; save it as \"CSV UTF-8\"");
    let find = |delimiter| {
        let records = reader(head, delimiter).into_byte_records().map_while(Result::ok);
        let (at, record) = records.enumerate().find(|(_, record)| record.iter().any(is_heading))?;
        Some((delimiter, at, record))
    };
    let widest =
        DELIMITERS.into_iter().rev().filter_map(find).max_by_key(|(_, _, record)| record.len());
    let (delimiter, at, record) =
        widest.context("no line has an order_id column; add a first line with that heading")?;
    let mut columns = (0..record.len()).filter(|column| is_heading(&record[*column]));
    let (Some(column), None) = (columns.next(), columns.next()) else {
        bail!("the header has two order_id columns; rename or remove one");
    };
    Ok(Header { delimiter, records: at + 1, column, width: record.len() })
}

impl Header {
    /// Whether a record above the header is no title but a row, as in a file that was sorted whole.
    fn is_misplaced(&self, record: &ByteRecord) -> bool {
        let cell = record.get(self.column).unwrap_or_default().trim_ascii();
        record.len() >= self.width.min(2)
            && cell.iter().any(u8::is_ascii_digit)
            && !cell.contains(&b' ')
    }

    /// `None` for a row that is blank, or repeats the header.
    fn id(&self, record: &ByteRecord) -> anyhow::Result<Option<OrderId>> {
        let is_blank = |cell: &[u8]| String::from_utf8_lossy(cell).trim().is_empty();
        let cell = record.get(self.column).unwrap_or_default();
        if record.iter().all(is_blank) || is_heading(cell) {
            return Ok(None);
        }
        let mut parts = record.iter().flat_map(|cell| cell.split(|byte| DELIMITERS.contains(byte)));
        ensure!(
            !parts.any(is_heading),
            "it is a second header, of another form; import each file by itself"
        );
        let is_row = |line: &[u8]| {
            self.width > 1 && line.split(|byte| *byte == self.delimiter).count() >= self.width
        };
        let holds_rows =
            |cell: &[u8]| cell.split(|byte| b"\r\n".contains(byte)).skip(1).any(is_row);
        ensure!(
            !record.iter().any(holds_rows),
            "a quotation mark is not closed, and swallows the rows after it"
        );
        ensure!(
            record.iter().skip(self.width).all(is_blank),
            "it has more cells than the header; put quotation marks around a cell that holds {:?}",
            char::from(self.delimiter)
        );
        let text = str::from_utf8(cell)
            .ok()
            .context("its order_id is not UTF-8; save the file as \"CSV UTF-8\"")?
            .trim();
        // This is how an export tells a spreadsheet to leave a cell as it is.
        let exact = text.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"'));
        if let (None, Some(doubt)) = (exact, doubt(text)) {
            bail!("its order_id {text} {doubt}; if it is the exact id, write =\"{text}\"");
        }
        match OrderId::new(exact.unwrap_or(text)) {
            Ok(id) => Ok(Some(id)),
            Err(error) => bail!("its order_id {error}"),
        }
    }
}

/// Why `text` is probably not the id that the shop has.
fn doubt(text: &str) -> Option<&'static str> {
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let groups = |text: &str| text.split(['.', ',', ' ', '\u{a0}', '\u{202f}']).all(is_digits);
    let upper = text.to_uppercase();
    let is_rounded = upper.split_once("E+").is_some_and(|(a, b)| groups(a) && is_digits(b));
    let is_formatted = groups(text)
        && (text.rsplit_once(|c: char| !c.is_ascii_digit()))
            .is_some_and(|(_, end)| end.len() == 3 || end.bytes().all(|digit| digit == b'0'));
    if is_rounded {
        Some("was rounded by a spreadsheet, so export that column as text")
    } else if is_formatted {
        Some("looks like a number that a spreadsheet has formatted")
    } else if ["TOTAL", "TOTALS", "GRAND TOTAL", "SUM"].contains(&upper.trim_end_matches(':')) {
        Some("looks like a row of totals, which must be removed")
    } else if text.starts_with(['\'', '"']) {
        Some("begins with a quotation mark")
    } else {
        (safe(text) != text).then_some("holds a line break or an invisible character")
    }
}

/// Gives `take` each id. If this fails, some of the file is bad and none of it may be used.
pub fn read(
    mut file: impl Read,
    mut take: impl FnMut(OrderId) -> io::Result<()>,
) -> anyhow::Result<()> {
    let mut head = Vec::new();
    file.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    let header = header(&head)?;
    let mut lines = Lines::new(head.as_slice().chain(file));
    let mut rows = reader(&mut lines, header.delimiter);
    let (mut record, mut problems, mut ids) = (ByteRecord::new(), Vec::new(), 0_u64);
    for _ in 1..header.records {
        rows.read_byte_record(&mut record)?;
        let line = line_of(&mut rows, &record);
        ensure!(
            !header.is_misplaced(&record),
            "line {line} looks like an order but is above the header; make the header the first line"
        );
        // In one column, nothing else tells a title from an id.
        if let Some(cell) = record.iter().find(|cell| !cell.trim_ascii().is_empty()) {
            note(format!("line {line} is skipped as a title: {}", String::from_utf8_lossy(cell)));
        }
    }
    rows.read_byte_record(&mut record)?;
    while problems.len() < PROBLEMS_SHOWN && rows.read_byte_record(&mut record)? {
        let line = line_of(&mut rows, &record);
        match header.id(&record) {
            Ok(Some(id)) => (ids += 1, take(id)?).0,
            Ok(None) => {}
            Err(problem) => problems.push(format!("line {line}: {problem}")),
        }
    }
    ensure!(problems.is_empty(), "{}", problems.join("; "));
    ensure!(ids > 0, "it has a header but no orders");
    Ok(())
}

fn line_of<R: Read>(rows: &mut Reader<&mut Lines<R>>, record: &ByteRecord) -> u64 {
    rows.get_mut().number_at(record.position().map_or(0, csv::Position::byte))
}

/// Numbers lines as an editor does. The CSV reader's own count stops short of the blank lines and
/// the line feed before a record.
struct Lines<R> {
    source: R,
    /// What has been read from `offset` on.
    ahead: std::collections::VecDeque<u8>,
    offset: u64,
    breaks: u64,
    last: u8,
}

impl<R> Lines<R> {
    fn new(source: R) -> Self {
        Self { source, ahead: Default::default(), offset: 0, breaks: 0, last: 0 }
    }

    /// The line of the first text at or after `offset`, which must not go back.
    fn number_at(&mut self, offset: u64) -> u64 {
        while let Some(byte) =
            self.ahead.pop_front_if(|byte| self.offset < offset || b"\r\n".contains(byte))
        {
            self.breaks += u64::from(byte == b'\r' || (byte == b'\n' && self.last != b'\r'));
            (self.offset, self.last) = (self.offset + 1, byte);
        }
        self.breaks + 1
    }
}

impl<R: Read> Read for Lines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.ahead.extend(&buffer[..count]);
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    fn read(bytes: &[u8]) -> String {
        let mut ids = Vec::new();
        let take = |id: super::OrderId| {
            ids.push(id.to_string());
            Ok(())
        };
        super::read(bytes, take).map_or_else(|error| error.to_string(), |()| ids.join("|"))
    }

    #[test]
    fn files_as_spreadsheets_save_them_give_the_same_ids() {
        for file in [
            &b"order_id\na-1\n002\n"[..],
            b"\xef\xbb\xbforder_id,total\r\na-1,5\r\n002,6",
            b"Shipped orders, 2026\n\nTotal;Order ID\n5,00;a-1\n;\n\n6,00; 002 \n",
            b"sep=;\r\nORDER_ID;note\r\na-1;caf\xe9\r\n002;\"two\r\nlines\"\r\n",
            b"name\torderId\rx\ta-1\ry\t\"002\"\r",
            b"order_id\n=\"a-1\"\n\xef\xbb\xbforder_id\n\"=\"\"002\"\"\"\n",
            b"order_id,note,,\na-1,\"x, y\",,\norder_id,note,,\n002\n",
        ] {
            assert_eq!(read(file), "a-1|002", "{}", file.escape_ascii());
        }
    }

    #[test]
    fn a_doubtful_file_names_its_line_and_cause() {
        for (file, problem) in [
            (&b"id\na-1\n"[..], "no line has an order_id column"),
            (b"", "no line has an order_id column"),
            (b"order_id\n\n", "no orders"),
            (b"\nINV-1\nINV-2\norder_id\nweb-1\n", "line 2 looks like an order but is above"),
            (
                b"order_id,email\na-1,x@y\nemail,order_id\nz@y,a-2\n",
                "line 3: it is a second header",
            ),
            (
                b"order_id,email\na-1,x@y\nemail;order_id\nz@y;a-2\n",
                "line 3: it is a second header",
            ),
            (b"INV-1,a\norder_id,email,note\nweb-1,b,c\n", "line 1 looks like an order"),
            (b"order_id,Order ID\na,b\n", "two order_id columns"),
            (b"\xff\xfeo\0r\0d\0", "CSV UTF-8"),
            (b"order_id,n\r\na,1\r\n\r\n\r\n,2\r\n", "line 5: its order_id must not be empty"),
            (
                b"\xef\xbb\xbftitle\n\norder_id\na\n1.23457E+11\n",
                "line 5: its order_id 1.23457E+11 was rounded",
            ),
            (b"order_id\ra\rb,c\r", "line 3: it has more cells"),
            (b"order_id,note\na,\"5 inch\nb,x\nc,y\n", "line 2: a quotation mark is not closed"),
            (b"order_id\n\"a\nb\n", "holds a line break"),
            (
                b"order_id,n\na,1\nTotal,1\n",
                "line 3: its order_id Total looks like a row of totals",
            ),
            (b"order_id\n1001.0\n", "line 2: its order_id 1001.0 looks like a number"),
            (b"order_id\n\"12,345\"\n", "line 2: its order_id 12,345 looks like a number"),
            (b"order_id\n'002\n", "line 2: its order_id '002 begins with a quotation mark"),
            (b"n, order_id\n1, \"a\"\n", "begins with a quotation mark"),
            (b"order_id\na\xe2\x80\x8b\n", "an invisible character"),
            (b"order_id\ncaf\xe9\n", "line 2: its order_id is not UTF-8"),
        ] {
            assert!(read(file).contains(problem), "{}: {}", file.escape_ascii(), read(file));
        }
    }
}

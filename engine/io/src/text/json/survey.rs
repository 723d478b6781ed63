//! Reads every object of a file, to learn its keys and what they hold.

use arrow::datatypes::SchemaRef;
use memchr::{memchr, memchr_iter, memrchr};
use pelton_base::Result;

use super::cursor::{Cursor, MAX_DEPTH, TOO_DEEP, Token};
use super::read::Objects;
use super::shape::{Members, Refusal};
use crate::text::pieces::{Cutting, Place, Surveyor};
use crate::text::window::{Fault, Window, utf8};
use crate::text::{Contents, Input, Options, Survey};

/// A value that is cut short can fail so many bytes before the cut: `-Infinit`.
const LONGEST_WORD: usize = 9;

/// How a file's objects are laid out. In an array, also what must come next.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Layout {
    Lines,
    Spread,
    ArrayStart,
    FirstItem,
    Item,
    AfterItem,
    AfterArray,
}

struct Findings {
    layout: Layout,
    members: Members,
    /// Whether a line must be found good before anything is learnt from it.
    is_wary: bool,
    declared: Option<SchemaRef>,
}

pub(in crate::text) async fn survey(input: &Input, options: &Options) -> Result<Survey> {
    let first = Place { byte: input.coding.start, line: 1 };
    let window = Window::new(input.open(first.byte..first.byte)?, first.byte);
    let layout = layout(window, options).map_err(|fault| fault.at(input, 1))?;
    let fresh = || Findings {
        layout,
        members: Members::default(),
        is_wary: options.skip_bad_records,
        declared: options.declared.clone(),
    };
    let mut members = Members::default();
    let cutting = Cutting { input, options, first, is_by_lines: layout == Layout::Lines };
    let outline = cutting.survey(fresh, |piece, _| members.merge(&piece.members)).await;
    members.may_repeat_keys |= layout != Layout::Lines || options.declared.is_some();
    Ok(outline.map_err(|(_, error)| error)?.with(input, Contents::Json(members)))
}

fn layout(mut window: Window, options: &Options) -> Result<Layout, Fault> {
    if next_sign(&mut window)? == Some(b'[') {
        return Ok(Layout::ArrayStart);
    }
    let Some((line, _)) = window.line()? else { return Ok(Layout::Lines) };
    let mut cursor = Cursor::new(line);
    let goes_on = cursor.value(0).is_err() && cursor.at == line.len();
    // The first line can also be one of the bad ones.
    let is_bad = options.skip_bad_records && next_sign(&mut window)? == Some(b'{');
    Ok(if goes_on && !is_bad { Layout::Spread } else { Layout::Lines })
}

/// Moves past white space, and gives the byte after it.
#[inline]
pub(super) fn next_sign(window: &mut Window) -> Result<Option<u8>, Fault> {
    loop {
        match window.rest().first().copied() {
            Some(space @ (b' ' | b'\n' | b'\r' | b'\t')) => {
                _ = window.take(1, u64::from(space == b'\n'))
            }
            None if window.extend()? => {}
            sign => return Ok(sign),
        }
    }
}

impl Surveyor for Findings {
    fn step(&mut self, window: &mut Window) -> Result<Option<usize>, Fault> {
        use Layout::{AfterArray, AfterItem, ArrayStart, FirstItem, Item, Lines, Spread};
        if self.layout == Lines {
            if let Some(length) = self.add_usual_line(window.rest()) {
                window.take(length, 1);
                return Ok(Some(1));
            }
            return window.line()?.map(|(line, number)| self.add_line(line, number)).transpose();
        }
        let sign = next_sign(window)?;
        let wrong = |cause: &str| Err(Fault::fatal(window.lines, cause));
        self.layout = match (self.layout, sign) {
            (Spread | AfterArray, None) => return Ok(None),
            (_, None) => return wrong("the JSON is cut short"),
            (ArrayStart, _) => FirstItem,
            (FirstItem | AfterItem, Some(b']')) => AfterArray,
            (AfterItem, Some(b',')) => Item,
            (AfterItem, _) => return wrong("it is not JSON: expected ',' or ']'"),
            (AfterArray, _) => {
                return wrong("text follows the array. Expected an object for each row");
            }
            (layout, _) => {
                self.layout = if layout == Spread { Spread } else { AfterItem };
                // Where a bad one ends cannot be known.
                let added = self.add_spread(window);
                return added.map(|()| Some(1)).map_err(Fault::for_good);
            }
        };
        window.take(1, 0);
        Ok(Some(0))
    }
}

impl Findings {
    /// Gives the length of the first line, if that is one good object. The text after it lets the cursor
    /// take long steps to the end. Adding the line again changes nothing.
    #[inline]
    fn add_usual_line(&mut self, text: &[u8]) -> Option<usize> {
        let (end, mut cursor) = (memchr(b'\n', text).filter(|_| !self.is_wary)?, Cursor::new(text));
        (text[0] == b'{').then(|| utf8(&text[..end], 0).ok())??;
        self.add_object(&mut cursor).ok()?;
        matches!(text.get(cursor.at..end)?, [] | [b'\r']).then_some(end + 1)
    }

    #[inline]
    fn add_line(&mut self, line: &[u8], number: u64) -> Result<usize, Fault> {
        utf8(line, number)?;
        if self.is_wary {
            self.check(line, number)?;
        }
        let (mut cursor, mut rows) = (Cursor::new(line), 0);
        while cursor.peek().is_some() {
            self.add_object(&mut cursor).map_err(|refusal| fault(refusal, &cursor, number))?;
            rows += 1;
        }
        self.members.may_repeat_keys |= rows > 1;
        Ok(rows)
    }

    fn check(&self, line: &[u8], number: u64) -> Result<(), Fault> {
        let mut cursor = Cursor::new(line);
        while cursor.peek().is_some() {
            let object = match cursor.value(0) {
                Ok((Token::Object, object)) => object,
                Ok(_) => return Err(fault(OBJECT.into(), &cursor, number)),
                Err(expected) => return Err(fault(expected.into(), &cursor, number)),
            };
            if let Some(declared) = &self.declared {
                Objects::check(declared.fields(), object, number)?;
            }
        }
        Ok(())
    }

    /// Adding the start of an object again, after more has been read, changes nothing.
    fn add_spread(&mut self, window: &mut Window) -> Result<(), Fault> {
        let (number, length) = loop {
            let mut cursor = Cursor::new(window.rest());
            match self.add_object(&mut cursor) {
                Ok(()) => break (window.lines, cursor.at),
                Err(Refusal::Syntax(_))
                    if !window.has_ended && cursor.at + LONGEST_WORD > cursor.text.len() => {}
                Err(refusal) => return Err(fault(refusal, &cursor, window.lines)),
            }
            window.extend()?;
        };
        let lines = memchr_iter(b'\n', &window.rest()[..length]).count();
        utf8(window.take(length, lines as u64), number).map(drop)
    }

    #[inline]
    fn add_object(&mut self, cursor: &mut Cursor) -> Result<(), Refusal> {
        match cursor.peek() {
            Some(b'{') if self.declared.is_some() => Ok(cursor.value(0).map(drop)?),
            Some(b'{') => {
                cursor.at += 1;
                self.members.add(cursor, 1)
            }
            _ => Err(OBJECT.into()),
        }
    }
}

const OBJECT: &str = "an object for each row";

/// The fault at a cursor, whose text starts after so many line breaks.
#[cold]
fn fault(refusal: Refusal, cursor: &Cursor, lines_before: u64) -> Fault {
    let is_at_end = cursor.text[cursor.at..].trim_ascii().is_empty();
    let before = &cursor.text[..cursor.at];
    let before = if is_at_end { before.trim_ascii_end() } else { before };
    let line = lines_before + memchr_iter(b'\n', before).count() as u64;
    let column = before.len() + 1 - memrchr(b'\n', before).map_or(0, |at| at + 1);
    let cause = match refusal {
        Refusal::Conflict(cause) => return Fault::fatal(line, cause),
        Refusal::Syntax(TOO_DEEP) => {
            format!("it is nested deeper than the limit of {MAX_DEPTH} levels")
        }
        Refusal::Syntax(OBJECT) => format!("expected {OBJECT}"),
        Refusal::Syntax(_) if is_at_end => "the JSON is cut short".into(),
        Refusal::Syntax(expected) => {
            format!("it is not JSON at column {column}: expected {expected}")
        }
    };
    Fault::bad_record(line, cause)
}

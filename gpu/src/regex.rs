//! Regular expressions as tables that a kernel walks, one step for each byte.
//!
//! The table is a tagged DFA. A state stands for the threads that a Pike VM would have, in their order
//! of priority, so its matches and captures are those of the `regex` crate. Each end of a capture that
//! a thread has seen is a register, and a step says which registers live on. See `regex.cl`.

use std::collections::{HashMap, HashSet};

use regex_automata::nfa::thompson::{self, NFA};
use regex_automata::util::look::Look;
use regex_automata::util::primitives::StateID;

const MAX_NFA_BYTES: usize = 1 << 20;
const MAX_TABLE_WORDS: usize = 1 << 20;
/// A bound on the threads of all states, and so on the time that building takes.
const MAX_THREADS: usize = 1 << 17;
const REGISTERS: usize = 31;

/// The bytes, and then the end of the text.
const SYMBOLS: usize = 257;
/// Marks a state that ends the search. Its other bits say where its captures' registers are listed,
/// and are zero if nothing has matched.
const DONE: u32 = 1 << 31;
/// Marks a step that changes the registers. Its other bits are those that are kept.
const MOVES: u32 = 1 << 31;

/// For each end of each capture: a register, `NOW` or `UNSEEN`.
type Tags = Vec<u8>;
const NOW: u8 = 254;
const UNSEEN: u8 = 255;

/// A regular expression, built for some of its groups.
#[derive(PartialEq, Eq)]
pub struct Regex {
    pub(crate) table: Vec<u32>,
}

impl std::fmt::Debug for Regex {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "Regex({} words)", self.table.len())
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct State {
    threads: Vec<(StateID, Tags)>,
    /// The match that counts unless a thread finds another.
    best: Option<Tags>,
    /// Whether a match may still start later.
    is_searching: bool,
    /// A byte like the last one, for the assertions that look back.
    previous: Option<u8>,
}

struct Builder {
    nfa: NFA,
    /// The NFA's slot for each tag.
    slots: Vec<Option<usize>>,
    /// A symbol of each class.
    examples: Vec<Option<u8>>,
    table: Vec<u32>,
    known: HashMap<State, u32>,
    unfinished: Vec<(State, usize)>,
    threads: usize,
}

fn too_large<T>() -> Result<T, String> {
    Err("the regular expression needs too large a table".into())
}

impl Regex {
    /// Takes the syntax of the `regex` crate. A group that the pattern lacks captures nothing. The
    /// error says why the device cannot match it.
    pub fn new(pattern: &str, groups: &[usize]) -> Result<Self, String> {
        let config = thompson::Config::new().nfa_size_limit(Some(MAX_NFA_BYTES));
        let nfa = match NFA::compiler().configure(config).build(pattern) {
            Ok(nfa) => nfa,
            Err(cause) if cause.size_limit().is_some() => return too_large(),
            Err(_) => return Err("the regular expression is not valid".into()),
        };
        if nfa.look_set_any().contains_word_unicode() {
            return Err(r"a word boundary depends on Unicode. (?-u:\b) is that of ASCII".into());
        }
        let ends = |&group: &usize| {
            let slots = nfa.group_info().slots(Default::default(), group);
            [slots.map(|slots| slots.0), slots.map(|slots| slots.1)]
        };
        let slots = groups.iter().flat_map(ends).collect();
        let (examples, table, known, unfinished) = Default::default();
        Builder { nfa, slots, examples, table, known, unfinished, threads: 0 }.build()
    }
}

impl Builder {
    fn build(mut self) -> Result<Regex, String> {
        let symbols = || (0..=u8::MAX).map(Some).chain([None]);
        let mut classes = HashMap::new();
        for symbol in symbols() {
            let kind = (symbol.map(|byte| self.nfa.byte_classes().get(byte)), self.like(symbol));
            let class = *classes.entry(kind).or_insert_with(|| {
                self.examples.push(symbol);
                self.examples.len() as u32 - 1
            });
            self.table.push(2 * class);
        }
        self.table.resize(2 * SYMBOLS, 0);
        for (at, symbol) in symbols().enumerate() {
            let previous = self.remembered(symbol);
            let start = State { threads: Vec::new(), best: None, is_searching: true, previous };
            self.table[SYMBOLS + at] = self.number(start)?;
        }
        while let Some((state, row)) = self.unfinished.pop() {
            self.fill_row(&state, row)?;
        }
        Ok(Regex { table: self.table })
    }

    /// One symbol for all that no assertion tells apart. The later bytes of a character are a kind of
    /// their own, since no match starts at one.
    fn like(&self, symbol: Option<u8>) -> Option<u8> {
        let looks = self.nfa.look_set_any().remove(Look::Start).remove(Look::End);
        symbol.map(|byte| match byte {
            0x80..0xc0 => 0x80,
            _ if looks.is_empty() => b' ',
            b'\n' | b'\r' => byte,
            _ if byte.is_ascii_alphanumeric() || byte == b'_' => b'a',
            _ => b' ',
        })
    }

    fn remembered(&self, symbol: Option<u8>) -> Option<u8> {
        self.like(symbol).map(|byte| if byte == 0x80 { b' ' } else { byte })
    }

    /// Where a state lies in the table.
    fn number(&mut self, state: State) -> Result<u32, String> {
        if let Some(&known) = self.known.get(&state) {
            return Ok(known);
        }
        let at = self.table.len();
        self.threads += state.threads.len();
        if at > MAX_TABLE_WORDS || self.threads > MAX_THREADS {
            return too_large();
        }
        let number = match &state.best {
            _ if state.is_searching || !state.threads.is_empty() => {
                self.table.resize(at + 2 * self.examples.len(), 0);
                self.unfinished.push((state.clone(), at));
                at as u32
            }
            Some(tags) => {
                // Two for each capture, so the rows stay aligned.
                self.table.extend(tags.iter().map(|&register| u32::from(register)));
                DONE | at as u32
            }
            None => DONE,
        };
        self.known.insert(state, number);
        Ok(number)
    }

    fn fill_row(&mut self, state: &State, row: usize) -> Result<(), String> {
        let (mut closures, mut cells) = (HashMap::new(), HashMap::new());
        for (class, symbol) in self.examples.clone().into_iter().enumerate() {
            let kind = self.like(symbol);
            let closure = closures.entry(kind).or_insert_with(|| self.closure(state, kind));
            let targets = closure.threads.iter().map(|&(id, _)| self.target(id, symbol?));
            let key = (kind, Vec::from_iter(targets));
            let cell = match cells.get(&key) {
                Some(&cell) => cell,
                None => {
                    let cell = self.step(closure, &key.1, symbol)?;
                    *cells.entry(key).or_insert(cell)
                }
            };
            self.table[row + 2 * class..][..2].copy_from_slice(&cell);
        }
        Ok(())
    }

    /// The state once its threads have gone as far as they can before they take the `next` symbol.
    fn closure(&self, state: &State, next: Option<u8>) -> State {
        use thompson::State::*;
        let around = Vec::from_iter(state.previous.into_iter().chain(next));
        let here = usize::from(state.previous.is_some());
        let start = (self.nfa.start_anchored(), vec![UNSEEN; self.slots.len()]);
        let start = (state.is_searching && next != Some(0x80)).then_some(start);
        let mut pending = Vec::from_iter(state.threads.iter().cloned().chain(start).rev());
        let (mut closed, mut seen) =
            (State { threads: Vec::new(), ..state.clone() }, HashSet::new());
        while let Some((id, mut tags)) = pending.pop() {
            match self.nfa.state(id) {
                _ if !seen.insert(id) => {}
                ByteRange { .. } | Sparse(_) | Dense(_) => closed.threads.push((id, tags)),
                Look { look, next } if self.nfa.look_matcher().matches(*look, &around, here) => {
                    pending.push((*next, tags));
                }
                Look { .. } | Fail => {}
                Union { alternates } => {
                    pending.extend(alternates.iter().rev().map(|&next| (next, tags.clone())));
                }
                BinaryUnion { alt1, alt2 } => {
                    pending.extend([(*alt2, tags.clone()), (*alt1, tags)])
                }
                Capture { next, slot, .. } => {
                    let own = tags.iter_mut().zip(&self.slots);
                    own.filter(|(_, own)| **own == Some(slot.as_usize()))
                        .for_each(|own| *own.0 = NOW);
                    pending.push((*next, tags));
                }
                Match { .. } => {
                    // With nothing to capture, any match will do.
                    closed.threads.retain(|_| !tags.is_empty());
                    return State { best: Some(tags), is_searching: false, ..closed };
                }
            }
        }
        closed
    }

    fn target(&self, id: StateID, byte: u8) -> Option<StateID> {
        match self.nfa.state(id) {
            thompson::State::ByteRange { trans } => trans.matches_byte(byte).then_some(trans.next),
            thompson::State::Sparse(sparse) => sparse.matches_byte(byte),
            thompson::State::Dense(dense) => dense.matches_byte(byte),
            _ => None,
        }
    }

    /// The next state, and what happens to the registers. They stay in the order of their age.
    fn step(
        &mut self,
        closure: &State,
        targets: &[Option<StateID>],
        symbol: Option<u8>,
    ) -> Result<[u32; 2], String> {
        let mut seen = HashSet::new();
        let moved = targets.iter().zip(&closure.threads).filter_map(|(target, (_, tags))| {
            Some((target.filter(|&target| seen.insert(target))?, tags.clone()))
        });
        let may_start_later = symbol.is_some() && !self.nfa.is_always_start_anchored();
        let mut next = State {
            threads: moved.collect(),
            best: closure.best.clone(),
            is_searching: closure.is_searching && may_start_later,
            previous: self.remembered(symbol),
        };
        let all = next.threads.iter_mut().map(|(_, tags)| tags).chain(&mut next.best);
        let tags = Vec::from_iter(all.flatten().filter(|tag| **tag != UNSEEN));
        let old = tags.iter().filter(|tag| ***tag != NOW);
        let kept = old.fold(0_u32, |kept, register| kept | 1 << **register);
        if kept.count_ones() as usize >= REGISTERS {
            return too_large();
        }
        let is_still = kept & (kept + 1) == 0 && tags.iter().all(|tag| **tag != NOW);
        for tag in tags {
            *tag = if *tag == NOW { kept } else { kept & ((1 << *tag) - 1) }.count_ones() as u8;
        }
        Ok([self.number(next)?, if is_still { 0 } else { MOVES | kept }])
    }
}

//! A reader of protocol 2 pickles that records calls and never makes them.
//! Objects lie side by side in one list, so no depth of nesting and no cycle causes recursion.

use std::collections::HashMap;

use crate::limits;

type Result<T> = std::result::Result<T, String>;

/// The only globals that a pickle may name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Global {
    List,
    DefaultDict,
    Reconstruct,
    Dtype,
    Ndarray,
    CsrMatrix,
}

impl Global {
    fn named(module: &[u8], name: &[u8]) -> Result<Self> {
        match (module, name) {
            (b"__builtin__", b"list") => Ok(Self::List),
            (b"collections", b"defaultdict") => Ok(Self::DefaultDict),
            (b"numpy.core.multiarray", b"_reconstruct") => Ok(Self::Reconstruct),
            (b"numpy", b"dtype") => Ok(Self::Dtype),
            (b"numpy", b"ndarray") => Ok(Self::Ndarray),
            (b"scipy.sparse.csr", b"csr_matrix") => Ok(Self::CsrMatrix),
            _ => {
                let [module, name] = [module, name].map(|text| text[..text.len().min(80)].escape_ascii());
                Err(format!("the global `{module}.{name}` is refused, as Planetoid files do not use it"))
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    None,
    Bool(bool),
    Int(i64),
    Bytes(&'a [u8]),
    Global(Global),
    Object(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A list or a tuple.
    Sequence,
    Dict,
    Call(Global),
}

pub struct Object<'a> {
    pub kind: Kind,
    pub arguments: Value<'a>,
    /// A sequence's elements, or a mapping's keys and values in turn.
    pub items: Vec<Value<'a>>,
    pub state: Value<'a>,
}

pub struct Pickle<'a> {
    pub root: Value<'a>,
    objects: Vec<Object<'a>>,
}

impl<'a> Pickle<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let mut machine = Machine { rest: bytes, ..Machine::default() };
        for _ in 0..limits::PICKLE_OPERATIONS {
            let place = bytes.len() - machine.rest.len();
            if let Some(root) = machine.step().map_err(|cause| format!("at byte {place} of the pickle, {cause}"))? {
                return Ok(Self { root, objects: machine.objects });
            }
        }
        Err(format!("the pickle has more than {} operations", limits::PICKLE_OPERATIONS))
    }

    /// The object that `value` refers to, if it is of that `kind`.
    pub fn object(&self, value: Value, kind: Kind) -> Option<&Object<'a>> {
        let Value::Object(index) = value else { return None };
        Some(&self.objects[index]).filter(|object| object.kind == kind)
    }

    pub fn sequence(&self, value: Value) -> Option<&[Value<'a>]> {
        Some(&self.object(value, Kind::Sequence)?.items)
    }

    pub fn mapping(&self, value: Value) -> Option<&[[Value<'a>; 2]]> {
        let object = self.object(value, Kind::Dict).or(self.object(value, Kind::Call(Global::DefaultDict)))?;
        Some(object.items.as_chunks().0)
    }
}

/// The names are those of Python's `pickletools`.
mod opcode {
    pub const APPEND: u8 = b'a';
    pub const APPENDS: u8 = b'e';
    pub const BINGET: u8 = b'h';
    pub const BININT: u8 = b'J';
    pub const BININT1: u8 = b'K';
    pub const BININT2: u8 = b'M';
    pub const BINPUT: u8 = b'q';
    pub const BINSTRING: u8 = b'T';
    pub const BUILD: u8 = b'b';
    pub const EMPTY_DICT: u8 = b'}';
    pub const EMPTY_LIST: u8 = b']';
    pub const EMPTY_TUPLE: u8 = b')';
    pub const GLOBAL: u8 = b'c';
    pub const LONG_BINGET: u8 = b'j';
    pub const LONG_BINPUT: u8 = b'r';
    pub const MARK: u8 = b'(';
    pub const NEWFALSE: u8 = 0x89;
    pub const NEWOBJ: u8 = 0x81;
    pub const NEWTRUE: u8 = 0x88;
    pub const NONE: u8 = b'N';
    pub const PROTO: u8 = 0x80;
    pub const REDUCE: u8 = b'R';
    pub const SETITEM: u8 = b's';
    pub const SETITEMS: u8 = b'u';
    pub const SHORT_BINSTRING: u8 = b'U';
    pub const STOP: u8 = b'.';
    pub const TUPLE: u8 = b't';
    pub const TUPLE1: u8 = 0x85;
    pub const TUPLE3: u8 = 0x87;
}

#[derive(Default)]
struct Machine<'a> {
    rest: &'a [u8],
    stack: Vec<Value<'a>>,
    marks: Vec<usize>,
    memo: HashMap<usize, Value<'a>>,
    objects: Vec<Object<'a>>,
}

impl<'a> Machine<'a> {
    /// Runs one operation. The last one yields the pickle's value.
    fn step(&mut self) -> Result<Option<Value<'a>>> {
        use opcode::*;
        match self.take(1)?[0] {
            STOP => return self.pop().map(Some),
            PROTO => match self.unsigned(1)? {
                2 => {}
                other => return Err(format!("the protocol is {other}, and Planetoid files have protocol 2")),
            },
            MARK => self.marks.push(self.stack.len()),
            code @ (BINPUT | LONG_BINPUT) => {
                let slot = self.unsigned(if code == BINPUT { 1 } else { 4 })?;
                self.memo.insert(slot, self.top()?);
            }
            code @ (APPEND | APPENDS | SETITEM | SETITEMS) => {
                let items = match code {
                    APPEND => self.pop_last(1)?,
                    SETITEM => self.pop_last(2)?,
                    _ => self.pop_marked()?,
                };
                self.top_object()?.items.extend(items);
            }
            BUILD => {
                let state = self.pop()?;
                self.top_object()?.state = state;
            }
            code => {
                let value = self.value(code)?;
                self.stack.push(value);
            }
        }
        Ok(None)
    }

    /// Runs an operation that yields a value for the stack.
    fn value(&mut self, code: u8) -> Result<Value<'a>> {
        use opcode::*;
        Ok(match code {
            NONE => Value::None,
            NEWTRUE | NEWFALSE => Value::Bool(code == NEWTRUE),
            BININT1 => Value::Int(self.unsigned(1)? as i64),
            BININT2 => Value::Int(self.unsigned(2)? as i64),
            BININT => Value::Int((self.unsigned(4)? as i32).into()),
            SHORT_BINSTRING | BINSTRING => {
                let len = self.unsigned(if code == BINSTRING { 4 } else { 1 })?;
                Value::Bytes(self.take(len)?)
            }
            GLOBAL => Value::Global(Global::named(self.line()?, self.line()?)?),
            BINGET | LONG_BINGET => {
                let slot = self.unsigned(if code == BINGET { 1 } else { 4 })?;
                *self.memo.get(&slot).ok_or("a reference leads nowhere")?
            }
            EMPTY_DICT => self.create(Kind::Dict, Value::None, Vec::new()),
            EMPTY_LIST | EMPTY_TUPLE => self.create(Kind::Sequence, Value::None, Vec::new()),
            TUPLE | TUPLE1..=TUPLE3 => {
                let items = if code == TUPLE { self.pop_marked()? } else { self.pop_last((code - TUPLE1 + 1).into())? };
                self.create(Kind::Sequence, Value::None, items)
            }
            REDUCE | NEWOBJ => match (self.pop()?, self.pop()?) {
                (arguments, Value::Global(global)) => self.create(Kind::Call(global), arguments, Vec::new()),
                _ => return Err("something other than a global is called".into()),
            },
            _ => return Err(format!("operation {code:#04x} is refused, as Planetoid files do not use it")),
        })
    }

    fn create(&mut self, kind: Kind, arguments: Value<'a>, items: Vec<Value<'a>>) -> Value<'a> {
        self.objects.push(Object { kind, arguments, items, state: Value::None });
        Value::Object(self.objects.len() - 1)
    }

    fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        Ok(self.rest.split_off(..len).ok_or("the file is cut short")?)
    }

    fn unsigned(&mut self, len: usize) -> Result<usize> {
        Ok(self.take(len)?.iter().rfold(0, |value, &byte| value << 8 | usize::from(byte)))
    }

    fn line(&mut self) -> Result<&'a [u8]> {
        let len = self.rest.iter().take_while(|&&byte| byte != b'\n').count();
        Ok(&self.take(len + 1)?[..len])
    }

    fn top(&self) -> Result<Value<'a>> {
        Ok(*self.stack.last().ok_or(MISSING)?)
    }

    fn top_object(&mut self) -> Result<&mut Object<'a>> {
        match self.top()? {
            Value::Object(index) => Ok(&mut self.objects[index]),
            _ => Err("a plain value is treated as an object".into()),
        }
    }

    fn pop(&mut self) -> Result<Value<'a>> {
        Ok(self.stack.pop().ok_or(MISSING)?)
    }

    fn pop_last(&mut self, count: usize) -> Result<Vec<Value<'a>>> {
        let start = self.stack.len().checked_sub(count).ok_or(MISSING)?;
        Ok(self.stack.split_off(start))
    }

    fn pop_marked(&mut self) -> Result<Vec<Value<'a>>> {
        let count = self.marks.pop().and_then(|mark| self.stack.len().checked_sub(mark));
        self.pop_last(count.ok_or(MISSING)?)
    }
}

const MISSING: &str = "an operation lacks its operands";

//! Reads the text that [`print`](super::print) writes, for tests.
//!
//! Any word may name a value or a function, and `//` starts a comment. A name stands for one value in all of its
//! function, so scopes and types are left to the verifier.

mod ops;
mod tests;

use super::print::{Names, snake_case};
use super::{
    Base, Block, BoxId, Certificate, Func, FuncId, Inst, List, Mask, Op, Program, Rounding, Ty, Value, Values,
};
use crate::source::{Location, Span};
use logos::{Lexer, Logos};
use rustc_hash::{FxHashMap, FxHashSet};
use std::fmt::Debug;
use std::mem::take;
use std::str::FromStr;

#[derive(Clone)]
pub struct Parsed {
    pub program: Program,
    /// In the order of the text.
    pub funcs: Vec<FuncId>,
    names: Names,
}

impl Parsed {
    /// The last function.
    pub fn root(&self) -> FuncId {
        *self.funcs.last().expect("the text has a function")
    }

    /// The program as it is now, with the names of the text. Values that are new are numbered as they appear.
    pub fn show(&self) -> String {
        let mut funcs = self.program.reachable(&self.funcs);
        funcs.sort_by_key(|func| self.funcs.iter().position(|written| written == func));
        let mut names = self.names.clone();
        let taken: FxHashSet<_> = self.names.values.iter().map(|((id, _), name)| (*id, name.as_str())).collect();
        for &id in &funcs {
            let body = &self.program.funcs[id].body;
            let mut defined = body.params.to_vec();
            body.visit(&mut |inst| {
                defined.extend(inst.results.iter().chain(inst.blocks.iter().flat_map(|block| &block.params)));
            });
            defined.retain(|&value| !names.values.contains_key(&(id, value)));
            let free = (0..).map(|k| format!("v{k}")).filter(|name| !taken.contains(&(id, name)));
            names.values.extend(defined.into_iter().map(|value| (id, value)).zip(free));
        }
        self.program.show_named(&funcs, &names)
    }
}

/// The error gives the line at fault.
pub fn parse(text: &str) -> Result<Parsed, String> {
    let mut parser = Parser {
        lexer: Token::lexer(text),
        parsed: Parsed { program: Program::default(), funcs: Vec::new(), names: Names::default() },
        func_ids: FxHashMap::default(),
        values: Values::default(),
        value_ids: FxHashMap::default(),
        usual: Rounding::Strict,
    };
    match parser.program() {
        Ok(()) => Ok(parser.parsed),
        Err(fault) => {
            let Location { line, before, after, .. } = Location::new(text, parser.lexer.span().start as u32);
            Err(format!("line {line}: {fault}\n{before}{after}"))
        }
    }
}

#[derive(Logos, Clone, Copy, PartialEq)]
#[logos(skip r"[ \t\r]+|//[^\n]*")]
enum Token {
    /// A name, a number or an arrow.
    #[regex(r#"[^ \t\r\n,:=()\[\]{}|~@"/]+"#)]
    Word,
    #[regex(r#""([^"\\]|\\.)*""#)]
    Text,
    #[regex(r"[\n,:=()\[\]{}|~@]")]
    Mark,
}

type Outcome<T> = Result<T, String>;

struct Parser<'text> {
    lexer: Lexer<'text, Token>,
    parsed: Parsed,
    func_ids: FxHashMap<&'text str, FuncId>,
    // The rest are of the function at hand.
    values: Values,
    value_ids: FxHashMap<&'text str, Value>,
    usual: Rounding,
}

// Items.
impl<'text> Parser<'text> {
    fn program(&mut self) -> Outcome<()> {
        while self.skip_blank_lines() {
            if self.eat("type") { self.box_type()? } else { self.func()? }
        }
        let missing = self.func_ids.iter().find(|(_, id)| !self.parsed.funcs.contains(id));
        missing.map_or(Ok(()), |(name, _)| Err(format!("there is no function `{name}`")))
    }

    fn box_type(&mut self) -> Outcome<()> {
        let id = self.ty()?.as_box().ok_or("only a box has fields")?;
        self.expect("=")?;
        let fields = self.list("(", ")", Self::ty)?;
        self.parsed.program.boxes.define(id, fields);
        Ok(())
    }

    fn func(&mut self) -> Outcome<()> {
        self.expect("fn")?;
        let name = self.peek().split('#').next().unwrap_or_default().to_owned();
        let id = self.func_id()?;
        if self.parsed.funcs.contains(&id) {
            return Err(format!("there are two functions `{name}`"));
        }
        let params = self.list("(", ")", |this| Ok((this.eat("linear"), this.declaration()?)))?;
        let (mut linear, params): (Mask, List) = params.into_iter().unzip();
        if !self.eat("-o") {
            self.expect("->")?;
            linear.clear();
        }
        let results = self.list("(", ")", Self::ty)?;
        let sealed = self.eat("sealed");
        self.usual = if self.eat("fixed") { Rounding::Fixed } else { Rounding::Strict };
        let body = self.block(params, "return")?;
        if self.values.types(&body.results) != results {
            return Err(format!("`{name}` does not return the types that it declares"));
        }
        self.parsed.program.funcs[id] = Func { name, values: take(&mut self.values), body, sealed, linear };
        self.parsed.names.values.extend(self.value_ids.drain().map(|(name, value)| ((id, value), name.into())));
        self.parsed.funcs.push(id);
        Ok(())
    }

    /// A name that ends in `#` and a number has that id.
    fn func_id(&mut self) -> Outcome<FuncId> {
        let (name, program) = (self.word()?, &mut self.parsed.program);
        let id = *self.func_ids.entry(name).or_insert_with(|| {
            let number = name.split_once('#').and_then(|(_, number)| number.parse().ok());
            FuncId::from_u32(number.unwrap_or(program.funcs.len() as u32))
        });
        while !program.funcs.is_valid(id) {
            program.reserve();
        }
        self.parsed.names.funcs.insert(id, name.into());
        Ok(id)
    }

    fn block(&mut self, params: List, exit: &str) -> Outcome<Block> {
        let mut block = Block { params, ..Block::default() };
        self.expect("{")?;
        while self.skip_blank_lines() && ![exit, "}"].contains(&self.peek()) {
            block.insts.push(self.inst()?);
        }
        if self.eat(exit) {
            block.results = self.operands()?;
            self.skip_blank_lines();
        }
        self.expect("}").map(|()| block)
    }

    fn inst(&mut self) -> Outcome<Inst> {
        let mut results = List::new();
        if self.peek_at(1) == ":" {
            results = self.separated(Self::declaration)?.into();
            self.expect("=")?;
        }
        let mut rounding = if self.eat("~") { Rounding::Relaxed } else { self.usual };
        let certificate = if self.eat("trusted") { Certificate::Trusted } else { Certificate::Checks };
        let (mut op, args) = (self.op()?, self.operands()?);
        if self.eat("@") {
            rounding = self.variant([Rounding::Strict, Rounding::Fixed])?;
        }
        if let Op::For(shape) = &mut op {
            shape.carries = args.len().saturating_sub(1);
        }
        let blocks = match op {
            Op::If => {
                let if_true = self.block(List::new(), "yield")?;
                vec![if_true, if self.eat("else") { self.block(List::new(), "yield")? } else { Block::default() }]
            }
            Op::For(_) | Op::While => {
                let params = if self.peek() == "|" { self.list("|", "|", Self::declaration)? } else { Vec::new() };
                vec![self.block(params.into(), "yield")?]
            }
            _ => Vec::new(),
        };
        self.expect("\n")?;
        Ok(Inst { op, args, blocks, results, span: Span::default(), rounding, certificate })
    }
}

// Values and types.
impl Parser<'_> {
    fn declaration(&mut self) -> Outcome<Value> {
        let name = self.word()?;
        self.expect(":")?;
        let ty = self.ty()?;
        let value = *self.value_ids.entry(name).or_insert_with(|| self.values.fresh(ty));
        if self.values.ty(value) == ty { Ok(value) } else { Err(format!("`{name}` has two types")) }
    }

    fn operands(&mut self) -> Outcome<List> {
        let has_none = ["\n", "@", "|", "{", "}"].contains(&self.peek());
        Ok(if has_none { List::new() } else { self.separated(Self::operand)?.into() })
    }

    fn operand(&mut self) -> Outcome<Value> {
        let word = if self.eat("[") { self.expect("]").map(|()| "null")? } else { self.word()? };
        if let Some(&value) = self.value_ids.get(word) {
            return Ok(value);
        }
        let (plain, bits) = literal(word).ok_or_else(|| format!("there is no value `{word}`"))?;
        let ty = if self.eat(":") { self.ty()? } else { plain.ok_or("this constant needs its type")? };
        Ok(self.values.constant(ty, bits))
    }

    fn ty(&mut self) -> Outcome<Ty> {
        if self.eat("[") {
            let element = self.ty()?;
            return self.expect("]").map(|()| element.array());
        }
        let word = self.word()?;
        if let Some(number) = word.strip_prefix("box").and_then(|number| number.parse().ok()) {
            let (id, boxes) = (BoxId::from_u32(number), &mut self.parsed.program.boxes);
            while boxes.iter().nth(number as usize).is_none() {
                boxes.reserve();
            }
            return Ok(Ty::boxed(id));
        }
        let bases = [Base::Real, Base::Int, Base::Bool, Base::Tag, Base::Shadow, Base::RealLanes, Base::BoolLanes];
        let found = bases.map(Ty::scalar).into_iter().find(|ty| ty.to_string() == word);
        found.ok_or_else(|| format!("there is no type `{word}`"))
    }
}

/// The type that a constant has unless another is given, and its bits.
fn literal(word: &str) -> Option<(Option<Ty>, u64)> {
    let payload = || u64::from_str_radix(word.strip_prefix("NaN#")?, 16).ok();
    Some(match word {
        "null" => (None, 0),
        _ if let Ok(truth) = word.parse::<bool>() => (Some(Ty::BOOL), truth.into()),
        _ if let Ok(int) = word.parse::<i64>() => (Some(Ty::INT), int.cast_unsigned()),
        _ => (Some(Ty::REAL), word.parse().map(f64::to_bits).ok().or_else(payload)?),
    })
}

// Tokens.
impl<'text> Parser<'text> {
    /// Empty at the end of the text.
    fn peek(&self) -> &'text str {
        self.peek_at(0)
    }

    fn peek_at(&self, ahead: usize) -> &'text str {
        let mut lexer = self.lexer.clone();
        lexer.nth(ahead).map_or("", |_| lexer.slice())
    }

    fn eat(&mut self, wanted: &str) -> bool {
        self.peek() == wanted && self.lexer.next().is_some()
    }

    fn expect(&mut self, wanted: &str) -> Outcome<()> {
        self.lexer.next();
        let found = self.lexer.slice();
        if found == wanted { Ok(()) } else { Err(format!("expected {wanted:?}, found {found:?}")) }
    }

    /// Tells whether any text is left.
    fn skip_blank_lines(&mut self) -> bool {
        while self.eat("\n") {}
        !self.peek().is_empty()
    }

    fn word(&mut self) -> Outcome<&'text str> {
        match self.lexer.next() {
            Some(Ok(Token::Word)) => Ok(self.lexer.slice()),
            _ => Err(format!("expected a word, found {:?}", self.lexer.slice())),
        }
    }

    fn number<T: FromStr>(&mut self) -> Outcome<T> {
        self.word()?.parse().map_err(|_| "expected a number".into())
    }

    /// The variant that the next word names.
    fn variant<T: Debug, const N: usize>(&mut self, variants: [T; N]) -> Outcome<T> {
        let word = self.word()?;
        variants.into_iter().find(|variant| snake_case(variant) == word).ok_or_else(|| format!("unexpected `{word}`"))
    }

    /// One item or more, with commas between them.
    fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Outcome<T>) -> Outcome<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn list<T>(&mut self, open: &str, close: &str, item: impl FnMut(&mut Self) -> Outcome<T>) -> Outcome<Vec<T>> {
        self.expect(open)?;
        let items = if self.peek() == close { Vec::new() } else { self.separated(item)? };
        self.expect(close).map(|()| items)
    }
}

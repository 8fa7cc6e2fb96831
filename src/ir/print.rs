//! The IR as text, for `emit`, the verifier's messages and the file tests. It holds all of a function but its spans.
//!
//! ```text
//! fn norm#0(a: [real]) -> (real) {
//!   n: int = len a
//!   total: real = for[sums: 1] n |i: int| {
//!     x: real = index a, i
//!     square: real = ~mul x, x
//!     yield square
//!   }
//!   return total
//! }
//! ```
//!
//! A loop has a carry for each argument after its count. A constant that is not a real, int or bool has its type, as in
//! `[]:[real]`. `~` marks relaxed rounding. Other instructions are strict, or fixed in a function that is marked
//! `fixed`, unless they end in `@strict` or `@fixed`. `trusted` marks an access or a loop that the verifier need not prove.

use super::{Base, Block, Certificate, Fault, Func, FuncId, Inst, Loop, Mode, Op, Order, Program, Rounding, Ty, Value};
use rustc_hash::FxHashMap;
use std::fmt::{self, Display, Write};

impl Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let base = match self.base {
            Base::Box(id) => id.to_string(),
            Base::RealLanes => "reals".into(),
            Base::BoolLanes => "bools".into(),
            base => snake_case(&base),
        };
        let depth = self.depth as usize;
        write!(f, "{}{base}{}", "[".repeat(depth), "]".repeat(depth))
    }
}

/// What to call functions and values, in place of their numbers.
#[derive(Clone, Default)]
pub(super) struct Names {
    pub funcs: FxHashMap<FuncId, String>,
    pub values: FxHashMap<(FuncId, Value), String>,
}

impl Program {
    /// The types of box, then the functions that `roots` reach.
    pub fn show(&self, roots: &[FuncId]) -> String {
        self.show_named(&self.reachable(roots), &Names::default())
    }

    pub fn show_func(&self, id: FuncId) -> String {
        Printer::print(self, id, &Names::default())
    }

    pub(super) fn show_named(&self, funcs: &[FuncId], names: &Names) -> String {
        let boxes = self.boxes.iter().map(|(id, fields)| format!("type {id} = ({})\n", commas(fields)));
        boxes.chain(funcs.iter().map(|&id| Printer::print(self, id, names))).collect::<Vec<_>>().join("\n")
    }
}

struct Printer<'a> {
    program: &'a Program,
    names: &'a Names,
    id: FuncId,
    func: &'a Func,
    /// The rounding that needs no mark.
    usual: Rounding,
    text: String,
}

impl Printer<'_> {
    fn print(program: &Program, id: FuncId, names: &Names) -> String {
        let func = &program.funcs[id];
        let mut printer = Printer { program, names, id, func, usual: usual_rounding(func), text: String::new() };
        let param = |(k, &param): (usize, &Value)| {
            format!("{}{}", only_if(func.linear.get(k) == Some(&true), "linear "), printer.declared(&[param]))
        };
        let (params, results) = (commas(func.body.params.iter().enumerate().map(param)), commas(func.result_types()));
        let (sealed, fixed) = (only_if(func.sealed, "sealed "), only_if(printer.usual == Rounding::Fixed, "fixed "));
        let arrow = if func.linear.is_empty() { "->" } else { "-o" };
        printer.line(0, format_args!("fn {}({params}) {arrow} ({results}) {sealed}{fixed}{{", printer.name(id)));
        printer.block(&func.body, 1, "return");
        printer.line(0, format_args!("}}"));
        printer.text
    }

    fn line(&mut self, depth: usize, line: fmt::Arguments) {
        writeln!(self.text, "{:indent$}{line}", "", indent = 2 * depth).expect("a string takes any text");
    }

    fn name(&self, func: FuncId) -> String {
        let numbered = || format!("{}#{}", self.program.funcs[func].name, func.as_u32());
        self.names.funcs.get(&func).cloned().unwrap_or_else(numbered)
    }

    fn value(&self, value: Value) -> String {
        match self.func.values.bits(value) {
            Some(bits) => constant(self.func.values.ty(value), bits),
            None => self.names.values.get(&(self.id, value)).cloned().unwrap_or_else(|| value.to_string()),
        }
    }

    fn used(&self, values: &[Value]) -> String {
        commas(values.iter().map(|&value| self.value(value)))
    }

    fn declared(&self, values: &[Value]) -> String {
        commas(values.iter().map(|&value| format!("{}: {}", self.value(value), self.func.values.ty(value))))
    }

    fn block(&mut self, block: &Block, depth: usize, exit: &str) {
        for inst in &block.insts {
            self.inst(inst, depth);
        }
        if !block.results.is_empty() {
            self.line(depth, format_args!("{exit} {}", self.used(&block.results)));
        }
    }

    fn inst(&mut self, inst: &Inst, depth: usize) {
        let results = only_if(!inst.results.is_empty(), self.declared(&inst.results) + " = ");
        let relaxed = inst.rounding == Rounding::Relaxed;
        let mark = only_if(!relaxed && inst.rounding != self.usual, format!(" @{}", snake_case(&inst.rounding)));
        let args = only_if(!inst.args.is_empty(), format!(" {}", self.used(&inst.args)));
        let is_trusted = inst.certificate == Certificate::Trusted && !inst.extents(&self.func.values).is_empty();
        let (relaxed, trusted) = (only_if(relaxed, "~"), only_if(is_trusted, "trusted "));
        let head = format!("{results}{relaxed}{trusted}{}{args}{mark}", self.op(&inst.op));
        let Some((first, others)) = inst.blocks.split_first() else { return self.line(depth, format_args!("{head}")) };
        let params = only_if(!first.params.is_empty(), format!(" |{}|", self.declared(&first.params)));
        self.line(depth, format_args!("{head}{params} {{"));
        self.block(first, depth + 1, "yield");
        for block in others.iter().filter(|block| !(block.insts.is_empty() && block.results.is_empty())) {
            self.line(depth, format_args!("}} else {{"));
            self.block(block, depth + 1, "yield");
        }
        self.line(depth, format_args!("}}"));
    }

    fn op(&self, op: &Op) -> String {
        match op {
            Op::Guard(reason) => format!("guard[{}]", fault(reason)),
            Op::Assert(reason) => format!("assert[{}]", fault(reason)),
            &Op::For(Loop { sums, order, block, .. }) => with_attributes(
                "for",
                [
                    (sums > 0).then(|| format!("sums: {sums}")),
                    (order != Order::Any).then(|| format!("order: {}", snake_case(&order))),
                    (block > 0).then(|| format!("block: {block}")),
                ],
            ),
            Op::Call(func) => format!("call {}", self.name(*func)),
            Op::Checkpoint(func) => format!("checkpoint {}", self.name(*func)),
            Op::Parallel(parallel) => {
                let captures = commas(parallel.captures.iter().map(snake_case));
                format!("parallel[block: {}, captures: ({captures})] {}", parallel.block, self.name(parallel.func))
            }
            Op::Ruled(rule) => {
                let parts = [("rule", Some(rule.tangent)), ("pullback", rule.pullback), ("jet", rule.jet)];
                let parts = parts.map(|(key, func)| Some(format!("{key}: {}", self.name(func?))));
                format!("{} {}", with_attributes("call", parts), self.name(rule.func))
            }
            Op::Derive(derivative) => {
                let (mode, seeded) = match &derivative.mode {
                    Mode::Forward => ("jvp", None),
                    Mode::Reverse { seeded } => ("vjp", Some(format!("seeded: {}", mask(seeded)))),
                    Mode::Jet => ("jet", None),
                    Mode::Jacobian => ("jacobian", None),
                };
                let wrt = Some(format!("wrt: {}", mask(&derivative.wrt)));
                format!("{} {}", with_attributes(mode, [wrt, seeded]), self.name(derivative.func))
            }
            _ => mnemonic(op),
        }
    }
}

/// The name of an operation that has no attributes and no callee.
pub(super) fn mnemonic(op: &Op) -> String {
    match op {
        Op::Unary(function) => function.name().into(),
        Op::Binary(function) => function.name().into(),
        Op::Indexed(function) => function.name().into(),
        Op::Compare(compare) => snake_case(compare),
        Op::ArgExtreme { largest } => if *largest { "argmax" } else { "argmin" }.into(),
        _ => snake_case(op).replace('(', ".").replace(')', ""),
    }
}

/// Whichever of strict and fixed more instructions have.
fn usual_rounding(func: &Func) -> Rounding {
    let mut lead = 0;
    func.body.visit(&mut |inst| {
        lead += i64::from(inst.rounding == Rounding::Fixed) - i64::from(inst.rounding == Rounding::Strict);
    });
    if lead > 0 { Rounding::Fixed } else { Rounding::Strict }
}

fn constant(ty: Ty, bits: u64) -> String {
    let real = f64::from_bits(bits);
    let literal = match ty.base {
        _ if ty.is_array() => "[]".into(),
        Base::Box(_) | Base::Shadow => "null".into(),
        Base::Real | Base::RealLanes if real.is_nan() && bits != f64::NAN.to_bits() => format!("NaN#{bits:x}"),
        Base::Real | Base::RealLanes => format!("{real:?}"),
        Base::Bool | Base::BoolLanes => (bits != 0).to_string(),
        Base::Int | Base::Tag => bits.cast_signed().to_string(),
    };
    if matches!(ty, Ty::REAL | Ty::INT | Ty::BOOL) { literal } else { format!("{literal}:{ty}") }
}

fn fault(fault: &Fault) -> String {
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    match fault {
        Fault::Asserted(text) => format!("asserted: {}", quoted(text)),
        Fault::Message(text) => quoted(text),
        _ => snake_case(fault),
    }
}

fn mask(flags: &[bool]) -> String {
    format!("({})", commas(flags.iter().copied().map(u8::from)))
}

fn with_attributes<const N: usize>(name: &str, attributes: [Option<String>; N]) -> String {
    let list = commas(attributes.into_iter().flatten());
    if list.is_empty() { name.into() } else { format!("{name}[{list}]") }
}

fn only_if<T: Default>(shown: bool, text: T) -> T {
    if shown { text } else { T::default() }
}

fn commas(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

pub(super) fn snake_case(variant: &impl fmt::Debug) -> String {
    let mut name = String::new();
    for letter in format!("{variant:?}").chars() {
        if letter.is_uppercase() && name.ends_with(char::is_alphabetic) {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}

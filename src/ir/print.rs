//! The IR as text, for `emit` and for the verifier's messages.

use super::{Base, Block, Func, FuncId, Inst, Mode, Op, Order, Program, Rounding, Ty, Value};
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

impl Program {
    /// The types of box, then the functions that `roots` reach.
    pub fn show(&self, roots: &[FuncId]) -> String {
        let boxes = self.boxes.iter().map(|(id, fields)| format!("type {id} = ({})\n", commas(fields)));
        let funcs = self.reachable(roots).into_iter().map(|func| self.show_func(func));
        boxes.chain(funcs).collect::<Vec<_>>().join("\n")
    }

    pub fn show_func(&self, id: FuncId) -> String {
        let func = &self.funcs[id];
        let mut printer = Printer { program: self, func, text: String::new() };
        let arrow = if func.linear.is_empty() { "->" } else { "-o" };
        let (params, results) = (printer.declared(&func.body.params), commas(func.result_types()));
        printer.line(0, format_args!("fn {}({params}) {arrow} ({results}) {{", printer.name(id)));
        printer.block(&func.body, 1, "return");
        printer.line(0, format_args!("}}"));
        printer.text
    }
}

struct Printer<'a> {
    program: &'a Program,
    func: &'a Func,
    text: String,
}

impl Printer<'_> {
    fn line(&mut self, depth: usize, line: fmt::Arguments) {
        writeln!(self.text, "{:indent$}{line}", "", indent = 2 * depth).expect("a string takes any text");
    }

    fn name(&self, func: FuncId) -> String {
        format!("{}#{}", self.program.funcs[func].name, func.as_u32())
    }

    fn value(&self, value: Value) -> String {
        let ty = self.func.values.ty(value);
        match (self.func.values.bits(value), ty.base) {
            (None, _) => value.to_string(),
            (Some(_), _) if ty.is_array() => "[]".into(),
            (Some(_), Base::Box(_) | Base::Shadow) => "null".into(),
            (Some(bits), Base::Real | Base::RealLanes) => format!("{:?}", f64::from_bits(bits)),
            (Some(bits), Base::Bool | Base::BoolLanes) => (bits != 0).to_string(),
            (Some(bits), Base::Int | Base::Tag) => bits.cast_signed().to_string(),
        }
    }

    fn used(&self, values: &[Value]) -> String {
        commas(values.iter().map(|&value| self.value(value)))
    }

    fn declared(&self, values: &[Value]) -> String {
        commas(values.iter().map(|&value| format!("{value}: {}", self.func.values.ty(value))))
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
        let results = if inst.results.is_empty() { String::new() } else { self.declared(&inst.results) + " = " };
        let relaxed = if inst.rounding == Rounding::Relaxed && inst.blocks.is_empty() { "~" } else { "" };
        let head = format!("{results}{relaxed}{} {}", self.op(&inst.op), self.used(&inst.args));
        let Some(first) = inst.blocks.first() else { return self.line(depth, format_args!("{}", head.trim_end())) };
        let params =
            if first.params.is_empty() { String::new() } else { format!(" |{}|", self.declared(&first.params)) };
        self.line(depth, format_args!("{}{params} {{", head.trim_end()));
        self.block(first, depth + 1, "yield");
        for block in inst.blocks[1..].iter().filter(|block| !(block.insts.is_empty() && block.results.is_empty())) {
            self.line(depth, format_args!("}} else {{"));
            self.block(block, depth + 1, "yield");
        }
        self.line(depth, format_args!("}}"));
    }

    fn op(&self, op: &Op) -> String {
        match op {
            Op::Unary(function) => function.name().into(),
            Op::Binary(function) => function.name().into(),
            Op::Indexed(function) => function.name().into(),
            Op::Compare(compare) => snake_case(compare),
            Op::Guard(fault) => format!("guard[{fault:?}]"),
            Op::Assert(fault) => format!("assert[{fault:?}]"),
            Op::ArgExtreme { largest } => if *largest { "argmax" } else { "argmin" }.into(),
            Op::For(shape) if shape.sums == 0 => "for".into(),
            Op::For(shape) if shape.order == Order::Any => format!("for[sums: {}]", shape.sums),
            Op::For(shape) => format!("for[sums: {}, {}]", shape.sums, snake_case(&shape.order)),
            Op::Call(func) => format!("call {}", self.name(*func)),
            Op::Parallel(split) => format!("split[block: {}] {}", split.block, self.name(split.func)),
            Op::Checkpoint(func) => format!("checkpoint {}", self.name(*func)),
            Op::Ruled(rule) => format!("call[rule: {}] {}", self.name(rule.tangent), self.name(rule.func)),
            Op::Derive(derivative) => {
                let mode = match derivative.mode {
                    Mode::Forward => "jvp",
                    Mode::Reverse { .. } => "vjp",
                    Mode::Jet => "jet",
                    Mode::Jacobian => "jacobian",
                };
                let wrt = derivative.wrt.iter().enumerate().filter(|(_, wrt)| **wrt).map(|(k, _)| k);
                format!("{mode}[wrt: {}] {}", commas(wrt), self.name(derivative.func))
            }
            _ => snake_case(op).replace('(', ".").replace(')', ""),
        }
    }
}

fn commas(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn snake_case(variant: &impl fmt::Debug) -> String {
    let mut name = String::new();
    for letter in format!("{variant:?}").chars() {
        if letter.is_uppercase() && name.ends_with(char::is_alphabetic) {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}

use super::{ops::plain_ops, parse};
use crate::ir::print::mnemonic;
use crate::ir::{self, Block, Func, FuncId, Program, Renaming, Value};
use crate::lower::{Goal, lower};
use crate::pipeline::{self, Settings};
use crate::{Limits, types};
use std::{env, fs};

/// Asserts that two functions differ only in their spans and in the numbers of their values.
struct Same<'a> {
    funcs: [&'a Func; 2],
    renaming: Renaming,
}

impl Same<'_> {
    fn values(&mut self, ours: &[Value], theirs: &[Value]) {
        let [a, b] = self.funcs.map(|func| &func.values);
        assert_eq!(a.types(ours), b.types(theirs));
        for (&ours, &theirs) in ours.iter().zip(theirs) {
            assert_eq!((a.bits(ours), *self.renaming.entry(ours).or_insert(theirs)), (b.bits(theirs), theirs));
        }
    }

    fn block(&mut self, ours: &Block, theirs: &Block) {
        self.values(&ours.params, &theirs.params);
        assert_eq!(ours.insts.len(), theirs.insts.len());
        for (a, b) in ours.insts.iter().zip(&theirs.insts) {
            assert_eq!((&a.op, a.rounding, a.blocks.len()), (&b.op, b.rounding, b.blocks.len()));
            assert!(a.as_access().is_none() || a.certificate == b.certificate);
            self.values(&a.args, &b.args);
            self.values(&a.results, &b.results);
            a.blocks.iter().zip(&b.blocks).for_each(|(a, b)| self.block(a, b));
        }
        self.values(&ours.results, &theirs.results);
    }
}

fn assert_round_trip(program: &Program, roots: &[FuncId]) {
    let text = program.show(roots);
    let parsed = parse(&text).unwrap_or_else(|fault| panic!("{fault}"));
    ir::verify(&parsed.program, roots).unwrap_or_else(|fault| panic!("{fault}"));
    assert!(parsed.show() == text, "{text}\nis read as\n{}", parsed.show());
    assert!(program.boxes.iter().eq(parsed.program.boxes.iter()));
    for id in program.reachable(roots) {
        let funcs @ [a, b] = [&program.funcs[id], &parsed.program.funcs[id]];
        assert_eq!((&a.name, a.sealed, &a.linear), (&b.name, b.sealed, &b.linear));
        Same { funcs, renaming: Renaming::default() }.block(&a.body, &b.body);
    }
}

/// The entry of the first call in a case that gives a result.
fn first_entry(source: &str) -> Option<Option<&str>> {
    let (call, _) = source.lines().zip(source.lines().skip(1)).find(|(_, answer)| answer.starts_with("//="))?;
    Some(call.split(' ').nth(1)?.split_once(':').map(|(_, entry)| entry))
}

fn assert_round_trip_at_every_stage(source: &str, entry: Option<&str>) {
    let limits = Limits::default();
    let typed = types::check(crate::source::Files::alone("", source), entry, &limits).unwrap();
    let goal = if lower(&typed, Goal::Run, &limits).unwrap().has_gradient { Goal::Gradient } else { Goal::Run };
    let lowered = lower(&typed, goal, &limits).unwrap();
    let roots = lowered.roots.all();
    assert_round_trip(&lowered.program, &roots);
    let settings =
        Settings { optimize: true, verify: false, audit: false, eager: true, small_parts: false, fma: true, limits };
    let (mut adjoint, mut optimized) = (lowered.program.clone(), lowered.program);
    pipeline::split(&mut adjoint, &roots, &settings).unwrap();
    pipeline::run(&mut optimized, &roots, None, &settings).unwrap();
    [adjoint, optimized].iter().for_each(|program| assert_round_trip(program, &roots));
}

#[test]
fn every_case_survives_the_round_trip_at_every_stage() {
    let folders = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases")).unwrap();
    let files = folders.flat_map(|folder| fs::read_dir(folder.unwrap().path()).unwrap());
    let (mut paths, filter) = (Vec::from_iter(files.map(|file| file.unwrap().path())), env::var("CASE"));
    paths.retain(|path| path.to_string_lossy().contains(filter.as_deref().unwrap_or_default()));
    let run = move || {
        for path in paths {
            println!("{}", path.display());
            let source = fs::read_to_string(path).unwrap();
            first_entry(&source).into_iter().for_each(|entry| assert_round_trip_at_every_stage(&source, entry));
        }
    };
    std::thread::Builder::new().stack_size(1 << 30).spawn(run).unwrap().join().unwrap();
}

#[test]
fn each_plain_operation_is_read_as_itself() {
    for op in plain_ops().into_iter().filter(|op| !matches!(op, ir::Op::If | ir::Op::While)) {
        let parsed = parse(&format!("fn f() -> () {{\n{} 1, []:[int]\n}}", mnemonic(&op))).unwrap();
        assert_eq!(parsed.program.funcs[parsed.root()].body.insts[0].op, op);
    }
}

#[test]
fn rare_constants_and_texts_keep_their_bits() {
    let text = r#"type box0 = (real, box0)

fn f() -> (real, real, real, real, real, int, tag, bools, box0, [box0]) {
  assert[asserted: "a \"b\" ] // \\ \n é"] true
  return -0.0, 5e-324, -inf, NaN, NaN#fff8000000000001, -9223372036854775808, 1:tag, true:bools, null:box0, []:[box0]
}
"#;
    let parsed = parse(text).unwrap();
    assert_eq!(parsed.show(), text);
    assert_round_trip(&parsed.program, &parsed.funcs);
}

#[test]
fn bad_text_is_refused_with_its_line() {
    for (line, wanted) in [
        ("y: real = add x, z", "line 2: there is no value `z`"),
        ("y: real = plus x, x", "line 2: there is no operation `plus`"),
        ("y: float = neg x", "line 2: there is no type `float`"),
        ("x: int = to_int x", "line 2: `x` has two types"),
        ("y: int = len []", "line 2: this constant needs its type"),
        ("y: real = neg x x", "line 2: expected \"\\n\""),
        ("call g x", "there is no function `g`"),
        ("return x", "does not return the types"),
    ] {
        let fault = parse(&format!("fn f(x: real) -> () {{\n{line}\n}}")).err().expect(line);
        assert!(fault.contains(wanted), "{fault}");
    }
}

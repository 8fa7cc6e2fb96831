use super::{Goal, Lowered, lower};
use crate::error::{ErrorKind, Outcome};
use crate::ir::{self, Block, Op};
use crate::limits::Limits;
use crate::types;
use std::fs;

fn lowered(source: &str, entry: Option<&str>, goal: Goal) -> Outcome<Lowered> {
    let limits = Limits::default();
    let lowered = lower(&types::check(crate::source::Files::alone("", source), entry, &limits)?, goal, &limits)?;
    ir::verify(&lowered.program, &lowered.roots.all()).unwrap_or_else(|fault| panic!("{source}\n{fault}"));
    Ok(lowered)
}

fn on_large_stack(test: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(1 << 30).spawn(test).unwrap().join().unwrap();
}

fn count(source: &str, wanted: impl Fn(&Op) -> bool) -> usize {
    let Lowered { program, entry, .. } = lowered(source, None, Goal::Run).unwrap();
    let mut count = 0;
    for func in program.reachable(&[entry]) {
        program.funcs[func].body.visit(&mut |inst| count += usize::from(wanted(&inst.op)));
    }
    count
}

fn depth(block: &Block) -> usize {
    block.insts.iter().flat_map(|inst| &inst.blocks).map(|inner| 1 + depth(inner)).max().unwrap_or(0)
}

#[test]
fn every_case_lowers_to_valid_code_for_every_goal() {
    let folders = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases")).unwrap();
    for file in folders.flat_map(|folder| fs::read_dir(folder.unwrap().path()).unwrap()) {
        let path = file.unwrap().path();
        let source = fs::read_to_string(&path).unwrap();
        let lines: Vec<_> = source.lines().collect();
        for pair in lines.windows(2).filter(|pair| pair[0].starts_with("//> ") && pair[1].starts_with("//=")) {
            let call = pair[0].split(' ').nth(1).unwrap();
            let second_order: &[_] = if call.starts_with("grad") { &[Goal::Hvp, Goal::Hessian] } else { &[] };
            for &goal in [Goal::Run, Goal::Jacobian].iter().chain(second_order) {
                let outcome = lowered(&source, call.split_once(':').map(|(_, entry)| entry), goal);
                assert!(outcome.is_ok(), "{}: {:?}", path.display(), outcome.err());
            }
        }
    }
}

#[test]
fn a_closure_known_at_compile_time_needs_no_dispatch() {
    let source = "fn twice(f: fn(real) -> real) -> fn(real) -> real { |x| f(f(x)) }
        fn main(a: real) -> real { twice(twice(sin))(a) + twice(|x| x * a)(a) }";
    assert_eq!(count(source, |op| matches!(op, Op::If | Op::Pack)), 0);
}

#[test]
fn an_early_exit_needs_no_flag() {
    let source = "fn main(o: Option<real>, x: real) -> real {
        if x < 0 { return 0; }
        let v = match o { Some(v) => v, None => return 1 };
        v * x
    }";
    assert_eq!(count(source, |op| *op == Op::If), 2);
}

#[test]
fn a_loop_that_only_continues_is_counted() {
    let source = "fn main(a: [real]) -> real { let mut s = 0.0; for x in a { if x < 0 { continue; } s += x; } s }";
    assert_eq!((count(source, |op| matches!(op, Op::For(_))), count(source, |op| *op == Op::While)), (1, 0));
}

#[test]
fn long_flat_sequences_do_not_nest() {
    let each = |line: &dyn Fn(usize) -> String| (0..3000).map(line).collect::<String>();
    let returns = each(&|k| format!("let y{k} = x * {k}; if n == {k} {{ return y{k}; }} "));
    let branches = each(&|k| format!("if n == {k} {{ x * {k} }} else "));
    let arms = each(&|k| format!("{k} => x * {k}, "));
    for body in [format!("{returns} y7"), format!("{branches} {{ x }}"), format!("match n {{ {arms} _ => x }}")] {
        let Lowered { program, roots, .. } =
            lowered(&format!("fn main(x: real, n: int) -> real {{ {body} }}"), None, Goal::Run).unwrap();
        assert!(depth(&program.funcs[roots.value].body) < 40);
    }
}

#[test]
fn nested_loop_conditions_are_not_doubled() {
    let nested = (0..12).fold("n < 3".to_owned(), |inner, _| format!("{{ while ({inner}) {{ n += 1; }} n < 3 }}"));
    assert_eq!(count(&format!("fn main(mut n: int) -> bool {nested}"), |op| *op == Op::While), 12);
}

#[test]
fn passing_one_closure_down_shares_instances() {
    let level = |k| format!("fn f{k}(g: fn(real) -> real, x: real) -> real {{ f{0}(g, x) + f{0}(g, -x) }}\n", k - 1);
    let levels: String = (1..=40).map(level).collect();
    let source = format!("fn f0(g: fn(real) -> real, x: real) -> real {{ g(x) }} {levels} |x| f40(sin, x)");
    on_large_stack(move || assert!(count(&source, |op| matches!(op, Op::Call(_))) < 100));
}

#[test]
fn types_that_all_hold_each_other_share_their_sets() {
    let variants: String = (0..20).map(|k| format!("V{k}(E{k}), ")).collect();
    let enums: String = (0..20).map(|k| format!("enum E{k} {{ F(fn(real) -> real), {variants} }}\n")).collect();
    let source = format!("{enums} |x| match E0::F(sin) {{ E0::F(f) => f(x), _ => x }}");
    assert_eq!(count(&source, |op| matches!(op, Op::Unary(_))), 1);
}

#[test]
fn exponential_growth_is_refused() {
    let levels = |line: &dyn Fn(usize, usize) -> String| (1..=40).map(|k| line(k, k - 1)).collect::<String>();
    let structs = levels(&|k, below| format!("struct S{k} {{ a: S{below}, b: S{below} }}\n"));
    let closures = levels(&|k, below| format!("let (a, b) = (f{below}, f{below}); let f{k} = |y: real| a(b(y));\n"));
    let arrays: String = (1..3000).map(|k| format!("struct S{k} {{ a: [S{}] }}\n", k - 1)).collect();
    let sources = [
        format!("struct S0 {{ x: real }} {arrays} fn main(s: S2999) -> S2999 {{ s + s }}"),
        format!("struct S0 {{ x: real }} {structs} fn main(s: S40) -> real {{ 1 }}"),
        format!("fn main(x: real) -> real {{ let f0 = |y: real| x * y; {closures} f40(x) }}"),
        "fn grow<T>(x: T) -> real { grow([x]) + grow((x, x)) } fn main(x: real) -> real { grow(x) }".to_owned(),
        "enum Nest<T> { Here(T), Deeper(Nest<[T]>) } fn main(n: Nest<real>) -> real { 1 }".to_owned(),
    ];
    on_large_stack(move || {
        for source in sources {
            assert_eq!(
                lowered(&source, None, Goal::Run).err().map(|error| error.kind),
                Some(ErrorKind::Limit),
                "{source}"
            );
        }
    });
}

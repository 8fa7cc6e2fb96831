//! Fills the holes of rules, at random but always with the right type.

use std::cell::Cell;
use std::rc::Rc;

use fastrand::Rng;

use super::grammar::{Hole, Piece, RULES, Rule};
use super::kinds::{Bindings, Kind};
use super::tree::Tree;

/// How often any one expression may run, at a guess.
const MOST_RUNS: usize = 5_000;

pub fn program(mut rng: Rng, n: usize, m: usize) -> Tree {
    // Most programs are small, which is cheaper for each rule tried, and a few are large.
    let size = 6 + rng.usize(..9) * rng.usize(..9);
    let derivatives = rng.choice([0, 0, 0, 1, 1, 2]).unwrap();
    let scope = Scope { runs: 1, derivatives, ..Scope::default() };
    Writer { rng, n, m, names: 0 }.write(&Kind::parse("program"), &scope, size)
}

#[derive(Clone)]
struct Variable {
    name: String,
    kind: Kind,
    is_mutable: bool,
    is_item: bool,
    uses: Rc<Cell<usize>>,
}

#[derive(Clone, Default)]
struct Scope {
    variables: Vec<Variable>,
    /// What `return` takes, where it is allowed.
    result: Option<Kind>,
    in_loop: bool,
    /// In a closure or function that is passed around, and so might be reached from inside its own derivative.
    in_value: bool,
    runs: usize,
    /// How many more derivatives may nest here.
    derivatives: usize,
}

/// A variable, or a chain of fields and elements in one.
#[derive(Clone)]
struct Path<'s> {
    variable: &'s Variable,
    steps: Vec<Step>,
    kind: Kind,
}

#[derive(Clone)]
enum Step {
    Field(&'static str),
    /// Of an array of this size, or of one that is only known not to be empty.
    Element(Option<Kind>),
}

impl Scope {
    fn paths(&self) -> Vec<Path<'_>> {
        let roots =
            self.variables.iter().map(|variable| Path { variable, steps: Vec::new(), kind: variable.kind.clone() });
        let mut paths: Vec<Path> = roots.collect();
        let mut next = 0;
        while let Some(path) = paths.get(next).cloned() {
            let part = |index: usize| path.kind.parts[index].clone();
            let field = |name, kind| (Step::Field(name), Kind::parse(kind));
            let steps = match path.kind.head {
                "vec" => vec![(Step::Element(Some(part(0))), part(1))],
                "arr" => vec![(Step::Element(None), part(0))],
                "tup" => vec![(Step::Field(".0"), part(0)), (Step::Field(".1"), part(1))],
                "point" => vec![field(".east", "real"), field(".north", "real")],
                "record" => vec![field(".gain", "real"), field(".count", "int"), (Step::Field(".item"), part(0))],
                _ => Vec::new(),
            };
            paths.extend(steps.into_iter().map(|(step, kind)| Path {
                steps: [&path.steps[..], &[step]].concat(),
                kind,
                ..path
            }));
            next += 1;
        }
        paths
    }
}

struct Writer {
    rng: Rng,
    n: usize,
    m: usize,
    names: usize,
}

impl Writer {
    /// Takes out one of the weighted choices.
    fn pick<T>(&mut self, choices: &mut Vec<(usize, T)>) -> Option<T> {
        let total: usize = choices.iter().map(|(weight, _)| weight).sum();
        let mut ticket = (total > 0).then(|| self.rng.usize(..total))?;
        let index =
            choices.iter().position(|(weight, _)| ticket.checked_sub(*weight).map(|left| ticket = left).is_none());
        Some(choices.swap_remove(index?).1)
    }

    fn write(&mut self, kind: &Kind, scope: &Scope, size: usize) -> Tree {
        if self.rng.usize(..20) < if size <= 1 { 17 } else { 2 }
            && let Some(path) = self.choose_path(kind, scope, &mut Bindings::new(), false)
        {
            return self.path(&path, scope, size);
        }
        // A digest takes any array as it comes.
        let goals = match kind.parts.first() {
            Some(subject) if kind.head == "digest" => {
                subject.widenings().into_iter().map(|subject| Kind { head: "digest", parts: vec![subject] }).collect()
            }
            _ => vec![kind.clone()],
        };
        let mut choices = Vec::new();
        for rule in RULES.iter().filter(|rule| rule.is_leaf || size > 1) {
            let serves = if rule.kind.head == "real" { vec![rule.kind.clone()] } else { rule.kind.widenings() };
            choices.extend(serves.iter().flat_map(|served| goals.iter().map(move |goal| (served, goal))).find_map(
                |(served, goal)| {
                    let mut bindings = Bindings::new();
                    served.matches(goal, &mut bindings).then_some((rule.weight, (rule, bindings)))
                },
            ));
        }
        while let Some((rule, bindings)) = self.pick(&mut choices) {
            if let Some(children) = self.expand(rule, bindings, scope, size) {
                return Tree::node(kind, children);
            }
        }
        assert_eq!(kind.head, "stmt", "no rule applies");
        Tree::text("")
    }

    /// Tries a few times for text that uses one of the `new` variables at the end of the scope.
    fn fill(&mut self, kind: &Kind, scope: &Scope, new: usize, size: usize) -> Tree {
        let is_unused = || new > 0 && scope.variables.iter().rev().take(new).all(|variable| variable.uses.get() == 0);
        let mut tree = self.write(kind, scope, size);
        for _ in 0..2 {
            if is_unused() && !matches!(kind.head, "digest" | "program" | "trial" | "nest") {
                tree = self.write(kind, scope, size.max(2));
            }
        }
        tree
    }

    /// Prefers variables that are new or little used.
    fn choose_path<'s>(
        &mut self,
        pattern: &Kind,
        scope: &'s Scope,
        bindings: &mut Bindings,
        is_place: bool,
    ) -> Option<Path<'s>> {
        let is_counter = |size: &Kind| {
            scope.variables.iter().any(|variable| variable.kind.head == "idx" && variable.kind.parts[0] == *size)
        };
        let paths = scope.paths().into_iter().filter(|path| path.variable.is_mutable || !is_place);
        let choices = paths.filter_map(|path| {
            let kinds = if is_place { vec![path.kind.clone()] } else { path.kind.widenings() };
            let extended = kinds.iter().find_map(|kind| {
                let mut extended = bindings.clone();
                pattern.matches(kind, &mut extended).then_some(extended)
            })?;
            let is_input = !path.variable.name.ends_with(|last: char| last.is_ascii_digit());
            let follows_loop =
                path.steps.iter().any(|step| matches!(step, Step::Element(Some(size)) if is_counter(size)));
            let weight = if is_input { 3 } else { 4 + 40 / (1 + 3 * path.variable.uses.get()) };
            Some((weight * if follows_loop { 3 } else { 1 }, (path, extended)))
        });
        let (path, extended) = self.pick(&mut choices.collect())?;
        *bindings = extended;
        Some(path)
    }

    fn path(&mut self, path: &Path, scope: &Scope, size: usize) -> Tree {
        path.variable.uses.set(path.variable.uses.get() + 1);
        // An index changes no variable, and does not lead back to the array that it indexes.
        let others = scope.variables.iter().filter(|variable| variable.name != path.variable.name);
        let variables = others.map(|variable| Variable { is_mutable: false, ..variable.clone() }).collect();
        let scope = Scope { variables, result: None, in_loop: false, ..*scope };
        let mut children = vec![Tree::text(&path.variable.name)];
        for step in &path.steps {
            let size = if self.rng.u8(..5) == 0 { size.clamp(1, 3) + 1 } else { 1 };
            match step {
                Step::Field(name) => children.push(Tree::text(*name)),
                Step::Element(Some(length)) => {
                    let index = self.write(&Kind { head: "idx", parts: vec![length.clone()] }, &scope, size.min(3));
                    children.extend([Tree::text("["), index, Tree::text("]")]);
                }
                Step::Element(None) => {
                    let (array, index) = (children.clone(), self.write(&Kind::parse("int"), &scope, size.min(3)));
                    children.extend([Tree::text("[("), index, Tree::text(") % len(")].into_iter().chain(array));
                    children.push(Tree::text(")]"));
                }
            }
        }
        Tree::node(&path.kind, children)
    }

    fn repeats(&self, hole: &Hole) -> usize {
        let factor = |flag: &&str| match *flag {
            "often" => self.n.max(self.m).max(4),
            "few" | "derivative" => 4,
            _ => 1,
        };
        hole.flags.iter().map(factor).product()
    }

    /// Returns `None` if the rule does not apply in this scope.
    fn expand(&mut self, rule: &Rule, mut bindings: Bindings, scope: &Scope, size: usize) -> Option<Vec<Tree>> {
        let holes =
            rule.pieces.iter().filter_map(|piece| if let Piece::Hole(hole) = piece { Some(hole) } else { None });
        let mut paths = Vec::new();
        for hole in holes.clone() {
            match hole.kind.head {
                "break" | "continue" if !scope.in_loop => return None,
                "R" => bindings.push(("R", scope.result.clone()?)),
                "path" | "place" => {
                    paths.push(self.choose_path(
                        &hole.kind.parts[0],
                        scope,
                        &mut bindings,
                        hole.kind.head == "place",
                    )?);
                }
                "stmt"
                    if hole.variables.iter().all(|variable| variable.0 != "mut")
                        && scope.variables.iter().all(|variable| !variable.is_mutable) =>
                {
                    return None;
                }
                _ if hole.is("derivative") && scope.derivatives == 0 => return None,
                _ if !rule.is_leaf && scope.runs * self.repeats(hole) > MOST_RUNS => return None,
                _ => {}
            }
        }
        // A free type is often that of something in scope, so that values flow together.
        for hole in holes.clone().filter(|hole| !matches!(hole.kind.head, "path" | "place")) {
            if !hole.kind.is_settled(&bindings) && self.rng.u8(..5) < 2 {
                self.choose_path(&hole.kind, scope, &mut bindings, false);
            }
        }
        let share = |hole: &Hole| match hole.kind.head {
            "path" | "place" | "again" | "break" | "continue" | "size" | "digest" => 0,
            "program" => 12,
            _ if hole.is("small") => 1,
            _ => 4,
        };
        let shares = holes.map(share).sum::<usize>().max(1);
        self.names += 1;
        let (suffix, mut paths) = (self.names, paths.into_iter());
        let mut place = None;
        let mut children = Vec::new();
        for piece in &rule.pieces {
            children.push(match piece {
                Piece::Text(text) => Tree::text(*text),
                Piece::Name("^") => Tree::text(&scope.variables.last()?.name),
                Piece::Name(name) => Tree::text(format!("{name}{suffix}")),
                Piece::Spelling(kind) => Tree::text(self.spelling(kind, &mut bindings)),
                Piece::Hole(hole) => {
                    let inner = self.enter(hole, scope, &mut bindings, suffix);
                    match hole.kind.head {
                        "break" | "continue" => Tree::text(hole.kind.head),
                        "again" => place.clone()?,
                        "path" => self.path(&paths.next()?, &inner, 2),
                        "place" => place.insert(Tree { kind: None, ..self.path(&paths.next()?, &inner, 2) }).clone(),
                        _ => {
                            let kind = hole.kind.settle(&mut bindings, &mut self.rng);
                            let size = size.saturating_sub(1) * share(hole) * self.rng.usize(6..=14) / (10 * shares);
                            self.fill(&kind, &inner, hole.variables.len(), size)
                        }
                    }
                }
            });
        }
        Some(children)
    }

    fn spelling(&mut self, kind: &Kind, bindings: &mut Bindings) -> String {
        match (kind.head, kind.settle(bindings, &mut self.rng)) {
            ("real", _) => match self.rng.u8(..12) {
                0 => self.rng.choice(["0.0", "1.0", "2.0", "(-1.0)"]).unwrap().to_owned(),
                _ => format!("{:?}", f64::from(self.rng.i32(10..2000)) / 1000.0),
            },
            ("idx", _) => {
                let length: usize = self.spelling(&Kind::parse("K"), bindings).parse().unwrap();
                self.rng.usize(..length).to_string()
            }
            ("shift", _) => self.rng.choice(["0", "0", "1", "(-1)"]).unwrap().to_owned(),
            ("int", _) => self.rng.i32(0..6).to_string(),
            (_, Kind { head: "n", .. }) => self.n.to_string(),
            (_, Kind { head: "m", .. }) => self.m.to_string(),
            (_, Kind { head: "three", .. }) => "3".to_owned(),
            (_, kind) => kind.spell(),
        }
    }

    /// The scope inside a hole.
    fn enter(&mut self, hole: &Hole, outer: &Scope, bindings: &mut Bindings, suffix: usize) -> Scope {
        let mut scope = Scope { runs: outer.runs * self.repeats(hole), ..outer.clone() };
        scope.in_loop = hole.is("loop") || outer.in_loop && !hole.is("still") && !hole.is("often");
        if hole.is("derivative") {
            scope.derivatives -= 1;
            scope.variables.retain(|variable| !(outer.in_value && variable.kind.holds_function() && !variable.is_item));
        }
        if ["closure", "value", "derivative", "function"].iter().any(|flag| hole.is(flag)) {
            scope.variables.iter_mut().for_each(|variable| variable.is_mutable = false);
            scope.in_loop = false;
            scope.in_value |= hole.is("value") || hole.is("function") && hole.kind.head != "outputs";
            // Only these holes are sure to be the whole body.
            let is_body = hole.is("value") || hole.is("closure") && !matches!(hole.kind.head, "lane" | "trial");
            scope.result = is_body.then(|| hole.kind.settle(bindings, &mut self.rng));
        }
        if hole.kind.head == "outputs" {
            scope.result = Some(Kind::parse("arr(real)"));
        }
        for (modifier, name, kind) in &hole.variables {
            scope.variables.push(Variable {
                name: if hole.kind.head == "outputs" { name.to_string() } else { format!("{name}{suffix}") },
                kind: kind.settle(bindings, &mut self.rng),
                is_mutable: *modifier == "mut",
                is_item: *modifier == "item",
                uses: Rc::default(),
            });
        }
        scope
    }
}

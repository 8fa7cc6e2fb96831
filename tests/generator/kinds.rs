//! The generator's types, which `grammar.txt` explains.

use fastrand::Rng;

#[derive(Clone, Debug, PartialEq)]
pub struct Kind {
    pub head: &'static str,
    pub parts: Vec<Kind>,
}

/// The kinds that stand for a form of code, and that no variable has.
const FORMS: [&str; 13] = [
    "program", "outputs", "stmt", "size", "near", "lane", "digest", "fn2", "trial", "start", "table", "nest", "corner",
];

/// What the variables of one rule stand for.
pub type Bindings = Vec<(&'static str, Kind)>;

/// Splits at the commas that are outside parentheses.
pub fn split_commas(text: &'static str) -> impl Iterator<Item = &'static str> {
    let mut depth = 0;
    let at_comma = move |next| {
        depth += i32::from(next == '(') - i32::from(next == ')');
        next == ',' && depth == 0
    };
    text.split(at_comma).map(str::trim).filter(|piece| !piece.is_empty())
}

impl Kind {
    pub fn parse(text: &'static str) -> Self {
        let (head, parts) = text.trim().split_once('(').unwrap_or((text.trim(), ")"));
        Self { head, parts: split_commas(&parts[..parts.len() - 1]).map(Kind::parse).collect() }
    }

    fn is_variable(&self) -> bool {
        self.head.starts_with(char::is_uppercase)
    }

    /// The type of the elements, if this is an array.
    pub fn element(&self) -> Option<&Kind> {
        self.parts.last().filter(|_| matches!(self.head, "vec" | "arr" | "any"))
    }

    pub fn holds(&self, heads: &[&str]) -> bool {
        heads.contains(&self.head) || self.parts.iter().any(|part| part.holds(heads))
    }

    pub fn holds_function(&self) -> bool {
        self.holds(&["fn", "fn2"])
    }

    fn is_leafwise(&self) -> bool {
        matches!(self.head, "real" | "point" | "tup" | "vec" | "n" | "m" | "three")
            && self.parts.iter().all(Kind::is_leafwise)
    }

    fn depth(&self) -> usize {
        1 + self.parts.iter().map(Kind::depth).max().unwrap_or(0)
    }

    /// Whether the variable `name` may stand for this.
    fn suits(&self, name: &str) -> bool {
        let is_value = !self.holds(&FORMS) && self.depth() < 6;
        match name {
            "K" | "L" => true,
            "V" | "W" => self.is_leafwise(),
            "D" | "E" => is_value && self.holds(&["real", "point", "shape", "record"]) && !self.holds_function(),
            _ => is_value,
        }
    }

    /// Extends `bindings` so that this pattern equals `kind`. If it cannot, they are left in no useful state.
    pub fn matches(&self, kind: &Kind, bindings: &mut Bindings) -> bool {
        if !self.is_variable() {
            return self.head == kind.head
                && self.parts.iter().zip(&kind.parts).all(|(own, part)| own.matches(part, bindings));
        }
        match bindings.iter().find(|(name, _)| *name == self.head) {
            Some((_, bound)) => bound == kind,
            None => {
                bindings.push((self.head, kind.clone()));
                kind.suits(self.head)
            }
        }
    }

    /// This type, and the coarser ones that every value of it also has.
    pub fn widenings(&self) -> Vec<Kind> {
        let heads: &[&str] = match self.head {
            "vec" => &["arr", "any"],
            "arr" => &["any"],
            "idx" => &["int"],
            "real" => &["lane"],
            "lane" => &["real"],
            _ => &[],
        };
        let coarser = heads.iter().map(|&head| Kind { head, parts: self.element().into_iter().cloned().collect() });
        std::iter::once(self.clone()).chain(coarser).collect()
    }

    pub fn is_settled(&self, bindings: &Bindings) -> bool {
        (!self.is_variable() || bindings.iter().any(|(name, _)| *name == self.head))
            && self.parts.iter().all(|part| part.is_settled(bindings))
    }

    /// Fills in the variables, drawing those that are still free.
    pub fn settle(&self, bindings: &mut Bindings, rng: &mut Rng) -> Kind {
        if !self.is_variable() {
            return Kind { head: self.head, parts: self.parts.iter().map(|part| part.settle(bindings, rng)).collect() };
        }
        while !self.is_settled(bindings) {
            let drawn = if matches!(self.head, "K" | "L") { Kind::size(rng) } else { Kind::draw(rng, 2) };
            bindings.extend(drawn.suits(self.head).then_some((self.head, drawn)));
        }
        bindings.iter().find(|(name, _)| *name == self.head).unwrap().1.clone()
    }

    fn size(rng: &mut Rng) -> Kind {
        Kind::parse(rng.choice(["n", "n", "n", "m", "m", "three"]).unwrap())
    }

    fn draw(rng: &mut Rng, depth: usize) -> Kind {
        const LEAVES: [&str; 12] =
            ["real", "real", "real", "real", "real", "real", "real", "real", "int", "bool", "point", "shape"];
        const COMPOUNDS: [&str; 14] =
            ["vec", "vec", "vec", "vec", "vec", "arr", "arr", "tup", "fn", "fn", "list", "option", "tree", "record"];
        if rng.usize(..5) >= 2 * depth {
            return Kind::parse(rng.choice(LEAVES).unwrap());
        }
        let head = rng.choice(COMPOUNDS).unwrap();
        let first = match head {
            "vec" => Some(Kind::size(rng)),
            "tup" | "fn" => Some(Kind::draw(rng, depth - 1)),
            _ => None,
        };
        Kind { head, parts: first.into_iter().chain([Kind::draw(rng, depth - 1)]).collect() }
    }

    /// The type as source spells it.
    pub fn spell(&self) -> String {
        let part = |index: usize| self.parts[index].spell();
        match self.head {
            "vec" | "arr" | "any" => format!("[{}]", part(self.parts.len() - 1)),
            "start" => "[real]".to_owned(),
            "table" => "[[real]]".to_owned(),
            "nest" => "stmt".to_owned(),
            "idx" | "size" | "near" | "corner" => "int".to_owned(),
            "lane" | "digest" | "trial" => "real".to_owned(),
            "tup" => format!("({}, {})", part(0), part(1)),
            "fn" => format!("fn({}) -> {}", part(0), part(1)),
            "point" | "shape" => self.head[..1].to_uppercase() + &self.head[1..],
            "list" | "option" | "tree" | "record" => {
                format!("{}{}<{}>", self.head[..1].to_uppercase(), &self.head[1..], part(0))
            }
            other => other.to_owned(),
        }
    }
}

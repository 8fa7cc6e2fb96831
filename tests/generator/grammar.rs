//! Reads `grammar.txt`.

use std::sync::LazyLock;

use super::kinds::{Kind, split_commas};

pub struct Rule {
    pub weight: usize,
    /// Whether it may be used when the size is spent.
    pub is_leaf: bool,
    pub kind: Kind,
    pub pieces: Vec<Piece>,
}

pub enum Piece {
    Text(&'static str),
    /// `@a`, or `@^` for the newest variable.
    Name(&'static str),
    /// `#T`
    Spelling(Kind),
    Hole(Hole),
}

pub struct Hole {
    pub kind: Kind,
    pub flags: Vec<&'static str>,
    /// The modifier (`mut`, `item` or nothing), name and type of each variable that the hole sees.
    pub variables: Vec<(&'static str, &'static str, Kind)>,
}

impl Hole {
    pub fn is(&self, flag: &str) -> bool {
        self.flags.contains(&flag)
    }
}

pub static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    let text = include_str!("grammar.txt").replace("\n    ", " ").leak();
    text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(rule).collect()
});

fn rule(line: &'static str) -> Rule {
    let (left, mut text) = line.split_once(" := ").expect(line);
    let (weight, kind) = left.split_once(' ').expect(line);
    let mut pieces = Vec::new();
    while let Some(start) = text.find(['@', '#', '$']) {
        pieces.push(Piece::Text(&text[..start]));
        let (mark, rest) = text[start..].split_at(1);
        let length = match mark {
            "$" => rest.find('}').expect(line) + 1,
            _ => rest.find(|next: char| !next.is_alphabetic()).unwrap_or(rest.len()).max(1),
        };
        pieces.push(match mark {
            "@" => Piece::Name(&rest[..length]),
            "#" => Piece::Spelling(Kind::parse(&rest[..length])),
            _ => Piece::Hole(hole(&rest[1..length - 1])),
        });
        text = &rest[length..];
    }
    pieces.push(Piece::Text(text));
    let is_leaf = weight.ends_with('!');
    Rule { weight: weight.trim_end_matches('!').parse().expect(line), is_leaf, kind: Kind::parse(kind), pieces }
}

fn hole(text: &'static str) -> Hole {
    let (kind, options) = text.split_once(';').unwrap_or((text, ""));
    let variables = split_commas(options).filter_map(|option| option.split_once(':')).map(|(name, kind)| {
        let (modifier, name) = name.split_once(' ').unwrap_or(("", name));
        (modifier, name, Kind::parse(kind))
    });
    let flags = split_commas(options).filter(|option| !option.contains(':')).collect();
    Hole { kind: Kind::parse(kind), flags, variables: variables.collect() }
}

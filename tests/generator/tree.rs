//! A generated program as a tree of text, which can be shrunk a node at a time.

use super::kinds::Kind;

#[derive(Clone)]
pub struct Tree {
    /// `None` for plain text.
    pub kind: Option<Kind>,
    pub text: String,
    pub children: Vec<Tree>,
}

impl Tree {
    pub fn text(text: impl Into<String>) -> Self {
        Self { kind: None, text: text.into(), children: Vec::new() }
    }

    pub fn node(kind: &Kind, children: Vec<Tree>) -> Self {
        Self { kind: Some(kind.clone()), text: String::new(), children }
    }

    fn flatten(&self) -> String {
        self.children.iter().fold(self.text.clone(), |text, child| text + &child.flatten())
    }

    /// The program, after those items of `library.gl` that it mentions.
    pub fn source(&self) -> String {
        let mut source = lay_out(&self.flatten());
        for item in include_str!("library.gl").lines().rev() {
            let mut words = item.split(|next: char| !next.is_alphabetic()).filter(|word| word.len() > 2);
            let is_mentioned = match item.starts_with("enum") || item.starts_with("struct") {
                true => words.any(|word| word.starts_with(char::is_uppercase) && source.contains(word)),
                false => words.find(|&word| word != "derivative").is_some_and(|name| source.contains(name)),
            };
            if is_mentioned {
                source = format!("{item}\n{source}");
            }
        }
        source
    }

    /// The nodes in the order of the text, each before those inside it.
    fn nodes(&self) -> Vec<&Tree> {
        let own = self.kind.as_ref().map(|_| self);
        own.into_iter().chain(self.children.iter().flat_map(Tree::nodes)).collect()
    }

    fn replace(&self, old: &Tree, new: &Tree) -> Tree {
        if std::ptr::eq(self, old) {
            return new.clone();
        }
        let children = self.children.iter().map(|child| child.replace(old, new)).collect();
        Tree { kind: self.kind.clone(), text: self.text.clone(), children }
    }

    /// Shorter text of the same type: a plain value, or a node from inside. It may name variables that are out of scope.
    fn simplifications(&self) -> Vec<Tree> {
        let kind = self.kind.as_ref().unwrap();
        let plain: &[&str] = match kind.spell().as_str() {
            "stmt" => &[""],
            "real" => &["0.5", "x", "y"],
            "int" => &["0", "1", "k"],
            "bool" => &["true", "false"],
            "[real]" => &["xs", "ys", "[0.5]"],
            "[[real]]" => &["w"],
            "fn(real) -> real" => &["sin"],
            _ => &[],
        };
        let inner = self.nodes().into_iter().skip(1).filter(|node| node.kind.as_ref().unwrap().spell() == kind.spell());
        let mut simpler: Vec<Tree> = plain.iter().map(|&text| Tree::text(text)).chain(inner.cloned()).collect();
        simpler.retain(|tree| tree.flatten().len() < self.flatten().len());
        simpler.sort_by_key(|tree| tree.flatten().len());
        simpler
    }

    /// A smaller program for which `fails` still holds.
    pub fn shrink(mut self, mut fails: impl FnMut(&Tree) -> bool) -> Tree {
        let (mut position, mut has_shrunk) = (0, false);
        loop {
            let Some(&node) = self.nodes().get(position) else {
                if !std::mem::take(&mut has_shrunk) {
                    return self;
                }
                position = 0;
                continue;
            };
            match node.simplifications().iter().map(|simpler| self.replace(node, simpler)).find(&mut fails) {
                Some(smaller) => (self, has_shrunk) = (smaller, true),
                None => position += 1,
            }
        }
    }
}

/// Puts each item and each statement on a line of its own.
fn lay_out(flat: &str) -> String {
    let (mut text, mut open) = (String::new(), Vec::new());
    for word in flat.split_whitespace() {
        text += word;
        for character in word.chars() {
            match character {
                '{' | '[' => open.push(character),
                '}' | ']' => drop(open.pop()),
                _ => {}
            }
        }
        let ends_line = match open.last() {
            None => word.ends_with([';', '}']),
            Some(bracket) => *bracket == '{' && word.ends_with(';'),
        };
        text += &if ends_line { format!("\n{}", "    ".repeat(open.len())) } else { " ".to_owned() };
    }
    text
}

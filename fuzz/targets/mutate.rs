//! Changes a program token by token. Changed bytes seldom get past the parser, and these often reach native code.

use std::ops::Range;

/// Tokens that can stand for each other.
const KINDS: [&str; 7] = [
    "+ - * / ^ %",
    "< <= > >= == !=",
    "= += -= *= /=",
    "0 1 2 3 7 8 9 33 100 0.0 1.0 0.5 1e308 INF (-1) 4294967296 9223372036854775807",
    "sin exp log sqrt abs tanh relu floor lgamma sinc stop_gradient",
    "sum product norm maximum minimum logsumexp",
    "reverse sort softmax",
];

/// Each keeps the type of `@` for some types. `$` is another expression of the program.
const WRAPPERS: [&str; 24] = [
    "$",
    "(@ * $)",
    "(@ - $)",
    "max(@, $)",
    "(if $ > 0 { @ } else { $ })",
    "[@, $][1]",
    "[@; 9][8]",
    "stop_gradient(@)",
    "checkpoint(|w| w * $, @)",
    "grad(|w| w * @ * $, $)",
    "deriv(|w| @ * w, $)",
    "jvp(|w| w * $, @, @).1",
    "vjp(|w| w * @, @, @).1",
    "jet(|w| w * @, $, [$, $]).1[1]",
    "fixpoint(|w| 0.25 * w + @, @, 1e-3)",
    "sum(build(11, |k| @ * real(k)))",
    "fold([$, $], @, |t, w| t * w)",
    "scan([$; 20], @, |t, w| t + w)[19]",
    "map(@, |w| w * $)",
    "push(@, $)",
    "@[1..]",
    "{ let mut w = @; for k in 0..len([$; 40]) { if k == 35 { break; } w = w * $; } w }",
    "{ let mut w = [@; 3]; let old = w; w[1] = $; w[1] + old[1] }",
    "list_fold(to_list([@, $]), @, |w, t| w + t)",
];

struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound.max(1)
    }
}

fn is_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

fn tokens(source: &str) -> Vec<Range<usize>> {
    let joins = |first: char, next: char| {
        is_word(first) && is_word(next)
            || first.is_ascii_digit() && next == '.'
            || "<>=!+-*/".contains(first) && "=>".contains(next)
    };
    let (mut tokens, mut first) = (Vec::<Range<usize>>::new(), ' ');
    for (start, letter) in source.char_indices() {
        match tokens.last_mut() {
            Some(token) if joins(first, letter) => token.end += letter.len_utf8(),
            _ if letter.is_whitespace() => first = letter,
            _ => {
                tokens.push(start..start + letter.len_utf8());
                first = letter;
            }
        }
    }
    tokens
}

/// Each name or number that follows an operator or a bracket, together with its calls and indices.
fn expressions(source: &str, tokens: &[Range<usize>]) -> Vec<Range<usize>> {
    let text = |position: usize| tokens.get(position).map_or("", |token| &source[token.clone()]);
    let starts = (1..tokens.len()).filter(|&position| {
        text(position).starts_with(is_word)
            && ["+", "-", "*", "/", "=", "+=", "(", "{", ","].contains(&text(position - 1))
            && ![":", "|"].contains(&text(position + 1))
            && !["let", "if", "for", "while", "loop", "match", "data", "mut"].contains(&text(position))
    });
    let extent = |start: usize| {
        let (mut last, mut depth) = (start, 0);
        while last + 1 < tokens.len() && (depth > 0 || ["(", "["].contains(&text(last + 1))) {
            last += 1;
            depth += i32::from(["(", "["].contains(&text(last))) - i32::from([")", "]"].contains(&text(last)));
        }
        tokens[start].start..tokens[last].end
    };
    starts.map(extent).collect()
}

pub fn mutate(source: &str, seed: u32) -> Option<String> {
    let (random, tokens) = (&mut Random(seed.into()), tokens(source));
    let (place, new) = if random.below(3) == 0 {
        let kind_of = |token: &Range<usize>| {
            let text = &source[token.clone()];
            let text = if text.starts_with(|letter: char| letter.is_ascii_digit()) { "0" } else { text };
            KINDS.iter().find(|kind| kind.split(' ').any(|member| member == text)).map(|kind| (token.clone(), kind))
        };
        let known: Vec<_> = tokens.iter().filter_map(kind_of).collect();
        let (place, kind) = known.get(random.below(known.len()))?;
        (place.clone(), kind.split(' ').nth(random.below(kind.split(' ').count()))?.to_owned())
    } else {
        let all = expressions(source, &tokens);
        let chosen = random.below(all.len());
        // A neighbour is likely to be in scope.
        let other = all.get((chosen + random.below(5)).saturating_sub(3)).or(all.last())?;
        let wrapper = WRAPPERS[random.below(WRAPPERS.len())];
        (all[chosen].clone(), wrapper.replace('@', &source[all[chosen].clone()]).replace('$', &source[other.clone()]))
    };
    Some([&source[..place.start], &new, &source[place.end..]].concat())
}

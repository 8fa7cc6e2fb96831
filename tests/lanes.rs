//! The loops that should run in vector lanes do.

use gradlift::jit::{Options, Stage};

const DOTS_IN_LANES: &str = "dots { sequential: true }, interleaved: true";
const COMBINATION_IN_LANES: &str = "combination { fused: true }, interleaved: true";

fn optimized(source: &str) -> String {
    Options::new().verify(true).emit(source, Stage::Optimized).unwrap()
}

#[track_caller]
fn assert_has(source: &str, wanted: &[&str]) {
    let code = optimized(source);
    for wanted in wanted {
        assert!(code.contains(wanted), "no `{wanted}` in\n{code}");
    }
}

#[test]
fn a_sum_is_differentiated_term_by_term_in_either_form() {
    for body in
        ["sum(map(xs, |x| softplus(w * x)))", "let mut total = 0.0; for x in xs { total += softplus(w * x); } total"]
    {
        let code = optimized(&format!("fn f(w: real, data xs: [real]) -> real {{ {body} }}"));
        assert!(code.contains("reals = softplus") && code.contains("reals = sigmoid"), "{code}");
        assert!(!code.contains("alloc") && !code.contains("bound"), "{code}");
    }
}

#[test]
fn an_outer_loop_fills_the_lanes_when_the_inner_one_is_serial() {
    let horner = "fn f(c: [real], data ts: [real]) -> real { sum(map(ts, |t| fold(c, 0.0, |p, k| p * t + k)^2)) }";
    assert_has(horner, &["reals = mul", "sum_lanes"]);
}

#[test]
fn samples_share_the_products_with_a_matrix() {
    let network = "fn f(layers: [[[real]]], data xs: [[real]]) -> real {
        sum(map(xs, |x| fold(layers, x, |h, w| map(matvec(w, h), tanh))[0]))
    }";
    assert_has(
        network,
        &[DOTS_IN_LANES, COMBINATION_IN_LANES, "outer { shadows: true }, interleaved: true", "reals = tanh"],
    );
}

#[test]
fn a_recurrence_takes_its_special_functions_in_lanes() {
    let source = "fn f(a: real, data xs: [real]) -> real {
        let (mut level, mut total) = (1.0, 0.0);
        for x in xs { total += log(level); level = a * level + exp(x); }
        total
    }";
    assert_has(source, &["reals = log", "reals = exp"]);
}

#[test]
fn the_directions_of_a_hessian_share_the_lanes() {
    let source = "fn f(w: [real], xs: [[real]]) -> [[real]] { hessian(|u| sum(map(xs, |x| softplus(dot(x, u)))), w) }";
    assert_has(source, &[COMBINATION_IN_LANES, "real = sech2"]);
}

#[test]
fn the_directions_of_a_jacobian_share_the_lanes() {
    let source = "fn f(w: [real], xs: [[real]]) -> [[real]] { jacobian(|u| map(xs, |x| exp(dot(x, u))), w) }";
    assert_has(source, &[DOTS_IN_LANES, COMBINATION_IN_LANES]);
}

#[test]
fn the_derivative_of_a_minimum_visits_one_candidate() {
    let source = "fn f(c: [real], data p: real) -> real { minimum(map(c, |v| exp(v - p) - v)) }";
    let code = optimized(source);
    assert_eq!(code.matches("accumulate").count(), 1, "{code}");
}

#[test]
fn iterations_go_through_a_recursion_together() {
    let source = "
        fn wave(x: real, depth: int) -> real { if depth == 0 { x } else { sin(wave(x, depth - 1)) * x } }
        fn f(w: real, data xs: [real], depth: int) -> real { sum(map(xs, |x| wave(w * x, depth)^2)) }";
    assert_has(source, &["wave.primal.lanes", "wave.transposed.lanes", "reals = sin", "reals = cos"]);
}

#[test]
fn directions_go_through_trees_together_and_redo_no_special_function() {
    let source = "
        enum Tree { Leaf(real), Node(Tree, Tree) }
        fn grow(x: [real], n: int) -> Tree { if n == 0 { Leaf(x[0]) } else { Node(grow(x[1..], n - 1), Leaf(x[n])) } }
        fn weigh(t: Tree) -> real { match t { Leaf(x) => x, Node(a, b) => erf(weigh(a) * weigh(b)) } }
        fn f(w: [real], n: int) -> [[real]] { jacobian(|u| build(n, |i| weigh(grow(u, i))), w) }";
    assert_has(
        source,
        &["= erf ", "reals = field", "pack_shadow", "weigh.tangent.rest.lanes", "weigh.tangent.rest.transposed.lanes"],
    );
    for function in optimized(source).split("\nfn ") {
        let is_special = function.contains("= erf ") || function.contains("= exp ");
        let is_for_directions = function.contains(": reals") || function.contains(".rest");
        assert!(!(is_special && is_for_directions), "{function}");
    }
}

#[test]
fn the_interior_of_a_stencil_tests_nothing() {
    let source = "fn f(mut u: [real], steps: int) -> real {
        let n = len(u);
        for _ in 0..steps { u = build(n, |i| if i == 0 || i == n - 1 { u[i] } else { u[i - 1] * u[i + 1] }); }
        sum(u)
    }";
    let code = optimized(source);
    assert!(code.contains("reals = mul") && !code.contains("while"), "{code}");
}

#[test]
fn the_transpose_of_a_recurrence_reads_whole_vectors_and_adds_in_lanes() {
    let source = "fn f(a: real, b: real, c: real, data xs: [real]) -> real {
        let (mut level, mut total) = (1.0, 0.0);
        for x in xs { total += x / level; level = a * level + b * x + c; }
        total
    }";
    assert_has(source, &["reals = div 1.0", "= sum_lanes"]);
}

#[test]
fn a_table_is_filled_row_by_row_with_the_last_cell_in_a_register() {
    let source = "fn f(x: [real], n: int) -> real {
        let mut t = [[1.0; len(x) + 1]; n + 1];
        for i in 0..n { for j in 0..len(x) { t[i + 1][j + 1] = x[j] * t[i + 1][j] + t[i][j + 1]; } }
        t[n][len(x)]
    }";
    let code = optimized(source);
    let (primal, _) = code.split_once("= cells ").unwrap();
    assert!(primal.contains("= take ") && !primal.contains("= load "), "{code}");
    assert!(!code.contains("[[bool]]") && !code.contains("[[shadow]]"), "{code}");
}

#[test]
fn the_interior_of_a_ring_reads_whole_vectors() {
    let source = "fn f(u: [real]) -> real { let n = len(u); sum(build(n, |i| u[(i + 1) % n] * u[(i + n - 1) % n])) }";
    let code = optimized(source);
    assert!(code.contains("reals = index") && !code.contains("while") && !code.contains("rem"), "{code}");
}

#[test]
fn neighbours_in_a_slice_of_the_point_are_added_to_as_one() {
    let source = "fn f(a: [real], h: [real]) -> real { a[0] * sum(build(len(h) - 1, |t| (h[t + 1] - a[0] * h[t])^2)) }";
    assert_has(source, &["reals = join", "= lane.7"]);
}

#[test]
fn shifted_slices_are_neighbours() {
    assert_has(
        "fn f(x: [real]) -> real { let d = x[1..] - x[..len(x) - 1]; dot(d, d) }",
        &["reals = join", "= lane.7"],
    );
}

#[test]
fn an_elimination_updates_whole_vectors() {
    let source = "fn f(mut a: [[real]], i: int, k: int) -> real {
        for j in 0..len(a) { a[i][j] -= 0.5 * a[k][j]; }
        a[0][0]
    }";
    assert_has(source, &["reals = load", "reals = index"]);
}

#[test]
fn random_paths_draw_together() {
    assert_has("fn f(s: real, n: int) -> real { sum(build(n, |i| (s * normal(1, i))^2)) }", &["kernel.normals"]);
}

#[test]
fn a_check_in_one_iteration_gets_no_loop_of_tests() {
    for condition in ["i == 0", "i == n - 1", "0 == i || i == n - 1", "i == 5"] {
        let code = optimized(&format!(
            "fn f(x: [real], steps: int) -> [real] {{
                let (n, mut y) = (len(x), x);
                for _ in 0..steps {{ y = build(n, |i| if {condition} {{ x[steps] }} else {{ x[i] * y[i] }}); }}
                y
            }}"
        ));
        assert!(code.contains("reals = mul") && !code.contains(": int = for"), "{condition}:\n{code}");
    }
}

#[test]
fn the_transpose_of_a_stencil_carries_what_reaches_into_the_next_group() {
    let source = "fn f(x: [real]) -> real { sum(build(len(x) - 2, |i| x[i] * x[i + 1] * x[i + 2])) }";
    assert_has(source, &["0.0:reals, -1"]);
}

#[test]
fn two_groups_share_an_inner_loop_that_waits_for_its_carry() {
    let horner = "fn f(data c: [real], ts: [real]) -> real { sum(map(ts, |t| fold(c, 0.0, |p, k| p * t + k))) }";
    assert_has(horner, &["0.0:reals, 0.0:reals |"]);
}

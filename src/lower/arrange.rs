//! Gives each type its [layout](super::layout). A lambda set is laid out as the captures of its one lambda, or else as
//! an enum with a variant for each.

use super::Lowering;
use super::instances::LambdaId;
use super::layout::{Enum, Kind, Layout, LayoutId, Struct, Variant};
use super::mono::{Head, TypeId};
use super::sets::Node;
use crate::error::{Diagnostic, ErrorKind, Outcome};
use crate::ir::{BoxId, Ty};
use crate::source::Span;
use crate::types::typed::Shape;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{Graph, NodeIndex};
use rustc_hash::FxHashMap;

/// A type that has no layout yet. Edges lead to the others that it contains.
#[derive(Clone)]
struct Unplaced {
    id: LayoutId,
    parts: Vec<LayoutId>,
}

type Containment = Graph<Unplaced, ()>;

impl Lowering<'_> {
    pub(super) fn layout(&mut self, node: Node, span: Span) -> Outcome<LayoutId> {
        let node = self.all.sets.find(node);
        if let Some(&known) = self.layout_of.get(&node) {
            return Ok(known);
        }
        let graph = self.discover(node, span)?;
        for group in kosaraju_scc(&graph) {
            let holds_reals = group.iter().map(|&index| &graph[index]).any(|Unplaced { id, parts }| {
                self.head(*id) == Head::Real || parts.iter().any(|&part| self.layouts[part].holds_reals)
            });
            group.iter().for_each(|&index| self.layouts[graph[index].id].holds_reals = holds_reals);
            if is_cycle(&graph, &group) {
                self.place_cycle(subgraph(&graph, &group), span)?;
            } else {
                self.place(&graph[group[0]], None, span)?;
            }
        }
        Ok(self.layout_of[&node])
    }

    pub(super) fn type_of(&self, layout: LayoutId) -> TypeId {
        self.all.sets.ty(self.node_of[layout])
    }

    fn head(&self, layout: LayoutId) -> Head {
        self.all.sets.types.head(self.type_of(layout))
    }

    /// The lambdas that a function value may hold, in the order of their tags.
    pub(super) fn lambdas(&mut self, set: LayoutId) -> &[LambdaId] {
        self.all.sets.lambdas(self.node_of[set])
    }

    /// Reserves a layout for each new type that `root` contains.
    fn discover(&mut self, root: Node, span: Span) -> Outcome<Containment> {
        let first = self.layouts.len();
        let mut graph = Containment::new();
        let mut pending = vec![self.reserve_layout(root, &mut graph)];
        let index_of = |id: LayoutId| (id.as_u32() as usize).checked_sub(first).map(NodeIndex::new);
        while let Some(index) = pending.pop() {
            let id = graph[index].id;
            let parts = if self.head(id) == Head::Function {
                self.all.sets.complete(self.node_of[id], span)?;
                let lambdas = self.all.sets.lambdas(self.node_of[id]);
                lambdas.iter().flat_map(|&lambda| self.all.lambdas[lambda].captures.iter().copied()).collect()
            } else {
                self.all.sets.parts(self.node_of[id], span)?
            };
            self.budget.spend(1 + parts.len(), span)?;
            for part in parts {
                let part = self.all.sets.find(part);
                if !self.layout_of.contains_key(&part) {
                    pending.push(self.reserve_layout(part, &mut graph));
                }
                let part = self.layout_of[&part];
                graph[index].parts.push(part);
                if let Some(inner) = index_of(part) {
                    graph.add_edge(index, inner, ());
                }
            }
        }
        Ok(graph)
    }

    fn reserve_layout(&mut self, node: Node, graph: &mut Containment) -> NodeIndex {
        let id = self.layouts.push(Layout { kind: Kind::Tuple(Vec::new()), leaves: Vec::new(), holds_reals: false });
        self.node_of.push(node);
        self.layout_of.insert(node, id);
        graph.add_node(Unplaced { id, parts: Vec::new() })
    }

    /// Boxes the enums and lambda sets of a cycle, and the structs of any cycle that is left.
    fn place_cycle(&mut self, mut graph: Containment, span: Span) -> Outcome<()> {
        let mut boxes = FxHashMap::default();
        for tagged in [true, false] {
            for group in kosaraju_scc(&graph).into_iter().filter(|group| is_cycle(&graph, group)) {
                for index in group {
                    let id = graph[index].id;
                    if self.is_tagged(id) == Some(tagged) {
                        let boxed = self.program.boxes.reserve();
                        boxes.insert(index, boxed);
                        self.layouts[id].leaves = [Ty::TAG, Ty::boxed(boxed)][usize::from(!tagged)..].to_vec();
                    }
                }
            }
            graph
                .retain_edges(|graph, edge| graph.edge_endpoints(edge).is_some_and(|(_, to)| !boxes.contains_key(&to)));
        }
        for index in kosaraju_scc(&graph).into_iter().flatten() {
            self.place(&graph[index], boxes.get(&index).copied(), span)?;
        }
        Ok(())
    }

    /// Whether a box of this type has a tag beside it, if the type can be boxed at all.
    fn is_tagged(&self, layout: LayoutId) -> Option<bool> {
        match self.head(layout) {
            Head::Named(id) => Some(matches!(self.typed.definition(id).shape, Shape::Enum(_))),
            head => (head == Head::Function).then_some(true),
        }
    }

    /// Lays out a type whose parts have their leaves.
    fn place(&mut self, Unplaced { id, parts }: &Unplaced, boxed: Option<BoxId>, span: Span) -> Outcome<()> {
        self.budget.spend(parts.iter().map(|&part| self.layouts[part].leaves.len()).sum(), span)?;
        let inner = self.leaves_of(parts);
        if inner.iter().any(|leaf| leaf.depth as usize > self.nesting) {
            let message = format!("a type here has arrays nested more than {} deep", self.nesting);
            return Err(Diagnostic::new(ErrorKind::Limit, message).at(span));
        }
        let (kind, leaves) = match self.head(*id) {
            Head::Real => (Kind::Real, vec![Ty::REAL]),
            Head::Int => (Kind::Int, vec![Ty::INT]),
            Head::Bool => (Kind::Bool, vec![Ty::BOOL]),
            Head::Tuple => (Kind::Tuple(parts.clone()), inner),
            Head::Array if inner.is_empty() => (Kind::Array(parts[0]), vec![Ty::BOOL.array()]),
            Head::Array => (Kind::Array(parts[0]), inner.into_iter().map(Ty::array).collect()),
            Head::Function => match &self.all.sets.lambdas(self.node_of[*id])[..] {
                [] | [_] if boxed.is_none() => (Kind::Tuple(parts.clone()), inner),
                lambdas => {
                    let sizes = lambdas.iter().map(|&lambda| ("", self.all.lambdas[lambda].captures.len())).collect();
                    self.variants("closure", sizes, parts, boxed, false)
                }
            },
            Head::Named(named) => {
                let definition = self.typed.definition(named);
                match &definition.shape {
                    Shape::Struct(fields) => {
                        let fields = fields.iter().map(|field| field.name.clone()).zip(parts.iter().copied()).collect();
                        (
                            Kind::Struct(Struct { name: definition.name.clone(), fields, boxed }),
                            self.boxed(boxed, inner),
                        )
                    }
                    Shape::Enum(variants) => {
                        let sizes = variants.iter().map(|variant| (&variant.name[..], variant.fields.len())).collect();
                        let is_list = self.typed.prelude_definition("List") == Some(named);
                        self.variants(&definition.name, sizes, parts, boxed, is_list)
                    }
                }
            }
        };
        (self.layouts[*id].kind, self.layouts[*id].leaves) = (kind, leaves);
        Ok(())
    }

    fn variants(
        &mut self,
        name: &str,
        sizes: Vec<(&str, usize)>,
        mut parts: &[LayoutId],
        boxed: Option<BoxId>,
        is_list: bool,
    ) -> (Kind, Vec<Ty>) {
        let (mut slots, mut slot_of) = (Vec::new(), FxHashMap::default());
        let variant = |(name, size): (&str, usize)| {
            let fields = parts.split_off(..size).expect("a part for each field").to_vec();
            let mut slot = |(ty, rank)| {
                *slot_of.entry((ty, rank)).or_insert_with(|| {
                    slots.push(ty);
                    slots.len() - 1
                })
            };
            let slots = ranked(self.leaves_of(&fields)).map(&mut slot).collect();
            Variant { name: name.to_owned(), fields, slots }
        };
        let variants = sizes.into_iter().map(variant).collect();
        let leaves = [vec![Ty::TAG], self.boxed(boxed, slots.clone())].concat();
        (Kind::Enum(Enum { name: name.to_owned(), variants, slots, boxed, is_list }), leaves)
    }

    fn boxed(&mut self, boxed: Option<BoxId>, leaves: Vec<Ty>) -> Vec<Ty> {
        let Some(id) = boxed else { return leaves };
        self.program.boxes.define(id, leaves);
        vec![Ty::boxed(id)]
    }

    pub(super) fn leaves_of(&self, layouts: &[LayoutId]) -> Vec<Ty> {
        layouts.iter().flat_map(|&layout| &self.layouts[layout].leaves).copied().collect()
    }
}

/// Each type with how many of its like come before it. Alternatives share the slot that this pair names.
pub fn ranked(types: impl IntoIterator<Item = Ty>) -> impl Iterator<Item = (Ty, usize)> {
    let mut counts = FxHashMap::default();
    types.into_iter().map(move |ty| (ty, *counts.entry(ty).and_modify(|count| *count += 1).or_insert(0)))
}

fn is_cycle(graph: &Containment, group: &[NodeIndex]) -> bool {
    group.len() > 1 || graph.contains_edge(group[0], group[0])
}

fn subgraph(graph: &Containment, group: &[NodeIndex]) -> Containment {
    let mut part = Containment::new();
    let copies: FxHashMap<_, _> = group.iter().map(|&index| (index, part.add_node(graph[index].clone()))).collect();
    for index in group {
        for inner in graph.neighbors(*index).filter_map(|inner| copies.get(&inner)) {
            part.add_edge(copies[index], *inner, ());
        }
    }
    part
}

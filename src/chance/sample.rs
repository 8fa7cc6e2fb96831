//! Makes each choice a draw, by passing the state of the prelude's sampler through all the code that has effects.

use super::model::{Model, written};
use super::writer::Writer;
use super::{Method, misuse};
use crate::error::Outcome;
use crate::ir::{Block, Chance, Func, FuncId, List, Op, Ty};

struct Sampler<'w, 'a, 'h> {
    w: &'w mut Writer<'a, 'h>,
    members: Vec<FuncId>,
    /// The root's parameters, which each member gets too.
    shared: List,
    /// The types of a run's leaves.
    run: Vec<Ty>,
}

impl Writer<'_, '_> {
    /// The function `id` for a model's root, and one for each member of its group.
    pub fn samplers(mut self, mut model: Model, id: FuncId) -> Outcome<Vec<(FuncId, Func)>> {
        let program = self.expander.host.program();
        let run = program.funcs[self.expander.helpers["flip"]].result_types().split_off(1);
        let members: Vec<_> = model.members.iter().map(|_| program.reserve()).collect();
        let (ids, shared, name) = ([&[id], &members[..]].concat(), model.root.params.clone(), model.name.clone());
        model.members.iter_mut().for_each(|member| member.params.extend_from_slice(&shared));
        let mut sampler = Sampler { w: &mut self, members, shared, run };
        let sample = |(id, block): (FuncId, &mut Block)| {
            sampler.with_own_run(block)?;
            Ok((id, sampler.w.finish(&format!("{name}_sample"), block)))
        };
        ids.into_iter().zip(model.blocks_mut()).map(sample).collect()
    }
}

impl Sampler<'_, '_, '_> {
    fn fresh_run(&mut self) -> List {
        self.run.iter().map(|&ty| self.w.b.values.fresh(ty)).collect()
    }

    fn with_own_run(&mut self, block: &mut Block) -> Outcome<()> {
        let run = self.fresh_run();
        block.params.extend_from_slice(&run);
        self.thread(block, run)
    }

    /// Makes a block give the run too, as its choices leave it.
    fn thread(&mut self, block: &mut Block, mut run: List) -> Outcome<()> {
        block.insts.retain(|inst| inst.op != Op::Chance(Chance::Tick));
        for inst in &mut block.insts {
            if !self.w.has_effects(inst) {
                continue;
            }
            match inst.op {
                Op::If => inst.blocks.iter_mut().try_for_each(|side| self.thread(side, run.clone()))?,
                Op::For(_) | Op::While => self.with_own_run(inst.body_mut())?,
                Op::Call(_) => inst.op = Op::Call(self.w.version_of(inst, Method::Sampled)?),
                Op::Chance(Chance::Flip) => inst.op = Op::Call(self.w.expander.helpers["flip"]),
                Op::Chance(Chance::Choose) => inst.op = Op::Call(self.w.expander.helpers["choose"]),
                Op::Chance(Chance::Recur(k)) => {
                    inst.op = Op::Call(self.members[k]);
                    inst.args.extend_from_slice(&self.shared);
                }
                _ => {
                    let message = format!("`estimate` cannot sample {}", written(&inst.op).expect("an effect"));
                    return Err(misuse(&message, inst.span, "use `expect`, or make the weight a part of the result"));
                }
            }
            if let Op::For(shape) = &mut inst.op {
                shape.carries += run.len();
            }
            if inst.op != Op::If {
                inst.args.extend_from_slice(&run);
            }
            run = self.fresh_run();
            inst.results.extend_from_slice(&run);
        }
        block.results.extend(run);
        Ok(())
    }
}

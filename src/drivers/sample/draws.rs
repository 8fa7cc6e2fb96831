//! Draws as CSV, in the columns that CmdStan writes.

use std::io::{self, Write};

use super::Posterior;

const STATS: &str = "lp__,accept_stat__,stepsize__,treedepth__,n_leapfrog__,divergent__,energy__,chain__,draw__";

impl Posterior {
    /// Writes a row for each draw of every chain. Indices count from 1, as in `z.1`, and a field is `line:slope`.
    pub fn write_csv(&self, output: impl Write) -> io::Result<()> {
        self.write_chains(0..self.chains.len(), output)
    }

    /// As [`write_csv`](Self::write_csv), for one chain. ArviZ's `from_cmdstan` takes a file for each.
    pub fn write_chain_csv(&self, chain: usize, output: impl Write) -> io::Result<()> {
        self.write_chains(chain..chain + 1, output)
    }

    fn write_chains(&self, chosen: std::ops::Range<usize>, output: impl Write) -> io::Result<()> {
        let mut writer = csv::WriterBuilder::new().has_headers(false).buffer_capacity(1 << 16).from_writer(output);
        writer.write_record(STATS.split(',').map(str::to_owned).chain(self.names.iter().map(|name| column(name))))?;
        for (index, chain) in self.chains.iter().enumerate().filter(|(index, _)| chosen.contains(index)) {
            for ((it, reals), draw) in chain.stats.iter().zip(chain.draws.chunks_exact(self.names.len())).zip(1..) {
                let stats = (
                    it.lp,
                    it.acceptance_rate,
                    it.step_size,
                    it.tree_depth,
                    it.n_steps,
                    u8::from(it.diverging),
                    it.energy,
                );
                writer.serialize((stats, index + 1, draw, reals))?;
            }
        }
        writer.flush()
    }
}

/// Readers take all after the first point as indices, so those go last: `lines[0].slope` is `lines:slope.1`.
fn column(name: &str) -> String {
    let (mut fields, mut indices) = (Vec::new(), String::new());
    for part in name.split(['.', '[']) {
        match part.strip_suffix(']').and_then(|index| index.parse::<usize>().ok()) {
            Some(index) => indices += &format!(".{}", index + 1),
            None => fields.push(part),
        }
    }
    fields.join(":") + &indices
}

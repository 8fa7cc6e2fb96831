"""What `fit`, `minimize` and `sample` give."""

import importlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Reals = NDArray[np.float64]

_STATS = np.dtype(
    [
        ("lp", float),
        ("acceptance_rate", float),
        ("step_size", float),
        ("tree_depth", int),
        ("n_steps", int),
        ("diverging", bool),
        ("energy", float),
    ]
)


class _Result:
    """It prints as the command's table."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self.names: list[str] = fields["names"]
        """Of each real, such as "tau", "z[0]" or "line.slope"."""
        self.warnings: list[str] = fields["warnings"]
        """Reasons not to trust it."""
        self._table: str = fields["table"]
        self._variables: list[tuple[str, int, int, list[int] | None]] = fields["variables"]

    def __repr__(self) -> str:
        return self._table

    def _by_variable(self, reals: Reals) -> dict[str, Any]:
        """Splits the last axis. A parameter that is not a real or a rectangular array has a key for each real."""
        split: dict[str, Any] = {}
        for name, start, end, shape in self._variables:
            if shape is None:
                split |= {self.names[at]: reals[..., at] for at in range(start, end)}
            else:
                split[name] = reals[..., start:end].reshape((*reals.shape[:-1], *shape))
        return {name: part.item() if part.ndim == 0 else part for name, part in split.items()}


class _Point(_Result):
    def __init__(self, fields: dict[str, Any]) -> None:
        super().__init__(fields)
        self.x: Reals = np.array(fields["values"], float)
        """The reals, in the order of `names`."""
        split = self._by_variable(self.x)
        structured = json.loads(fields["arguments"])
        self.values: dict[str, Any] = {name: split.get(name, structured[name]) for name, *_ in self._variables}
        """Each parameter, as a call takes it."""
        self.on_bound: list[str] = [name for name, is_on in zip(self.names, fields["on_bound"], strict=True) if is_on]
        """The names of the reals that lie on a bound."""
        self.converged: bool = fields["converged"]
        self.iterations: int = fields["iterations"]

    def __getitem__(self, name: str) -> Any:
        """The value of a parameter, or of one real."""
        return self.values[name] if name in self.values else dict(zip(self.names, self.x.tolist(), strict=True))[name]


class _Plotted(_Result):
    def __init__(self, fields: dict[str, Any]) -> None:
        super().__init__(fields)
        self._plot: object = fields["plot"]

    def plot(self, path: str | os.PathLike[str] | None = None) -> str:
        """The picture that the command's `--plot` draws, as SVG. It is also written to `path`."""
        svg = str(self._plot)
        if path is not None:
            Path(path).write_text(svg, encoding="utf-8")
        return svg


class Minimum(_Point):
    """What `minimize` found. It prints as a table."""

    def __init__(self, fields: dict[str, Any]) -> None:
        super().__init__(fields)
        self.value: float = fields["value"]
        """The program's result there."""


class Fit(_Point, _Plotted):
    """What `fit` found. It prints as a table."""

    def __init__(self, fields: dict[str, Any]) -> None:
        super().__init__(fields)
        self.errors: dict[str, Any] = self._by_variable(np.array(fields["errors"], float))
        """Standard errors. One is infinite if its parameter is not determined, and NaN if that lies on a bound."""
        self.covariance: Reals = np.array(fields["covariance"], float)
        """In the order of `names`."""
        self.residuals: Reals = fields["residuals"]
        """Observed less fitted, or what the program gives, and in either case over sigma."""
        self.rss: float = fields["rss"]
        """The sum of their squares."""
        self.r_squared: float | None = fields["r_squared"]
        self.degrees_of_freedom: int = fields["degrees_of_freedom"]


class Posterior(_Plotted):
    """What `sample` drew. It prints as a table."""

    def __init__(self, fields: dict[str, Any]) -> None:
        super().__init__(fields)
        # Chains differ in length only after an interruption.
        chains, draws, reals = len(fields["stats"]), min(map(len, fields["stats"]), default=0), len(self.names)
        table = np.reshape([chain[: draws * reals] for chain in fields["draws"]], (chains, draws, reals))
        self.draws: dict[str, Reals] = self._by_variable(table)
        """For each parameter, an array of shape (chain, draw, ...). ArviZ's functions take this dict as it is."""
        stats = np.array([chain[:draws] for chain in fields["stats"]], _STATS)
        self.sample_stats: dict[str, NDArray[Any]] = {name: stats[name].copy() for name in _STATS.names or ()}
        """How each draw was reached, under ArviZ's names."""
        self.summary: dict[str, dict[str, float]] = dict(zip(self.names, fields["summaries"], strict=True))
        """For each real, its `mean`, `sd`, `q5`, `q50`, `q95`, `rhat`, `ess` and `ess_tail`."""
        self.divergences: int = fields["divergences"]

    def __getitem__(self, name: str) -> Reals:
        """The draws of a parameter."""
        return self.draws[name]

    def to_arviz(self) -> Any:
        """The draws and their statistics, in ArviZ's own container."""
        arviz = importlib.import_module("arviz")
        groups = {"posterior": self.draws, "sample_stats": self.sample_stats}
        return arviz.from_dict(**groups) if arviz.__version__.startswith("0.") else arviz.from_dict(groups)

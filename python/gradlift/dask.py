"""A loss that is a sum over shards of data, on a Dask cluster."""

import asyncio
import dataclasses
import functools
import uuid
from collections.abc import Callable, Iterable
from typing import Any

from dask.delayed import Delayed
from distributed import Client, Future, default_client

from gradlift._errors import InputError, RunError
from gradlift._native import Function
from gradlift._values import fields, replace

# The seconds before a call first looks for workers that have died. It then waits twice as long each time.
_PATIENCE = 1.0
# A shard that has lost this many workers in one call is probably what kills them.
_MOST_DEATHS = 3


class Sharded:
    """The sum of a function over shards of its data. Each shard stays on one worker, which compiles the function once.

    A call sends only the arguments, and gets back only values and gradients. They are added in the order of the shards,
    so the result does not depend on the workers. The shards of a worker that dies are sent to the others.

    Args:
        function: A function whose result is a real. What is bound to it is common to all shards.
        shards: For each shard, a table for `Function.bind`. It may be a `dask.delayed` that loads one, so that the data
            never passes through this process. It must not change while this object is in use.
        client: By default, the current one.
    """

    def __init__(self, function: Function, shards: Iterable[Any], client: Client | None = None) -> None:
        self._function, self._shards, self._client = function, list(shards), client or default_client()
        if not self._shards:
            raise InputError("there must be at least one shard")
        # For each shard, its worker's address and the function that is bound to it there.
        self._homes: dict[int, tuple[str, Future[Function]]] = {}
        self._place()

    def __call__(self, *arguments: Any, **named: Any) -> float:
        """The sum of the values."""
        return float(self._sum("__call__", arguments, named))

    def grad(self, *arguments: Any, **named: Any) -> Any:
        """The sum of the gradients, in the structure that `Function.grad` gives."""
        return self._sum("grad", arguments, named)

    def value_and_grad(self, *arguments: Any, **named: Any) -> tuple[float, Any]:
        """The sums of the values and of the gradients."""
        value, gradient = self._sum("value_and_grad", arguments, named)
        return value, gradient

    def hessian(self, *arguments: Any, **named: Any) -> Any:
        """The sum of the Hessians."""
        return self._sum("hessian", arguments, named)

    def hvp(self, *arguments: Any, **named: Any) -> Any:
        """The sum of the Hessians' products with a direction."""
        return self._sum("hvp", arguments, named)

    def _place(self) -> list[int]:
        """Sends each shard that has lost its worker to the one that has fewest. Gives the shards that were sent."""
        old = dict(self._homes)
        while True:
            self._client.wait_for_workers(1)
            workers = sorted(self._client.nthreads())
            self._homes = {k: home for k, home in self._homes.items() if home[0] in workers and not home[1].cancelled()}
            shard = next((shard for shard in range(len(self._shards)) if shard not in self._homes), None)
            if shard is None:
                return [shard for shard, home in self._homes.items() if home is not old.get(shard)]
            worker = min(workers, key=[home for home, _ in self._homes.values()].count, default="")
            try:
                self._homes[shard] = worker, self._send(self._shards[shard], worker)
            except (OSError, asyncio.TimeoutError):
                if worker in self._client.nthreads():
                    raise

    def _send(self, table: Any, worker: str) -> "Future[Function]":
        if isinstance(table, Delayed):
            sent = self._client.compute(table, workers=[worker], allow_other_workers=True)
        else:
            [sent] = self._client.scatter([table], workers=[worker], hash=False)
        return self._submit(functools.partial(Function.bind, self._function), sent, worker)

    def _submit(self, call: Callable[[Any], Any], argument: "Future[Any]", worker: str) -> "Future[Any]":
        # Tied to its worker, since an idle one would otherwise steal the task, and fetch the shard for it.
        return self._client.submit(call, argument, key=f"gradlift-{uuid.uuid4().hex}", workers=[worker])

    def _sum(self, method: str, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        call, patience, deaths = _Call(method, arguments, named), _PATIENCE, [0] * len(self._shards)
        terms = {shard: self._submit(call, bound, worker) for shard, (worker, bound) in self._homes.items()}

        async def gather() -> Any:
            return await self._client.gather([terms[shard] for shard in sorted(terms)], asynchronous=True)

        while True:
            try:
                return functools.reduce(_add, self._client.sync(gather, callback_timeout=patience))
            except (Exception, asyncio.CancelledError) as error:
                moved = self._place()
                if not moved and not isinstance(error, TimeoutError | asyncio.TimeoutError):
                    raise
            patience = _PATIENCE if moved else 2 * patience
            for shard in moved:
                deaths[shard] += 1
                if deaths[shard] == _MOST_DEATHS:
                    raise RunError(f"{_MOST_DEATHS} workers have died with shard {shard}: it may not fit their memory")
                worker, bound = self._homes[shard]
                terms[shard] = self._submit(call, bound, worker)


@dataclasses.dataclass(eq=False)
class _Call:
    """A task that keeps its arguments from Dask, which would search them for its own keys."""

    method: str
    arguments: tuple[Any, ...]
    named: dict[str, Any]

    def __call__(self, function: Function) -> Any:
        return getattr(function, self.method)(*self.arguments, **self.named)


def _add(a: Any, b: Any) -> Any:
    """Adds two results of one structure."""
    if a is None or isinstance(a, str | bool):
        return a
    if isinstance(a, dict):
        return {name: _add(member, b[name]) for name, member in a.items()}
    if isinstance(a, list | tuple):
        items = [_add(*pair) for pair in zip(a, b, strict=True)]
        return getattr(a, "_make", type(a))(items)
    if dataclasses.is_dataclass(a):
        return replace(a, _add(fields(a), fields(b)))
    return a + b

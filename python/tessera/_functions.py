"""The methods of Module as functions, which also take its text."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Unpack

from tessera._core import CheckReport, Mesh, Module, Plan, Report, Sweep, parse
from tessera._options import Options

if TYPE_CHECKING:
    from collections.abc import Mapping

    from numpy.typing import ArrayLike, NDArray


def load(path: str | os.PathLike[str]) -> Module:
    """Reads and verifies a file of HLO or StableHLO text."""
    with open(path, "rb") as file:
        return parse(file.read(), os.fspath(path))


def _parsed(module: Module | str | bytes) -> Module:
    return module if isinstance(module, Module) else parse(module)


def propagate(module: Module | str | bytes, /, **options: Unpack[Options]) -> Module:
    """See Module.propagate."""
    return _parsed(module).propagate(**options)


def partition(module: Module | str | bytes, /, **options: Unpack[Options]) -> Module:
    """See Module.partition."""
    return _parsed(module).partition(**options)


def optimize(module: Module | str | bytes, /, *, devices: int | None = None, replicas: int | None = None) -> Module:
    """See Module.optimize."""
    return _parsed(module).optimize(devices=devices, replicas=replicas)


def explain(
    module: Module | str | bytes,
    /,
    partitioned: bool = False,
    mesh: Mesh | Mapping[str, int] | None = None,
    *,
    against: Module | str | bytes | None = None,
    advice: bool | int = True,
    **options: Unpack[Options],
) -> Report:
    """See Module.explain."""
    other = None if against is None else _parsed(against)
    return _parsed(module).explain(partitioned, mesh, against=other, advice=advice, **options)


def sweep(
    module: Module | str | bytes, /, mesh: Mesh | Mapping[str, int] | None = None, **options: Unpack[Options]
) -> Sweep:
    """See Module.sweep."""
    return _parsed(module).sweep(mesh, **options)


def search(
    module: Module | str | bytes,
    /,
    mesh: Mesh | Mapping[str, int] | None = None,
    *,
    time_limit: float | None = None,
    **options: Unpack[Options],
) -> Plan:
    """See Module.search."""
    return _parsed(module).search(mesh, time_limit=time_limit, **options)


def run(
    module: Module | str | bytes,
    /,
    *arrays: ArrayLike,
    partitioned: bool = False,
    threads: int | None = None,
    **options: Unpack[Options],
) -> list[NDArray[Any]]:
    """See Module.run."""
    return _parsed(module).run(*arrays, partitioned=partitioned, threads=threads, **options)


def check(
    module: Module | str | bytes,
    /,
    *arrays: ArrayLike,
    rtol: float | None = None,
    atol: float | None = None,
    program: Module | str | bytes | None = None,
    threads: int | None = None,
    **options: Unpack[Options],
) -> CheckReport:
    """See Module.check."""
    given = None if program is None else _parsed(program)
    return _parsed(module).check(*arrays, rtol=rtol, atol=atol, program=given, threads=threads, **options)

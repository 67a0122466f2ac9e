"""The types of the options. The library defines them (tessera/driver/options.hpp), and a test holds this to it."""

import os
from collections.abc import Mapping
from typing import TypedDict

from tessera._core import Mesh


class Options(TypedDict, total=False):
    """The keywords of every call that partitions: the command's flags, with underscores. None is the default."""

    devices: int | None
    replicas: int | None
    infer_parameters: bool | None
    boundary_mesh: Mesh | Mapping[str, int] | None
    rules: Mapping[str, str] | None
    reassociate: bool | None
    machine: str | os.PathLike[str] | None
    memory: float | str | None
    max_replicated: float | None
    windowed_einsum_mib: float | None
    windowed_einsum_total_bytes: float | None
    windowed_einsum_unroll: bool | None
    windowed_einsum_ignore_users: bool | None
    windowed_einsum_one_consumer: bool | None
    annotate_pipelined_loops: bool | None
    dump: str | os.PathLike[str] | None

"""Reads XLA's tables of measured collectives and products (xla/service/gpu/model in the OpenXLA repository)."""

import lzma
import math
import random
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

Message = dict[str, list[Any]]
Sample = TypeVar("Sample")

DEVICES = 8
_WIDTHS = {"f32": 4, "bf16": 2, "f8e4m3fn": 1}


@dataclass(frozen=True)
class Collective:
    opcode: str
    members: int
    elements: int  # Of f32, in the larger of its operand and its result.
    seconds: float

    @property
    def received(self) -> float:
        if self.opcode == "collective-permute":
            return 4 * self.elements
        return 4 * self.elements * (1 - 1 / self.members) * (2 if self.opcode == "all-reduce" else 1)

    @property
    def hops(self) -> int:
        rings = {"all-gather": 1, "reduce-scatter": 1, "all-reduce": 2}
        return rings[self.opcode] * (self.members - 1) if self.opcode in rings else 1


@dataclass(frozen=True)
class Product:
    operands: str
    result: str
    sizes: tuple[int, ...]  # b, m, n, k
    seconds: float

    @property
    def flops(self) -> float:
        return 2 * math.prod(self.sizes)

    @property
    def bytes(self) -> float:
        b, m, n, k = self.sizes
        return b * ((m + n) * k * _WIDTHS[self.operands] + m * n * _WIDTHS[self.result])


def _entries(path: Path, chip: str) -> list[Message]:
    text = re.sub(r"(?m)^#.*", "", lzma.decompress(path.read_bytes()).decode())
    open_messages: list[Message] = [defaultdict(list)]
    for name, value in re.findall(r'(\w+):? ("[^"]*"|{|[\w.-]+)|}', text):
        if not name:
            open_messages.pop()
        elif value == "{":
            open_messages[-1][name].append(defaultdict(list))
            open_messages.append(open_messages[-1][name][-1])
        else:
            open_messages[-1][name].append(value.strip('"'))
    tables = {each["key"][0]: each["value"][0] for each in open_messages[0]["entries"]}
    return list(tables[chip]["entries"])


def collectives(path: Path, chip: str) -> list[Collective]:
    found = []
    for entry in _entries(path, chip):
        op = entry["instruction"][0]
        groups = op["iota_collective_device_list"]
        members = int(groups[0]["num_devices_per_group"][0]) if groups else 2
        elements = int(op["shape"][0]["dimensions"][0]) * (members if op["opcode"] == ["reduce-scatter"] else 1)
        seconds = 4 * elements / int(entry["network_throughput_bytes_per_sec"][0])
        found.append(Collective(op["opcode"][0], members, elements, seconds))
    return found


def products(path: Path, chip: str) -> list[Product]:
    found = []
    for entry in _entries(path, chip):
        sizes = tuple(int(entry[name][0]) for name in "bmnk")
        for rate in entry["flops"]:
            left, right, result = re.split("x|->", rate["key"][0])
            if left == right:
                found.append(Product(left, result, sizes, 2 * math.prod(sizes) / int(rate["value"][0])))
    return found


def halves(samples: Sequence[Sample]) -> tuple[list[Sample], list[Sample]]:
    """One to fit to, and one to test on."""
    shuffled = random.Random(0).sample(samples, len(samples))
    return shuffled[::2], shuffled[1::2]

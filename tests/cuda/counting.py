"""Compiles a training step for a GPU that is only described, and counts what it would launch.

It needs JAX's CUDA plugin and ptxas, which `make` installs, and neither a driver nor cuDNN.
"""

import collections
import contextlib
import math
import re
from dataclasses import dataclass
from unittest import mock

import jax
import numpy as np
from jax._src.interpreters import mlir
from jax._src.lib import _jax
from jax.experimental import topologies

from fastak.backend import Gpu, framework
from fastak.training import TrainRequest
from tests.families import trainer_of

_TO_HOST = r" (infeed|outfeed|send|recv)\(|python_\w*callback"
ROWS = 30_000  # enough for a GPU's full batch

# From NVIDIA's data sheets and the table of compute capabilities in CUDA's programming guide.
GPUS = {
    "T4": {
        "capability": (7, 5),
        "core_count": 40,
        "fpus_per_core": 64,
        "threads_per_core_limit": 1024,
        "shared_memory_per_block_optin": 65_536,
        "shared_memory_per_core": 65_536,
        "memory_bandwidth": 320 * 10**9,
        "l2_cache_size": 4 << 20,
        "clock_rate_ghz": 1.59,
        "device_memory_size": 15 * 10**9,
    },
    "H100": {
        "capability": (9, 0),
        "core_count": 132,
        "fpus_per_core": 128,
        "threads_per_core_limit": 2048,
        "shared_memory_per_block_optin": 232_448,
        "shared_memory_per_core": 233_472,
        "memory_bandwidth": 3350 * 10**9,
        "l2_cache_size": 50 << 20,
        "clock_rate_ghz": 1.98,
        "device_memory_size": 80 * 10**9,
    },
}
_EVERY_GPU = {
    "threads_per_block_limit": 1024,
    "threads_per_warp": 32,
    "shared_memory_per_block": 49_152,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 65_535,
    "block_dim_limit_z": 65_535,
    "registers_per_core_limit": 65_536,
    "registers_per_block_limit": 65_536,
}
_INSTRUCTION = re.compile(r"^ +(?:ROOT )?%(\S+) = (.*?) ([a-z-]+)\((.*)$", re.MULTILINE)
_KERNELS = ("fusion", "custom-call", "sort")


@dataclass(frozen=True)
class Kernel:
    """`origin` is the name that JAX gave to the operation at the kernel's root, if it has one."""

    origin: str
    result: str
    library: str | None
    bytes: int

    @property
    def purpose(self):
        if re.search(r"/(adam|convolution_muon)|(body|call)/(mul|add|dot_general)$", self.origin):
            return "optimiser"
        if "transpose(jvp" in self.origin:
            return "backward"
        if re.search(r"/(characters|words|\w*lookup|hash_bytes|augment)", self.origin):
            return "preprocessing"
        return "forward" if "jvp(" in self.origin else "other"


@dataclass(frozen=True)
class Counts:
    """What one step launches. The kernels in a loop's body are counted once.

    Attributes:
        kernels: Fusions, sorts and library calls.
        copies: From device memory to device memory.
        waits: Conditionals, and loops without a fixed length. XLA reads their predicates on the
            host.
        loops: Those with a fixed length.
        tuned: The calls of cuDNN's convolutions in the whole program, scoring included.
        block: The steps that the device takes in one loop of fixed length.
        leaves_device: Python launches each step, or the whole program calls back to the host.
        operations: Floating-point ones, without those inside cuDNN's RNN.
        memory: Bytes at the peak, without the data and cuDNN's workspace.
    """

    precision: str
    kernels: list[Kernel]
    copies: int
    waits: int
    loops: int
    tuned: int
    block: int
    leaves_device: bool
    operations: float
    memory: int

    @property
    def library_calls(self):
        return collections.Counter(kernel.library for kernel in self.kernels if kernel.library)

    @property
    def bytes(self):
        return sum(kernel.bytes for kernel in self.kernels)


def count(family, gpu, *, epochs=1000, batch_size=512, **values):
    """Compile for a run of so many `epochs`. `values` are hyperparameters, by their names' ends."""
    with _pretending(gpu):
        trainer = trainer_of(family, ROWS, batch_size=batch_size)
        first = trainer.problem.describe({}).values
        first |= {name: v for name in first for end, v in values.items() if name.endswith(end)}
        compiled = trainer.problem.kernels.run(
            lambda: trainer.programs.get(trainer.problem.describe(first).values, 1, epochs)
        )
        feed = compiled.feed(TrainRequest(first, trainer.problem.dataset.folds), [0])
        given, counts = feed.probe()
        arguments = [v.value for v in compiled._program.variables], given, counts
        where = jax.sharding.SingleDeviceSharding(_device(gpu))
        shapes = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=where), arguments
        )
        executable = compiled._loops.program.lower(*shapes).compile()
        step = compiled._loops._each[0].lower(*shapes[:2], *[np.int32(0)] * 2)
    memory = executable.memory_analysis()
    resident = sum(array.nbytes for array in jax.tree.leaves(given["columns"]))
    return Counts(
        precision=(compiled.config.precision or "float32").removeprefix("mixed_"),
        **_launches(executable.as_text(), compiled.layout.block),
        tuned=executable.as_text().count('custom_call_target="__cudnn$conv'),
        block=compiled.layout.block,
        leaves_device=not compiled.config.xla or bool(re.search(_TO_HOST, executable.as_text())),
        operations=_operations(step),
        memory=memory.argument_size_in_bytes + memory.temp_size_in_bytes - resident,
    )


def _operations(lowered):
    """The compiled program's own analysis is empty without a device, so the CPU's is asked."""
    text = mlir.module_to_bytecode(lowered.compiler_ir())
    module = _jax.mlir.mlir_module_to_xla_computation(text).as_hlo_module()
    return _jax.hlo_module_cost_analysis(jax.devices("cpu")[0].client, module)["flops"]


def _of_the_step(program, block):
    """Find the body of the loop over steps, and the loops and branches within it."""
    bodies = {text.split()[0]: text for text in program.split("\n\n") if text.startswith("%")}

    def called(text):
        found = re.findall(r"(?:body=|branch_computations={)([^}]*?)(?:, [a-z]|})", text)
        return [bodies[name] for name in re.findall(r"%[^\s,]+", " ".join(found))]

    def within(text):
        return [text, *(inner for body in called(text) for inner in within(body))]

    step = program[program.index("\nENTRY") :]
    for _ in range(2 + (block > 1)):  # over stretches, over blocks, and within a block
        step = max(called(step), key=lambda body: "".join(within(body)).count("transpose(jvp"))
    return within(step)


def _launches(program, block):
    kernels, kinds, sizes = [], collections.Counter(), {}
    for computation in _of_the_step(program, block):
        for name, result, kind, rest in _INSTRUCTION.findall(computation):
            operands = [sizes.get(x, 0) for x in re.findall(r"%([^\s,)]+)", rest.partition(")")[0])]
            origin = "".join(re.findall(r'op_name="([^"]*)"', rest)[:1])
            # A step reads only its batch of the data.
            is_data = kind == "get-tuple-element" and f"[{ROWS}" in result
            is_data |= kind == "bitcast" and not any(operands)
            sizes[name] = 0 if is_data else _bytes(result)
            kinds["loop" if kind == "while" and "known_trip_count" in rest else kind] += 1
            if kind in _KERNELS:
                library = re.search(r'custom_call_target="_*([^"]*)"', rest)
                shapes = re.sub(r"{[^}]*}|[()]", "", result)
                shapes = shapes.rpartition(", ")[0] if library else shapes  # without its scratch
                moved = sizes[name] + sum(operands)
                kernels.append(Kernel(origin, shapes, library and library[1], moved))
    waits = kinds["while"] + kinds["conditional"]
    return {"kernels": kernels, "copies": kinds["copy"], "waits": waits, "loops": kinds["loop"]}


def _bytes(result):
    """Of a type such as `(f32[512,10]{1,0}, pred[4]{0})`. s8 is a library's scratch space."""
    arrays = re.findall(r"\b(?!s8)[a-z]+(\d*)\[([\d,]*)]", result)
    return sum(
        int(bits or 8) // 8 * math.prod(map(int, filter(None, shape.split(","))))
        for bits, shape in arrays
    )


def _device(gpu):
    facts = _EVERY_GPU | GPUS[gpu]
    major, minor = facts.pop("capability")
    fields = " ".join(f"{name}: {value}" for name, value in facts.items())
    capability = f"cuda_compute_capability {{ major: {major} minor: {minor} }}"
    target = (
        f"gpu_device_info {{ {fields} {capability} }}"
        ' platform_name: "CUDA" dnn_version_info { major: 9 minor: 8 }'
        f' device_description_str: "{gpu}"'
    )
    found = topologies.get_topology_desc(platform="cuda", target_config=target, topology="1x1x1")
    return found.devices[0]


@contextlib.contextmanager
def _pretending(gpu):
    """Only cuDNN itself can tell the size of its RNN's workspace, so that is left out."""
    sizes = "jaxlib.gpu_rnn.compute_rnn_workspace_reserve_space_sizes"
    with (
        mock.patch.object(framework, "gpus", return_value=[Gpu(gpu, GPUS[gpu]["capability"])]),
        mock.patch("fastak.backend.fallback._self_test.self_test", return_value=None),
        mock.patch("keras.src.backend.jax.rnn._is_gpu_available", return_value=True),
        mock.patch(sizes, return_value=(4, 4), create=True),
    ):
        yield

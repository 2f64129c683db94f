"""Calling compiled kernels by address, and synchronizing threads, from inside a kernel.

Each call from Python costs about 0.3 µs and the GIL. Here the arguments of a call are unboxed once,
into 64-bit words, and a trampoline for its signature passes those words to the kernel.
"""

import struct
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from nnlab.engine.kernels.jit import Kernel

_I64 = ir.IntType(64)
_SCALAR_FORMATS = {"float32": ("float", "f4x"), "float64": ("double", "d"), "bool": ("i8", "q")}
Signature = tuple[str, ...]  # the LLVM type of each word


def encode_call(function: Kernel, arguments: Sequence[Any]) -> list[int]:
    """Return the trampoline's address, the kernel's address and the arguments, as signed words.

    They hold raw pointers, so the caller must keep `arguments` alive.
    """
    compiled = function.compile_for(*arguments)
    signature: list[str] = []
    words: list[int] = []
    for argument, argument_type in zip(arguments, compiled.signature.args, strict=True):
        if isinstance(argument, np.ndarray):  # Numba's fields, without a meminfo or a parent
            pointer = argument.__array_interface__["data"][0]
            words += 0, 0, argument.size, argument.itemsize, pointer
            words += *argument.shape, *argument.strides
            signature += ["i64"] * (5 + 2 * argument.ndim)
        else:
            llvm_type, word_format = _SCALAR_FORMATS.get(str(argument_type), ("i64", "q"))
            words += struct.unpack("q", struct.pack(word_format, argument))
            signature.append(llvm_type)
    with global_compiler_lock:  # `cache` would let two threads create an engine or a name each
        trampoline = _compile_trampoline(tuple(signature))
        return [trampoline, _get_address(compiled.library, compiled.fndesc), *words]


@cache
def _get_address(library: Any, descriptor: Any) -> int:
    return int(library.get_pointer_to_function(descriptor.llvm_func_name))


@cache
def _compile_trampoline(signature: Signature) -> int:
    """Numba's calling convention is (result pointer, exception pointer, *arguments)."""
    name = f"call_{_compile_trampoline.cache_info().misses}"
    lines = [f"define void @{name}(ptr %words) {{", "%result = alloca [4 x i64]"]
    for i, llvm_type in enumerate(["ptr", *signature]):
        lines += (
            f"%p{i} = getelementptr i64, ptr %words, i64 {i}",
            f"%v{i} = load {llvm_type}, ptr %p{i}",
        )
    arguments = "".join(f", {llvm_type} %v{i}" for i, llvm_type in enumerate(signature, 1))
    lines += f"call i32 %v0(ptr %result, ptr %result{arguments})", "ret void", "}"
    engine = _create_engine()
    engine.add_module(binding.parse_assembly("\n".join(lines)))
    return int(engine.get_function_address(name))


@cache
def _create_engine() -> Any:
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        opt=0, jit=True
    )
    return binding.create_mcjit_compiler(binding.parse_assembly(""), machine)


def _get_pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Return the address of `array[index]`, for the arguments (array, index)."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(array.data, [values[1]])


@intrinsic
def call_encoded(_: Any, words: Any, index: Any) -> Any:
    """Run the result of `encode_call` that starts at `words[index]`."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _get_pointer(context, builder, signature, values)
        trampoline_type = ir.FunctionType(ir.VoidType(), [pointer.type]).as_pointer()
        trampoline = builder.inttoptr(builder.load(pointer), trampoline_type)
        builder.call(trampoline, [builder.gep(pointer, [_I64(1)])])

    return types.void(words, types.int64), generate_code


@intrinsic
def load_atomic(_: Any, array: Any, index: Any) -> Any:
    """Return `array[index]`, which another thread may write."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(_get_pointer(context, builder, signature, values), "acquire", 8)

    return types.int64(array, types.int64), generate_code


@intrinsic
def increment_atomic(_: Any, array: Any, index: Any) -> Any:
    """Add 1 to `array[index]`. A thread that loads the sum sees this thread's earlier writes."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.atomic_rmw(
            "add", _get_pointer(context, builder, signature, values), _I64(1), "acq_rel"
        )

    return types.void(array, types.int64), generate_code


@intrinsic
def yield_processor(_: Any) -> Any:
    """Let another runnable thread use this core."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        function_type = ir.FunctionType(ir.IntType(32), [])
        builder.call(
            cgutils.get_or_insert_function(builder.module, function_type, "sched_yield"), []
        )

    return types.void(), generate_code

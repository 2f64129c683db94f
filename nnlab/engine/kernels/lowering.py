"""A Numba pipeline that tells LLVM how to vectorize the innermost loops of a kernel.

By default LLVM runs a loop as scalar code if its arrays might overlap, as two rows of one array
might. It also ends each loop with scalar iterations, and uses half of each AVX-512 register.
"""

from typing import Any

from llvmlite import ir
from numba.core import compiler, compiler_machinery, ir as numba_ir, lowering, typed_passes

from nnlab.engine.kernels.simd import HAS_MASKS


class _VectorLower(lowering.Lower):  # type: ignore[misc]
    def pre_lower(self) -> None:
        super().pre_lower()
        if HAS_MASKS:  # llvmlite's own method rejects an attribute that it does not know
            set.add(self.function.attributes, '"prefer-vector-width"="512"')
        self._access_group = _DistinctNode(self.module, [])
        back_edges = [
            (jump, jump.target, label)
            for label, block in self.blocks.items()
            if isinstance(jump := block.terminator, numba_ir.Jump) and jump.target <= label
        ]
        headers = {header for _, header, _ in back_edges}
        outer_headers = {
            h for _, h, end in back_edges if any(h < other <= end for other in headers)
        }
        loop_ids = {header: self._create_loop_id() for header in headers - outer_headers}
        self._loop_ids = {id(jump): loop_ids.get(header) for jump, header, _ in back_edges}

    def lower_inst(self, inst: Any) -> None:
        super().lower_inst(inst)
        if loop_id := self._loop_ids.get(id(inst)):
            self.builder.block.terminator.set_metadata("llvm.loop", loop_id)

    def post_lower(self) -> None:
        super().post_lower()
        for block in self.function.blocks:
            for instruction in block.instructions:
                if isinstance(instruction, ir.LoadInstr | ir.StoreInstr):
                    instruction.set_metadata("llvm.access.group", self._access_group)

    def _create_loop_id(self) -> Any:
        hints = [["llvm.loop.parallel_accesses", self._access_group]]
        if HAS_MASKS:
            hints.append(["llvm.loop.vectorize.predicate.enable", ir.IntType(1)(1)])
            hints.append(["llvm.loop.interleave.count", ir.IntType(32)(1)])
        loop_id = _DistinctNode(self.module, [self.module.add_metadata(hint) for hint in hints])
        loop_id.operands = loop_id, *loop_id.operands  # LLVM requires the self-reference
        return loop_id


class _DistinctNode(ir.MDValue):  # type: ignore[misc]
    """Metadata that LLVM does not merge with an equal node."""

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, module: Any, operands: list[Any]) -> None:
        super().__init__(module, operands, str(len(module.metadata)))

    def descr(self, lines: list[str]) -> None:
        lines.append("distinct ")
        super().descr(lines)


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _VectorLowering(typed_passes.BaseNativeLowering):  # type: ignore[misc]
    _name = "nnlab_lowering"
    lowering_class = _VectorLower


class VectorCompiler(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_VectorLowering if step is typed_passes.NativeLowering else step, description)
            for step, description in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]

"""A plan as Python that launches CUDA kernels through a `DeviceCall`."""

from __future__ import annotations

from typing import cast

from symshape.lower.backends.cuda.routine import CudaRenderer, CudaRoutine, header
from symshape.lower.plan import ir
from symshape.lower.plan.ir import Buffer, Instruction, Plan
from symshape.lower.plan.python import PythonPrinter, tuple_of
from symshape.runtime.cuda.call import GridKernel
from symshape.runtime.cuda.module import CudaModule


class HostPrinter(PythonPrinter):
    parameters = ("ops", "device")

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        routines = cast(list[CudaRoutine], list(dict.fromkeys(plan.routines())))
        rendered = list(map(CudaRenderer().kernel, routines))
        self.device_source = "\n".join([header(), *dict(rendered).values()])
        self._kernels = {
            routine: GridKernel(name, routine.across, routine.reductions, routine.checks_indices)
            for routine, (name, _) in zip(routines, rendered, strict=True)
        }
        self._numbers = {routine: number for number, routine in enumerate(routines)}
        on_device = (i for i in plan.walk() if not isinstance(i, ir.CallOut) or i.on_device)
        self._read_on_device = {x for i in on_device for own in i.buffers for x in own.with_bases()}
        self._resident: list[int] = []

    def cuda_module(self) -> CudaModule:
        host = self.whole()
        return CudaModule(host, self.device_source, list(self._kernels.values()), self._resident)

    def constant(self, buffer: Buffer) -> str:
        if buffer.constant is None or buffer not in self._read_on_device:
            return super().constant(buffer)
        self._resident.append(len(self.module.constants))
        return self.stored(buffer.constant)

    def before_host_reads(self) -> None:
        self.line("device.settle()")

    def instruction(self, instruction: Instruction) -> None:
        match instruction:
            case ir.Allocate(buffer=buffer, shape=shape):
                dtype = str(buffer.type.dtype)
                self.line(f"{self.name(buffer)} = device.empty({self.shape(shape)}, {dtype!r})")
            case ir.Alias(buffer=buffer):
                view = f"device.view({self.name(buffer.base)}, {self.shape(buffer.dims)})"
                self.line(f"{self.name(buffer)} = {view}")
            case ir.Launch(node=node, routines=routines, arguments=arguments):
                for routine in cast(tuple[CudaRoutine, ...], routines):
                    buffers = tuple_of(self.name(arguments[key]) for key in routine.buffers)
                    sizes, grid = map(self.shape, (routine.sizes, (routine.items, routine.length)))
                    number = self._numbers[routine]
                    self.line(f"device.launch({node}, {number}, {buffers}, {sizes}, {grid})")
            case ir.CallOut(node=node, operands=operands, results=(result,), on_device=True):
                given = f"{', '.join(map(self.name, operands))}, {self.shape(result.dims)}"
                self.line(f"{self.name(result)} = device.matmul({node}, {given})")
            case _:
                super().instruction(instruction)

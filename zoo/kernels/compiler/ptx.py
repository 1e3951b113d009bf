"""Compile a kernel to PTX with llvmlite's NVPTX target, and assemble it. Neither step needs a GPU."""

from contextlib import suppress
from pathlib import Path

import llvmlite
import numba
import torch
from llvmlite import binding, ir

from wilsonzoo.files import write_atomically
from wilsonzoo.kernels.compiler.specialization import KernelSpecialization
from wilsonzoo.kernels.compiler.tracing import INDEX, WORD, Value

_TARGET_TRIPLE = "nvptx64-nvidia-cuda"

_MAX_CAPABILITY = (9, 0)
"""Newer devices get the PTX of this compute capability. It assembles for them, and LLVM may not know them yet."""


def compile_ptx(specialization: KernelSpecialization, capability: tuple[int, int]) -> str:
    """Return PTX for the compute `capability`, with the entry point `specialization.register_name("cuda")`.

    Its parameters are 64-bit integers: the item count, the worker count, the part count, and the arguments' words.
    """
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    target = binding.Target.from_triple(_TARGET_TRIPLE)
    machine = target.create_target_machine(cpu=_format_architecture(min(capability, _MAX_CAPABILITY)), opt=3)
    module = ir.Module()
    module.triple = _TARGET_TRIPLE
    module.data_layout = str(machine.target_data)
    _emit_entry_point(module, specialization)
    parsed_module = binding.parse_assembly(str(module))
    parsed_module.verify()
    pass_builder = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(speed_level=3))
    pass_builder.getModulePassManager().run(parsed_module, pass_builder)
    return str(machine.emit_assembly(parsed_module))


def assemble_cubin(ptx: str, capability: tuple[int, int]) -> bytes:
    """Return the machine code of `ptx` for the compute `capability`, from the nvJitLink library that torch installs."""
    from cuda.bindings import nvjitlink

    source = ptx.encode()
    linker = nvjitlink.create(1, [f"-arch={_format_architecture(capability)}"])
    nvjitlink.add_data(linker, nvjitlink.InputType.PTX, source, len(source), "kernel")
    nvjitlink.complete(linker)
    cubin = bytearray(nvjitlink.get_linked_cubin_size(linker))
    nvjitlink.get_linked_cubin(linker, cubin)
    nvjitlink.destroy(linker)
    return bytes(cubin)


def load_cubin(specialization: KernelSpecialization, capability: tuple[int, int]) -> bytes:
    """Return the kernel's machine code, cached under `NUMBA_CACHE_DIR` or `~/.cache` if that is writable."""
    cache_root = Path(numba.config.CACHE_DIR or Path.home() / ".cache")
    toolchain = f"llvmlite-{llvmlite.__version__}-cuda-{torch.version.cuda}"
    directory = cache_root / "wilsonzoo" / toolchain / _format_architecture(capability)
    path = directory / f"{specialization.register_name('cuda')}.cubin"
    with suppress(OSError):
        return path.read_bytes()
    cubin = assemble_cubin(compile_ptx(specialization, capability), capability)
    with suppress(OSError):
        directory.mkdir(parents=True, exist_ok=True)
        write_atomically(path, cubin)
    return cubin


def _format_architecture(capability: tuple[int, int]) -> str:
    major, minor = capability
    return f"sm_{major}{minor}"


def _emit_entry_point(module: ir.Module, specialization: KernelSpecialization) -> None:
    parameter_types = [INDEX] * (3 + specialization.word_count)
    function = ir.Function(
        module, ir.FunctionType(ir.VoidType(), parameter_types), specialization.register_name("cuda")
    )
    function.calling_convention = "ptx_kernel"
    builder = ir.IRBuilder(function.append_basic_block())

    def read_register(name: str) -> ir.Value:
        intrinsic = ir.Function(module, ir.FunctionType(WORD, []), f"llvm.nvvm.read.ptx.sreg.{name}.x")
        return builder.zext(builder.call(intrinsic, []), INDEX)

    block_start = builder.mul(read_register("ctaid"), read_register("ntid"))
    thread_index = Value(builder.add(block_start, read_register("tid")))
    parameters = [Value(argument) for argument in function.args]
    specialization.emit_kernel(builder, thread_index, parameters[:3], parameters[3:])
    builder.ret_void()

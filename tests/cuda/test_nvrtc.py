"""What the real NVRTC makes of the kernels that the emulator is given."""

import ctypes
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[2]


def compile_log(source: str) -> tuple[int, str]:
    """The status and the log, under the options that the source's first line names."""
    nvrtc = ctypes.CDLL(os.environ["NVRTC"])
    program = ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None)
    options = re.findall(r"--\S+", source.partition("\n")[0])
    options += [f"--include-path={ROOT}", "--ptxas-options=--verbose"]
    words = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
    status = nvrtc.nvrtcCompileProgram(program, len(options), words)
    size = ctypes.c_size_t()
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return status, log.value.decode()


def generated_sources(architecture: int) -> list[str]:
    with tempfile.TemporaryDirectory() as cache:
        settings = {"XDG_CACHE_HOME": cache, "TROUPE_EMULATED_ARCHITECTURE": str(architecture)}
        command = [os.environ["GPU_TESTS"], "--gtest_filter=Loops/*:Kernels.EachMatchesTheCpu"]
        subprocess.run(command, env=os.environ | settings, check=True, capture_output=True)
        return [file.read_text() for file in Path(cache).glob("troupe/kernels/*.cu")]


def is_full(source: str) -> bool:
    """Whether it is a loop with groups of four, or with weights in shared memory."""
    products = re.findall(r"Product<(\d+), \d+, \d+, (\d+), (\d+)>", source)
    return "Cluster<T, 4," in source or any(
        4 * int(lanes) * int(held) < int(depth) for depth, lanes, held in products
    )


class Nvrtc(unittest.TestCase):
    def test_every_kernel_compiles_and_only_the_fullest_spill_a_little(self) -> None:
        for architecture in (80, 90):
            sources = generated_sources(architecture)
            self.assertGreater(sum("loop.cuh" in source for source in sources), 15)
            for source in sources:
                with self.subTest(architecture=architecture, source=source):
                    status, log = compile_log(source)
                    self.assertEqual(status, 0, log)
                    self.assertIn(f"for 'sm_{architecture}'", log)
                    (frame,) = re.findall(r"(\d+) bytes stack frame", log)
                    self.assertLessEqual(int(frame), 32 if is_full(source) else 0, log)

"""What ptxas makes of the PTX inside the real plug-in."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

SPILLING = """
.version 8.0
.target sm_80
.address_size 64
.entry planted(.param .u64 data) {
  .local .align 4 .b8 array[64];
  .reg .b64 at, base;
  .reg .b32 value;
  ld.param.u64 at, [data];
  mov.u64 base, array;
  st.local.u32 [base], 1;
  add.u64 base, base, at;
  ld.local.u32 value, [base];
  st.global.u32 [at], value;
}
"""


def modules() -> list[str]:
    plugin = Path(os.environ["PLUGIN"]).read_bytes()
    return [found.decode() for found in re.findall(rb"\.version \d+\.\d+\s+\.target[^\0]+", plugin)]


def local_bytes(ptx: str, architecture: str) -> dict[str, int]:
    """For each function, its stack frame and its spills."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in.ptx").write_text(ptx, encoding="utf-8")
        command = [os.environ["PTXAS"], "--verbose", f"--gpu-name={architecture}", "in.ptx"]
        report = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
    pattern = r"properties for (\S+)\s+(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) "
    return {name: sum(map(int, sizes)) for name, *sizes in re.findall(pattern, report.stderr)}


class Ptxas(unittest.TestCase):
    def test_no_kernel_spills_or_uses_local_memory(self) -> None:
        self.assertTrue(modules())
        for ptx in modules():
            for architecture in ("sm_80", "sm_90"):
                found = local_bytes(ptx, architecture)
                self.assertLessEqual(set(re.findall(r"\.entry (\w+)", ptx)), set(found))
                self.assertEqual({name: size for name, size in found.items() if size}, {})

    def test_planted_local_memory_is_seen(self) -> None:
        self.assertGreater(local_bytes(SPILLING, "sm_80")["planted"], 0)

    def test_wide_packs_move_16_bytes_at_once_and_only_integers_are_atomic(self) -> None:
        kernels = [kernel for ptx in modules() for kernel in ptx.split(".entry ")[1:]]
        # Kernels that take jobs choose their packs as they run, if they are for floats.
        is_wide = r"PackIfLi4E|(?<!row_moments_kernelI)(?<!squares_kernelI)fE+vNS0_4Jobs"
        wide = [kernel for kernel in kernels if re.search(is_wide, kernel.partition("(")[0])]
        self.assertGreater(len(wide), 15)
        for kernel in wide:
            self.assertTrue(
                re.search(r"(ld|st)\.global\S*\.v(4\.\w32|2\.\w64)", kernel), kernel[:200]
            )
        self.assertFalse(
            any(re.search(r"\s(atom|red)\.\S*f(16|32|64)", kernel) for kernel in kernels)
        )

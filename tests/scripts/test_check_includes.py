import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "scripts/checks"))

from check_includes import faults_in


class CheckIncludes(unittest.TestCase):
    def test_only_includes_from_later_layers_are_faults(self):
        text = '#include <vector>\n#include "kernels/view.h"\n#include "core/nn/cells.h"\n'
        self.assertEqual(list(faults_in("core/nn/x.cc", text)), [])
        self.assertEqual(
            list(faults_in("core/ops/x.cc", text)),
            ["core/ops/x.cc:3: core/ops may not include from core/nn"],
        )

    def test_public_headers_and_examples_include_only_what_is_installed(self):
        text = "#include <vector>\n#include <troupe/graph.h>\n#include <fmt/core.h>\n"
        for name in ("api/troupe/x.h", "examples/x.cc"):
            self.assertEqual(
                list(faults_in(name, text)), [f"{name}:3: fmt/core.h is not installed"]
            )
        self.assertEqual(len(list(faults_in("dist/train/x.cc", "#include <troupe/graph.h>"))), 1)

    def test_other_spellings_do_not_get_round_it(self):
        for line in (
            "#include <core/nn/cells.h>",
            '#include "../nn/cells.h"',
            '# include "cells.h"',
        ):
            self.assertEqual(len(list(faults_in("core/ops/x.cc", line))), 1, line)
        self.assertEqual(len(list(faults_in("core/new/x.cc", ""))), 1)

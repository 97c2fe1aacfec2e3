"""Troupe away from its checkout: installed, from a .deb, and in another CMake project."""

import json
import os
import re
import shlex
import shutil
import unittest
from pathlib import Path

from harness import ROOT, TROUPE, TroupeTest, listings, skip_unless

BUILD = Path(TROUPE).parents[1]
CMAKE = os.environ.get("CMAKE", "cmake")
OUTSIDE = ROOT / "tests/fixtures/outside"
UNSHARE = ["unshare", "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]
COLD_BUILD_S = 1800

can_hide = skip_unless(
    os.system(f"{shlex.join(UNSHARE)} true 2>/dev/null") == 0, "a mount namespace"
)
plain_build_only = unittest.skipIf(os.environ.get("TROUPE_SANITIZE"), "a sanitizer adds nothing")


class Install(TroupeTest):
    def install(self):
        """In one place, to be used in another."""
        self.run_program(CMAKE, "--install", BUILD, "--prefix", "first")
        return (self.folder / "first").rename(self.folder / "moved")

    def run_without_checkout(self, script):
        hide = [f"mount -t tmpfs none {shlex.quote(str(tree))}" for tree in (BUILD, ROOT)]
        return self.run_program(*UNSHARE, "bash", "-euc", "\n".join([*hide, script]))

    def check_works(self, prefix):
        printed = self.run_without_checkout(f"""
            PATH={prefix}/bin:$PATH
            troupe train configs/classify_lstm.yaml --out run --workers 2 \\
                --set data.train=train.txt --set data.dev=dev.txt
            echo good | troupe predict run/model""")
        summary, answer = printed.splitlines()
        self.assertEqual((json.loads(summary)["dev"]["accuracy"], answer), (1, "pos"))
        configs = [
            sorted(path.relative_to(top) for path in top.glob("configs/**/*.yaml"))
            for top in (ROOT, prefix / "share/troupe")
        ]
        self.assertEqual(*configs)
        if (BUILD / "bin/libtroupe_parquet.so").exists():
            shutil.copy(ROOT / "tests/fixtures/tables/reviews.parquet", self.folder)
            script = f"{prefix}/bin/troupe predict run/model reviews.parquet"
            self.assertEqual(self.run_without_checkout(script), "pos\nneg\n")
        plugin = "bin/libtroupe_cuda.so"
        self.assertEqual((prefix / plugin).exists(), (BUILD / plugin).exists())

    def assert_trained(self, printed):
        """That examples/custom_op.cc found its point."""
        for coordinate in printed.split()[-2:]:
            self.assertAlmostEqual(float(coordinate), 2, places=3)

    @can_hide
    @plain_build_only
    def test_what_is_installed_trains_and_builds_an_example_without_the_checkout(self):
        prefix = self.install()
        self.check_works(prefix)
        shutil.copytree(ROOT / "examples", self.folder / "examples")
        self.write("examples/manual.cc", listings("api.md", "cpp")[0])
        with (self.folder / "examples/CMakeLists.txt").open("a") as project:
            project.write("add_executable(manual manual.cc)\n")
            project.write("target_link_libraries(manual PRIVATE troupe::troupe)\n")
        printed = self.run_without_checkout(f"""
            {CMAKE} -S examples -B built -DCMAKE_PREFIX_PATH={prefix}
            {CMAKE} --build built --target custom_op manual
            built/manual
            built/custom_op""")
        self.assert_trained(printed)
        self.assertTrue((self.folder / "bags/weights.safetensors").exists())

    @can_hide
    @plain_build_only
    @skip_unless(shutil.which("dpkg-shlibdeps"), "dpkg-dev")
    def test_the_deb_trains_and_names_what_it_needs(self):
        cpack = Path(shutil.which(CMAKE)).with_name("cpack")
        self.run_program(cpack, "--config", BUILD / "CPackConfig.cmake", "-B", "packed")
        [package] = self.folder.glob("packed/troupe_*.deb")
        needs = self.run_program("dpkg-deb", "--field", package, "Depends")
        for name in ("openmpi-bin", "libsentencepiece", "libyaml-cpp"):
            self.assertIn(name, needs)
        self.assertNotRegex(needs, "cuda|cublas")
        self.run_program("dpkg-deb", "--extract", package, "root")
        self.check_works(self.folder / "root/usr")

    @plain_build_only
    @skip_unless(shutil.which("git") and (ROOT / ".git").exists(), "git and a clone")
    def test_a_project_fetches_troupe_and_trains_an_example(self):
        # With the changes that are not committed yet.
        listed = ["git", "-c", "safe.directory=*", "-C", ROOT, "ls-files", "-z"]
        for name in self.run_program(*listed, "-co", "--exclude-standard").split("\0"):
            if (ROOT / name).is_file():
                (self.folder / "origin" / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, self.folder / "origin" / name)
        git = ["git", "-C", "origin", "-c", "user.name=test", "-c", "user.email=test@localhost"]
        for words in ("init -b main", "add .", "commit --no-gpg-sign -m snapshot"):
            self.run_program(*git, *words.split())

        options = [f"-DTROUPE_URL=file://{self.folder}/origin", "-DTROUPE_CUDA=OFF"]
        options += [f"-DTROUPE_WERROR={os.environ.get('TROUPE_WERROR', 'OFF')}"]
        self.run_program(CMAKE, "-G", "Ninja", "-S", OUTSIDE / "fetching", "-B", "built", *options)
        self.run_program(CMAKE, "--build", "built", "--target", "mine", timeout=COLD_BUILD_S)
        self.assert_trained(self.run_program("built/mine"))
        commands = self.run_program("ninja", "-C", "built", "-t", "commands", "mine").splitlines()
        [own] = [line for line in commands if line.endswith("examples/custom_op.cc")]
        [fetched] = [line for line in commands if re.search(r"troupe_engine.*unity_0\S*cxx$", line)]
        self.assertNotIn("-Wshadow", own)
        self.assertIn("-O3", fetched)

    def test_the_package_names_a_library_that_is_missing(self):
        prefix = self.install()
        [config] = prefix.glob("**/troupeConfig.cmake")
        config.write_text(config.read_text().replace("libutf8proc.so", "libgone.so"))
        words = [CMAKE, "-S", OUTSIDE, "-B", "built", f"-DCMAKE_PREFIX_PATH={prefix}"]
        self.assertRegex(self.run_program(*words, status=1), r"needs libgone.so.\s+On Debian")

    def test_a_program_outside_the_tree_links_what_is_installed(self):
        prefix = self.install()
        # As on a system that keeps its libraries elsewhere.
        [config] = prefix.glob("**/troupeConfig.cmake")
        config.write_text(config.read_text().replace("/libutf8proc.so", "/gone/libutf8proc.so"))
        self.run_program(CMAKE, "-S", OUTSIDE, "-B", "built", f"-DCMAKE_PREFIX_PATH={prefix}")
        self.run_program(CMAKE, "--build", "built")

        # This model needs both Protocol Buffers and SentencePiece.
        stored = ROOT / "tests/fixtures/models/v1-translator"
        command = ["built/outside", stored / "model", stored / "input.txt"]
        answers = (stored / "answers.txt").read_text(encoding="utf-8")
        self.assertEqual(self.run_program(*command), answers)
        self.assertNotIn("google::protobuf", self.run_program("nm", "-DC", "built/outside"))

        if plugin := os.environ.get("EMULATED_PLUGIN"):
            (self.folder / "driver").mkdir()
            (self.folder / "driver/libcuda.so.1").symlink_to(os.environ["EMULATOR"])
            shutil.copy(plugin, prefix / "bin/libtroupe_cuda.so")
            on_gpu = {"LD_LIBRARY_PATH": "driver", "CUDA_VISIBLE_DEVICES": "0"}
            if os.environ.get("TROUPE_SANITIZE"):  # Its dlopen ignores the program's run path.
                on_gpu["LD_LIBRARY_PATH"] += f":{prefix}/bin"
            self.assertEqual(self.run_program(*command, "cuda", **on_gpu), answers)

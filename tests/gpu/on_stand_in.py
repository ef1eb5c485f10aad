"""Runs torchleak on a real CUDA build of libtorch over the stand-in GPU.

    python3 tests/gpu/on_stand_in.py TORCHLEAK BUILD [ARGUMENTS OF unittest]

The bridge, the caching allocator, autograd's device threads and nvml-wrapper are the real ones.
Kernels compute nothing, and take the time that a test gives them.
"""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

from stand_in import environment

MIB = 1 << 20
KEEPS = "kept.append(torch.ones(256, device=device))"


class OnStandIn(unittest.TestCase):
    torchleak: str
    build: str
    variables: dict[str, str]

    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def tearDown(self) -> None:
        self.assertFalse((self.folder / "forked").exists(), "a fork called CUDA")

    def call(self, *words: str, **variables: object) -> "subprocess.CompletedProcess[str]":
        variables["STAND_IN_CALLED_IN_FORK"] = self.folder / "forked"
        changed = {name: str(value) for name, value in variables.items()}
        return subprocess.run(
            [self.torchleak, *words],
            cwd=self.folder,
            env=os.environ | self.variables | changed,
            capture_output=True,
            text=True,
        )

    def write(self, step: str, setup: str = "kept = []", iterations: int = 100) -> None:
        """The step starts on line 3."""
        text = f"iterations = {iterations}\nstep = '''\n{step}\n'''\nsetup = '''\n{setup}\n'''\n"
        (self.folder / "case.toml").write_text(text)

    def measure(self, *flags: str, code: int, **variables: object) -> Any:
        words = ["run", "case.toml", "--torch", self.build, "--json", "--out", "out", *flags]
        result = self.call(*words, **variables)
        self.assertEqual(result.returncode, code, result.stderr + result.stdout)
        return json.loads(result.stdout)["cases"][0]

    def table(self, name: str) -> list[dict[str, str]]:
        with (self.folder / "out/case/default" / name).open() as file:
            return list(csv.DictReader(file))

    def kinds(self, case: Any) -> list[str]:
        return [finding["kind"] for finding in case["findings"]]

    def test_the_python_engine_finds_the_same_leak(self) -> None:
        self.write(f"torch.ones(99999, device=device)\n{KEEPS}")
        case = self.measure("--engine", "python", code=1)
        self.assertEqual((case["device"], case["layer"]), ("cuda:0", "device_tensor"))
        site = case["allocated_at"][0]
        self.assertEqual((site["line"], site["op"]), (4, "aten::ones"))
        self.assertEqual((case["bytes_per_iteration"], case["held_by"][0]["name"]), (1024, "kept"))
        self.assertEqual(case["gpu"]["driver_bytes"], 302 * MIB)

    def test_without_a_compiler_only_pinned_tensors_are_lost(self) -> None:
        bare = {"CXX": "no-such-compiler", "TORCHLEAK_HOME": str(self.folder / "cache")}
        self.test_a_watched_program_gets_the_layers_of_its_gpu(**bare)

    def test_a_watched_program_gets_the_layers_of_its_gpu(self, **variables: str) -> None:
        lines = ["import time, torch", "device, kept = 'cuda', []", "model = torch.nn.ReLU()"]
        lines += ["for _ in range(100):", "    model(torch.ones(9, device=device))"]
        lines += [f"    {KEEPS}", "    time.sleep(0.005)"]
        (self.folder / "loop.py").write_text("\n".join(lines))
        result = self.call("watch", "--json", "--", self.python(), "loop.py", **variables)
        self.assertEqual("Pinned tensors" in result.stderr, bool(variables), result.stderr)
        case = json.loads(result.stdout)["cases"][0]
        self.assertEqual(
            (case["device"], case["layer"]), ("cuda:0", "device_tensor"), result.stderr
        )
        self.assertEqual((case["bytes_per_iteration"], case["allocated_at"][0]["line"]), (1024, 6))
        self.assertEqual(case["held_by"][0]["name"], "kept")
        figures = [case["gpu"][f"{name}_bytes"] for name in ["reserved", "driver"]]
        self.assertEqual(figures, [2 * MIB, 302 * MIB])

    def test_a_program_without_a_loop_in_a_container_has_its_gpu_tensors_judged(self) -> None:
        nvml = self.folder / "container.txt"
        nvml.write_text(Path(self.variables["STAND_IN_NVML"]).read_text() + "listing empty\n")
        lines = ["import time, torch", "device, kept = 'cuda', []", "for _ in range(500):"]
        code = "\n".join([*lines, f"    {KEEPS}", "    time.sleep(0.01)"])
        result = self.call("watch", "--json", "--", self.python(), "-c", code, STAND_IN_NVML=nvml)
        case = json.loads(result.stdout)["cases"][0]
        self.assertEqual((case["verdict"], case["layer"]), ("leak", "device_tensor"))

    def test_a_native_program_gets_the_layers_of_its_gpu(self) -> None:
        root = Path(__file__).resolve().parents[2]
        for source in ["tests/programs/on_gpu.cpp", "examples/cpp/build.sh"]:
            shutil.copy(root / source, self.folder)
        build = "./build.sh on_gpu.cpp on_gpu -g"
        result = self.call(
            "run",
            "--json",
            "--torch",
            self.build,
            "--build",
            build,
            "--",
            "./on_gpu",
            "serve",
            "leak",
        )
        case = json.loads(result.stdout)["cases"][0]
        self.assertEqual(
            (case["device"], case["layer"]), ("cuda:0", "device_tensor"), result.stderr
        )
        site = case["allocated_at"][0]
        self.assertEqual((case["bytes_per_iteration"], site["function"]), (1024, "predict"))
        self.assertEqual(
            (case["held_by"][0]["name"], case["gpu"]["reserved_bytes"]), ("kept", 2 * MIB)
        )

    def python(self) -> str:
        return self.call("torch", "install", "--python", self.build).stdout.strip() + "/bin/python"

    def test_the_stand_in_aborts_in_a_fork_that_runs_no_handlers(self) -> None:
        code = (
            "import ctypes, os\ncuda, libc = ctypes.CDLL('libcuda.so.1'), ctypes.PyDLL(None)\n"
            "cuda.cuInit(0)\nif libc._Fork() == 0:\n    os._exit(cuda.cuInit(0))\n"
            "print(os.wait()[1] & 127)"
        )
        result = self.call("watch", "--from-outside", "--", sys.executable, "-c", code)
        self.assertEqual(result.stdout, f"{signal.SIGABRT}\n")
        (self.folder / "forked").unlink()

    def test_the_self_checks_that_need_no_real_kernels_pass(self) -> None:
        checks = ["watched_leaks", "watched_without_a_loop", "pinned_copies"]
        script = Path(__file__).resolve().parents[2] / "scripts" / "gpu_self_check.py"
        command = [self.python(), str(script), self.torchleak, "--out", "table.md"]
        evidence = {"STAND_IN_CALLED_IN_FORK": str(self.folder / "forked")}
        result = subprocess.run(
            [*command, *(f"--only={check}" for check in checks)],
            cwd=self.folder,
            env=os.environ | self.variables | evidence,
            capture_output=True,
            text=True,
        )
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        self.assertIn(": 7 pass.", (self.folder / "table.md").read_text())

    def test_a_kernel_that_is_compiled_at_run_time_runs(self) -> None:
        self.write("y = torch.lgamma(torch.ones(16, device=device))", iterations=20)
        self.assertEqual(self.measure(code=0, USE_PYTORCH_KERNEL_CACHE=0)["verdict"], "flat")

    def test_the_python_engine_frees_nothing_in_a_fork(self) -> None:
        step = "x = torch.ones(4096).pin_memory()\nkept.append(x.to(device, non_blocking=True))"
        self.write(step + "\nkept[-1].record_stream(side)", "kept, side = [], torch.cuda.Stream()")
        self.assertEqual(self.measure("--engine", "python", code=1)["held_by"][0]["name"], "kept")

    def test_an_allocator_that_frees_through_cuda_gets_no_fork(self) -> None:
        self.write("kept.append((torch.ones(256, device=device), torch.ones(999)))")
        case = self.measure(code=1, PYTORCH_NO_CUDA_MEMORY_CACHING=1)
        self.assertEqual((self.kinds(case)[0], case["held_by"]), ("unexamined", []))
        self.assertIn("caching turned off", case["caveats"][0])

    def test_a_card_that_does_not_answer_leaves_the_others_readable(self) -> None:
        first = Path(self.variables["STAND_IN_NVML"]).read_text()
        second = first.splitlines()[-1].replace("a0", "a1")
        failure = f"fail processes 4 {second.split()[1]}"
        (self.folder / "mig.txt").write_text(f"{first}{second}\n{failure}\n")
        self.write(KEEPS)
        case = self.measure("--engine", "python", code=1, STAND_IN_NVML=self.folder / "mig.txt")
        self.assertEqual(case["gpu"]["driver_bytes"], 302 * MIB)

    def test_a_leak_has_its_rate_line_holder_and_account_of_nvidia_smi(self) -> None:
        self.write(f"torch.ones(99999, device=device)\n{KEEPS}")
        case = self.measure(code=1, PYTORCH_CUDA_ALLOC_CONF="max_split_size_mb:64")
        self.assertEqual((case["device"], case["layer"]), ("cuda:0", "device_tensor"))
        self.assertEqual(case["bytes_per_iteration"], 1024)
        site = case["allocated_at"][0]
        self.assertEqual((site["line"], site["op"]), (4, "aten::ones"))
        self.assertEqual((case["held_by"][0]["path"], case["unreachable_bytes"]), ("kept[*]", 0))
        figures = [case["gpu"][f"{name}_bytes"] for name in ["allocated", "reserved", "driver"]]
        self.assertEqual(figures, [100 * 1024, 2 * MIB, 302 * MIB])
        manifest = json.loads((self.folder / "out/manifest.json").read_text())
        self.assertEqual(manifest["environment"]["PYTORCH_CUDA_ALLOC_CONF"], "max_split_size_mb:64")
        self.assertEqual(manifest["machine"]["gpu_driver"], "580.65.06")
        gpu = manifest["torch"][0]["gpu"]
        self.assertEqual((gpu["name"], gpu["driver_cuda"]), ("Stand-in GPU 0", "13.2"))
        self.assertRegex(f"{gpu['cuda']} {gpu['cudnn']}", r"^1\d\.\d+ [89]\.\d+\.\d+$")

    def test_a_training_loop_under_autocast_is_flat_in_every_live_layer(self) -> None:
        setup = (
            "model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 4)).to(device)\n"
            "adam = torch.optim.Adam(model.parameters())"
        )
        step = (
            "with torch.autocast('cuda'):\n"
            "    y = model(torch.randn(8, 64).to(device))\n"
            "assert y.dtype == torch.float16 and y.is_cuda\n"
            "adam.zero_grad(); y.float().sum().backward(); adam.step()"
        )
        self.write(step, setup)
        growth = self.measure(code=0)["growth"]
        self.assertEqual([growth["tensor"], growth["device_tensor"]], [0, 0])

    def test_what_backward_allocates_on_its_own_thread_is_charged_to_its_line(self) -> None:
        step = "w.grad = None\n(w * w).sum().backward()\nkept.append(w.grad)"
        self.write(step, "kept, w = [], torch.ones(1024, device=device, requires_grad=True)")
        site = self.measure(code=1)["allocated_at"][0]
        self.assertEqual((site["line"], site["bytes_per_iteration"]), (4, 4096))

    def test_the_heap_of_a_backward_pass_does_not_vary_with_its_threads(self) -> None:
        setup = "w = torch.ones(9, device=device, requires_grad=True)"
        self.write("w.grad = None\n(w * w).sum().backward()", setup, iterations=1000)
        self.measure(code=0)
        heap = [int(row["heap_bytes"]) for row in self.table("memory.csv")]
        # Autograd's queue may grow once. Each pass whose state lingered would add over a kilobyte.
        self.assertLess(max(heap) - min(heap), 1000)

    def test_pinned_tensors_are_counted(self) -> None:
        step = "torch.ones(99).pin_memory()\nkept.append(torch.ones(250_000).pin_memory())"
        self.write(step + "\nkept.append(torch.empty(1000, pin_memory=True))")
        for engine in ["libtorch", "python"]:
            case = self.measure("--engine", engine, code=1)
            self.assertEqual((case["layer"], case["bytes_per_iteration"]), ("tensor", 1_004_000))
            found = case["allocated_at"][0]["line"], case["held_by"][0]["name"]
            self.assertEqual(found, (4, "kept"))

    def test_scenarios_read_and_empty_the_real_cache(self) -> None:
        step = (
            "x = torch.empty(3 << 20, dtype=torch.uint8, device='cuda')\n"
            "torch.cuda.synchronize()\n"
            "assert torch.cuda.memory_allocated() == 3 << 20\n"
            "del x\n"
            "assert torch.cuda.memory_reserved() == 20 << 20\n"
            "torch.cuda.empty_cache()\n"
            "assert torch.cuda.memory_reserved() == 0"
        )
        setup = "torch.rand(2, device=device, generator=torch.Generator(device))\n"
        self.write(step, setup + "torch.cuda.empty_cache()", iterations=30)
        self.assertEqual(self.measure(code=0)["gpu"]["peak_allocated_bytes"], 3 * MIB)

    def test_a_cache_that_fills_under_random_sizes_is_no_leak(self) -> None:
        sizes = "[random.randint(1, 9_000_000) for _ in range(6)]"
        self.write(f"[torch.empty(n, device=device) for n in {sizes}]", iterations=1500)
        case = self.measure(code=0)
        self.assertEqual((case["verdict"], case["growth"]["heap"]), ("flat", 0))
        self.assertGreater(case["gpu"]["reserved_bytes"], 100 * MIB)

    def test_ever_larger_tensors_are_a_growing_peak_and_a_growing_cache(self) -> None:
        self.write("torch.empty((20 + i) << 20, dtype=torch.uint8, device=device)", iterations=60)
        self.assertEqual(self.kinds(self.measure(code=1)), ["growing_peak", "allocator_cache"])

    def test_growth_outside_the_allocator_is_told_apart(self) -> None:
        self.write("x.add_(1)", "x = torch.ones(9, device=device)", iterations=400)
        case = self.measure(code=1, STAND_IN_LOST_BYTES_PER_KERNEL=MIB // 4)
        self.assertEqual(
            (case["layer"], self.kinds(case)), ("device_driver", ["outside_allocator"])
        )
        self.assertAlmostEqual(case["bytes_per_iteration"] / (MIB // 4), 1, delta=0.05)

    def test_growth_of_the_whole_card_is_not_blamed_on_the_scenario(self) -> None:
        machine = Path(self.variables["STAND_IN_NVML"]).read_text() + "listing empty\n"
        (self.folder / "container.txt").write_text(machine)
        self.write("x.add_(1)", "x = torch.ones(9, device=device)", iterations=400)
        nvml = self.folder / "container.txt"
        case = self.measure(code=0, STAND_IN_LOST_BYTES_PER_KERNEL=MIB, STAND_IN_NVML=nvml)
        self.assertEqual(case["gpu"]["driver_reading"]["scope"], "card")
        self.assertNotIn("device_driver", case["growth"])
        self.call("report", "out")
        summary = (self.folder / "out/summary.md").read_text()
        self.assertRegex(summary, "Only the whole card.*from this job or another")

    def test_a_leak_that_fills_the_gpu_is_a_result_with_its_iteration_and_holder(self) -> None:
        self.write("kept.append(torch.empty(10 << 20, dtype=torch.uint8, device=device))")
        case = self.measure("-n", "500", code=1, STAND_IN_GPU_BYTES=805 * MIB)
        self.assertEqual((case["status"], case["cause"]), ("measured", "device_out_of_memory"))
        self.assertEqual((case["gpu"]["out_of_memory_at"], case["verdict"]), (50, "leak"))
        self.assertEqual((case["held_by"][0]["name"], len(self.table("memory.csv"))), ("kept", 50))

    def test_a_step_that_never_fits_has_no_verdict(self) -> None:
        self.write("torch.empty(1 << 40, device=device)")
        case = self.measure(code=3)
        self.assertEqual((case["cause"], case["verdict"]), ("device_out_of_memory", None))

    def test_a_gpu_that_is_full_too_soon_names_the_layer_that_rose(self) -> None:
        self.write("kept.append(torch.empty(1 << 29, device=device))")
        case = self.measure(code=3)
        self.assertEqual((case["layer"], case["gpu"]["out_of_memory_at"]), ("device_tensor", 3))

    def test_times_include_the_wait_for_the_device(self) -> None:
        self.write("x.add_(1)\nx.mul_(2).mul_(2)", "x = torch.ones(9, device=device)", 30)
        case = self.measure(code=0, STAND_IN_KERNEL_MICROSECONDS=5000)
        # Lower bounds: launching alone takes a hundredth of these.
        self.assertGreaterEqual(case["seconds_per_iteration"], 0.0149)
        kernel = next(row for row in self.table("kernels.csv") if row["kernel"] == "aten::mul_")
        iterations = int(kernel["iterations"])
        self.assertGreaterEqual(float(kernel["device_total_seconds"]) / iterations, 0.0099)
        statement = next(row for row in self.table("statements.csv") if row["line"] == "3")
        self.assertGreaterEqual(float(statement["total_seconds"]) / iterations, 0.0049)

    def test_the_card_is_found_by_uuid_whatever_its_index(self) -> None:
        first = Path(self.variables["STAND_IN_NVML"]).read_text()
        second = first.splitlines()[-1].replace("a0", "a1")
        (self.folder / "two.txt").write_text(f"{first}{second}\n")
        self.write(f"{KEEPS}\nassert kept[0].device.index == 1")
        two = {"STAND_IN_GPUS": 2, "STAND_IN_NVML": self.folder / "two.txt"}
        case = self.measure("--device", "cuda:1", code=1, CUDA_VISIBLE_DEVICES="1,0", **two)
        gpu = case["gpu"]
        self.assertEqual((case["device"], gpu["name"]), ("cuda:1", "Stand-in GPU 0"))
        self.assertEqual(gpu["driver_bytes"], 302 * MIB)

    def test_a_driver_too_old_is_refused_or_else_warned_of(self) -> None:
        self.write(KEEPS)
        words = ["run", "case.toml", "--torch", self.build]
        asked = self.call(*words, "--device", "cuda", STAND_IN_CUDA_VERSION=10020)
        self.assertEqual(asked.returncode, 3)
        self.assertIn("driver is too old: it runs CUDA up to 10.2", asked.stderr)
        self.assertEqual(self.measure(code=1, STAND_IN_CUDA_VERSION=10020)["device"], "cpu")

    def test_the_builds_own_cuda_runtime_has_all_that_the_bridge_looks_up(self) -> None:
        self.write(KEEPS)
        result = self.call(
            "run", "case.toml", "--torch", self.build, "--device", "cuda", LD_PRELOAD=""
        )
        # Past the look-up, the real runtime gets nowhere with the stand-in driver.
        self.assertEqual(result.returncode, 3)
        self.assertRegex(
            result.stderr, "cannot use the GPU: .*(cudaGetDeviceCount|driver|CUDA error)"
        )
        self.assertNotIn("hides its CUDA runtime", result.stderr)

    def test_device_cpu_leaves_the_gpu_alone(self) -> None:
        self.write(KEEPS)
        case = self.measure("--device", "cpu", code=1)
        self.assertEqual((case["device"], case["layer"], case["gpu"]), ("cpu", "tensor", None))

    def test_a_cuda_build_is_compared_with_a_cpu_build_on_the_cpu(self) -> None:
        self.write(KEEPS, iterations=30)
        self.call(
            "compare", "case.toml", "--torch", "2.14.1", "--torch", self.build, "--out", "out"
        )
        cases = json.loads((self.folder / "out/summary.json").read_text())["cases"]
        self.assertEqual([case["device"] for case in cases], ["cpu", "cpu"])

    def test_the_reported_cases_meet_their_expectations(self) -> None:
        names = ["batch-to", "non-scalar-backward", "tensor-list", "trex-reward"]
        result = self.call("run", *names, "--torch", self.build, "--device", "cuda", "--json")
        cases = json.loads(result.stdout)["cases"]
        unmet = [
            (c["scenario"], c["variant"], c["reason"]) for c in cases if not c["expectation_met"]
        ]
        self.assertEqual((unmet, result.returncode), ([], 0))
        self.assertEqual({case["device"] for case in cases}, {"cuda:0", "cpu"})
        checked = [case["after_exit"]["gpu_checked"] for case in cases if case["after_exit"]]
        self.assertEqual(checked, [True, False])


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    OnStandIn.torchleak, OnStandIn.build = str(Path(sys.argv[1]).resolve()), sys.argv[2]
    install = [OnStandIn.torchleak, "torch", "install", OnStandIn.build]
    libtorch = Path(subprocess.check_output(install, text=True).strip())
    with tempfile.TemporaryDirectory() as libraries:
        OnStandIn.variables = environment(Path(libraries), libtorch)
        unittest.main(argv=[sys.argv[0], *sys.argv[3:]])

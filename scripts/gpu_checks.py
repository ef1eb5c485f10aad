"""What gpu_self_check.py compares: a workload for each check, and the rows that it yields."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gpu_runs import PROGRAMS, Bench, Run, Workload
from gpu_table import FAIL, PASS, Row, failed, near, not_checked, same

MIB = 1 << 20
FIVE_CASES = ["batch-to", "cholesky-cpu", "non-scalar-backward", "tensor-list", "trex-reward"]
# nvidia-smi rounds to 1 MiB, and the driver hands out pages of 2.
DRIVER_GROWTH_MIB = 4
# The two processes need not have loaded quite the same kernels.
DRIVER_TOTAL_MIB = 32
# A card's clock follows its load. Timing only the launch would be off by 90% or more.
TIME_TOLERANCE = 0.15
LAUNCHES_PER_KERNEL = 10

# The allocator rounds the small tensor up, and packs four of the large ones in a segment.
PLANTED_LINE = "kept.append(torch.ones(5 * 2**18, device=device))"
LEAK = Workload(
    "leak",
    setup="kept = []\nsmall = []",
    step=f"""scratch = torch.zeros(5 * 2**18, device=device) + 1
{PLANTED_LINE}
small.append(torch.ones(1000, device=device))""",
    iterations=100,
)
MATMUL = Workload(
    "matmul",
    setup="a = torch.randn(4096, 4096, device=device)",
    step="b = torch.mm(a, a)",
    iterations=30,
)
TRAINING = Workload(
    "training",
    setup="""model = nn.Sequential(
    nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2),
    nn.Conv2d(16, 32, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10),
).to(device)
optimizer = torch.optim.Adam(model.parameters())""",
    step="""x = torch.randn(16, 3, 32, 32).to(device)
y = torch.randint(10, (16,)).to(device)
optimizer.zero_grad()
with torch.autocast("cuda", dtype=torch.float16):
    loss = F.cross_entropy(model(x), y)
loss.backward()
optimizer.step()""",
    iterations=300,
)
SHAPES = replace(
    TRAINING,
    name="shapes",
    step=TRAINING.step.replace("(16, 3, 32, 32)", "(16, 3, 24 + i * 7 % 40, 32)"),
    iterations=600,
)
PINNED = Workload(
    "pinned",
    setup="kept = []",
    step="""x = torch.ones(4096).pin_memory()
kept.append(x.to(device, non_blocking=True))
assert kept[-1].to("cpu", non_blocking=True).is_pinned()""",
    iterations=100,
)
# PyTorch compiles this kernel when it is first called.
COMPILED = Workload("compiled", "", "y = torch.lgamma(torch.ones(16, device=device))", 20)
FILLING = Workload(
    "filling",
    setup="kept = []",
    step="kept.append(torch.empty(chunk_bytes, dtype=torch.uint8, device=device))",
    iterations=40,
)


def verdict(outcome: dict[str, Any]) -> str:
    return " in ".join(filter(None, [outcome["verdict"], outcome.get("layer")]))


def line_of_growth(case: dict[str, Any]) -> int | None:
    return next((site["line"] for site in case["allocated_at"]), None)


def holder(case: dict[str, Any]) -> str | None:
    return next((held["name"] for held in case["held_by"]), None)


def five_cases(bench: Bench) -> Iterator[Row]:
    cases = bench.torchleak("five", [])["cases"]
    yield same("built-in scenarios", sorted({case["scenario"] for case in cases}), FIVE_CASES)
    for case in cases:
        name = f"{case['scenario']}, {case['variant']}"
        if case["status"] != "measured":
            excused = case["cause"] == "missing_operator"
            yield (not_checked if excused else failed)(name, str(case["reason"]))
            continue
        on_cpu = case["scenario"] == "cholesky-cpu" or case["variant"] == "cpu"
        device = "cpu" if on_cpu else bench.device
        met = case["expectation_met"] and case["device"] == device
        ours = f"{verdict(case)} on {case['device']}"
        expected = f"{verdict(case['expected'])} on {device}"
        yield Row(name, ours, expected, "its `expect`", PASS if met else FAIL)


def planted_leak(bench: Bench) -> Iterator[Row]:
    run = bench.run(LEAK)
    case, last = run.measured(), LEAK.iterations - 1
    # The first iteration loads kernels, and leaves the scratch tensor's block in the cache.
    sampled = [iteration for iteration in run.series("device_driver") if iteration > 0]
    ends = [sampled[0], sampled[-1]] if len(sampled) > 1 else []
    theirs = bench.reference("memory", LEAK, ask_driver_at=ends)

    yield same("leak: verdict", verdict(case), "leak in device_tensor")
    rate = (theirs["device_tensor"][last] - theirs["device_tensor"][1]) / (last - 1)
    yield near("leak: growth an iteration", case["growth"].get("device_tensor"), rate, 0.5, "B")
    for layer, function in [("device_tensor", "allocated"), ("device_reserved", "reserved")]:
        ours, curve = run.series(layer), theirs[layer]
        name = f"leak: `{layer}` against `memory_{function}`"
        yield near(f"{name}, growth", ours[last] - ours[0], curve[last] - curve[0], 0, "B")
        equal = sum(ours.get(iteration) == value for iteration, value in enumerate(curve))
        yield near(f"{name}, equal samples", equal, LEAK.iterations, 0, "")
    for figure in ["peak_allocated_bytes", "inactive_split_bytes"]:
        yield near(f"leak: `{figure}`", case["gpu"][figure], theirs[figure], 0, "B")

    line = LEAK.toml().splitlines().index(PLANTED_LINE) + 1
    yield same("leak: line", line_of_growth(case), line)
    yield same("leak: holder", holder(case), "kept")
    yield from driver_memory(run, ends, theirs["driver"])
    yield from versions(bench, run)


def driver_memory(run: Run, ends: list[int], theirs: list[dict[str, int]]) -> Iterator[Row]:
    name = "leak: `device_driver` against nvidia-smi"
    reading = run.case["gpu"]["driver_reading"]
    if not ends:
        yield failed(name, f"fewer than two samples; {reading['scope']}: {reading['reason']}")
        return
    scope = next((s for s in ("process", "card") if all(s in sample for sample in theirs)), None)
    if scope is None:
        yield not_checked(name, "nvidia-smi gives no figure for this card")
        return
    our_first, our_last = (run.series("device_driver")[iteration] / MIB for iteration in ends)
    first, last = (sample[scope] / MIB for sample in theirs)
    yield near(f"{name}, growth", our_last - our_first, last - first, DRIVER_GROWTH_MIB, "MiB")
    if scope == "process":
        yield same("leak: whose memory `device_driver` is", reading["scope"], scope)
        yield near(f"{name}, total", our_last, last, DRIVER_TOTAL_MIB, "MiB")
    else:
        yield not_checked(f"{name}, total", "nvidia-smi shows only the whole card")


def versions(bench: Bench, run: Run) -> Iterator[Row]:
    manifest, theirs = run.manifest(), bench.machine
    gpu = manifest["torch"][0]["gpu"]
    yield same("manifest: GPU", gpu["name"], theirs["name"])
    yield same("manifest: CUDA", gpu["cuda"], theirs["cuda"])
    yield same("manifest: cuDNN", gpu["cudnn"], theirs["cudnn"])
    if theirs["driver"]:
        yield same("manifest: driver", manifest["machine"]["gpu_driver"], theirs["driver"])
    else:
        yield not_checked("manifest: driver", "nvidia-smi does not list this card")


def timings(bench: Bench) -> Iterator[Row]:
    run = bench.run(MATMUL)
    step_seconds = run.measured()["seconds_per_iteration"]
    theirs = bench.reference("timing", MATMUL)
    if theirs["device"] < LAUNCHES_PER_KERNEL * theirs["launch"]:
        yield not_checked("matmul: times", "the kernel is too short to tell from its launch")
        return
    figures = {"time an iteration": step_seconds}
    kernel = next((row for row in run.rows("kernels.csv") if row["kernel"] == "aten::mm"), {})
    for column in ["device_self_seconds", "device_total_seconds"]:
        seconds = float(kernel[column]) / int(kernel["calls"]) if kernel.get(column) else None
        figures[f"`{column}` a call"] = seconds
    for figure, seconds in figures.items():
        ours, events = seconds and seconds * 1000, theirs["device"] * 1000
        name = f"matmul: {figure} against CUDA events"
        yield near(name, ours, events, events * TIME_TOLERANCE, "ms")


def clean_training(bench: Bench) -> Iterator[Row]:
    run = bench.run(TRAINING)
    case, middle, last = run.measured(), TRAINING.iterations // 2, TRAINING.iterations - 1
    yield same("training: verdict", case["verdict"], "flat")
    for layer in ["tensor", "heap", "device_tensor"]:
        yield near(f"training: `{layer}` an iteration", case["growth"].get(layer), 0, 1, "B")
    ours = run.series("device_tensor")
    theirs = bench.reference("memory", TRAINING, ask_driver_at=[])["device_tensor"]
    name = "training: `device_tensor` against `memory_allocated`, growth in the second half"
    yield near(name, ours[last] - ours[middle], theirs[last] - theirs[middle], 0, "B")


def out_of_memory(bench: Bench) -> Iterator[Row]:
    chunk_bytes = bench.machine["memory_bytes"] // (FILLING.iterations // 2)
    workload = replace(FILLING, setup=f"{FILLING.setup}\nchunk_bytes = {chunk_bytes}")
    run = bench.run(workload)
    theirs = bench.reference("memory", workload, ask_driver_at=[])["out_of_memory_at"]
    yield same("out of memory: cause", run.case["cause"], "device_out_of_memory")
    ours = run.case["gpu"]["out_of_memory_at"]
    yield same("out of memory: iteration", ours, theirs)
    yield same("out of memory: samples kept", len(run.series("device_tensor")), ours)


def watched_training(bench: Bench) -> Iterator[Row]:
    case = bench.watch("clean").measured()
    yield same("watch, cuDNN training: verdict", case["verdict"], "flat")
    yield near("watch, cuDNN training: growth", case["growth"].get("device_tensor"), 0, 1, "B")


def line_in(program: str) -> int:
    lines = PROGRAMS.read_text().splitlines()
    return next(at for at, text in enumerate(lines, 1) if text.endswith(f"# {program}"))


def watched_leaks(bench: Bench) -> Iterator[Row]:
    """Freeing what these keep would call CUDA, or they allocate on another thread."""
    for program in ["pinned", "to_host", "other_thread", "record_stream", "profiled"]:
        case = bench.watch(program).measured()
        leak = "leak in tensor" if program == "to_host" else "leak in device_tensor"
        ours = verdict(case), case["bytes_per_iteration"], line_of_growth(case), holder(case)
        yield same(f"watch, {program}", ours, (leak, 16384.0, line_in(program), "history"))


def watched_without_a_loop(bench: Bench) -> Iterator[Row]:
    case = bench.watch("no_loop").measured()
    ours = verdict(case), line_of_growth(case), holder(case)
    yield same("watch, no_loop", ours, ("leak in device_tensor", line_in("no_loop"), "history"))


def python_engine(bench: Bench) -> Iterator[Row]:
    case = bench.run(replace(LEAK, name="python-leak", engine="python")).measured()
    ours = verdict(case), case["bytes_per_iteration"], holder(case)
    # 5 MiB, and 4,000 B in blocks of 512.
    yield same("python engine: leak", ours, ("leak in device_tensor", 5.0 * MIB + 4096, "kept"))
    case = bench.run(replace(TRAINING, name="python-training", engine="python")).measured()
    yield same("python engine: training", case["verdict"], "flat")


def pinned_copies(bench: Bench) -> Iterator[Row]:
    case = bench.run(PINNED).measured()
    yield same("pinned copies", (verdict(case), holder(case)), ("leak in device_tensor", "kept"))


def compiled_kernel(bench: Bench) -> Iterator[Row]:
    yield same("a kernel compiled at run time", bench.run(COMPILED).measured()["verdict"], "flat")


def varying_shapes(bench: Bench) -> Iterator[Row]:
    case = bench.run(SHAPES).measured()
    outcome = PASS if case["verdict"] in ("flat", "plateau") else FAIL
    yield Row("varying shapes: verdict", verdict(case), "flat or plateau", "", outcome)


def leak_with(bench: Bench, name: str, setting: str) -> tuple[dict[str, Any], Row]:
    workload = replace(LEAK, name=name, variables={"PYTORCH_CUDA_ALLOC_CONF": setting})
    case = bench.run(workload).measured()
    curve = bench.reference("memory", workload, ask_driver_at=[])["device_tensor"]
    rate, ours = (curve[-1] - curve[1]) / (len(curve) - 2), case["growth"].get("device_tensor")
    return case, near(f"{name}: growth an iteration", ours, rate, 0.5, "B")


def expandable_segments(bench: Bench) -> Iterator[Row]:
    case, growth = leak_with(bench, "expandable_segments", "expandable_segments:True")
    yield growth
    yield same("expandable_segments: holder", holder(case), "kept")


def cuda_malloc_async(bench: Bench) -> Iterator[Row]:
    """It reports no blocks, so no cause may be named."""
    case, growth = leak_with(bench, "cudaMallocAsync", "backend:cudaMallocAsync")
    yield growth
    watched = bench.watch("pinned", PYTORCH_CUDA_ALLOC_CONF="backend:cudaMallocAsync").measured()
    for name, found in [("cudaMallocAsync", case), ("watch, cudaMallocAsync", watched)]:
        ours = verdict(found), [finding["kind"] for finding in found["findings"][:1]]
        yield same(f"{name}: finding", ours, ("leak in device_tensor", ["unexamined"]))


# First what a stand-in cannot show, and what most users meet. Filling the card comes last.
CHECKS = [
    planted_leak,
    watched_training,
    clean_training,
    watched_leaks,
    five_cases,
    python_engine,
    watched_without_a_loop,
    varying_shapes,
    pinned_copies,
    compiled_kernel,
    timings,
    expandable_segments,
    cuda_malloc_async,
    out_of_memory,
]

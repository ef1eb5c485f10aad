"""The part of an exported script that measures. It shares no variable with the scenario."""

from typing import Iterator


def measured_iterations(count: int, limited: bool = False) -> Iterator[int]:
    """Yields 0 to count - 1 and prints how memory grows. If limited, ends after 30 s or 1 GiB."""
    import array, ctypes, gc, mmap, sys, time
    import torch

    class MallocInfo(ctypes.Structure):
        names = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
        _fields_ = [(name, ctypes.c_size_t) for name in names.split()]

    def memory() -> "dict[str, int]":
        gc.collect()  # uncollected garbage and Python's own caches are not leaks
        if sys.version_info >= (3, 13):
            sys._clear_internal_caches()
        else:
            sys._clear_type_cache()
        used = {"Python objects": sys.getallocatedblocks()}
        if sys.platform == "linux":
            libc = ctypes.pythonapi
            if hasattr(libc, "mallinfo2"):  # glibc 2.33; unlike RSS, it shows a leak of a few bytes
                libc.mallinfo2.restype = MallocInfo
                info = libc.mallinfo2()
                used["malloc bytes"] = info.uordblks + info.hblkhd
            with open("/proc/self/statm") as statm:
                used["RSS bytes"] = int(statm.read().split()[1]) * mmap.PAGESIZE
        elif sys.platform == "darwin":
            import resource

            used["peak RSS bytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        if torch.cuda.is_available():
            used["CUDA allocated"] = torch.cuda.memory_allocated()
            used["CUDA reserved"] = torch.cuda.memory_reserved()
        return used

    # Room for every sample is made now, so that measuring adds no growth of its own.
    marks = sorted({(count * part + 19) // 20 for part in range(21)})
    series = {name: array.array("q", marks) for name in memory()}
    seconds = array.array("d", [0] * len(marks))
    print("iteration" + "".join(f"{name:>17}" for name in series))
    for row in range(len(marks)):
        started = time.perf_counter()
        yield from range(marks[max(row - 1, 0)], marks[row])
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        seconds[row] = time.perf_counter() - started
        for name, value in memory().items():
            series[name][row] = value
        if row % 2 == 0 or marks[row] == count:
            print(f"{marks[row]:9}" + "".join(f"{s[row]:17,}" for s in series.values()), flush=True)
        grown = max(samples[row] - samples[1] for samples in series.values())
        if limited and row >= 2 and (sum(seconds) > 30 or grown > 2**30):
            break

    # The first half is warm-up. A straight line is fitted to the rest.
    rows = range(row // 2, row + 1)
    first, last, middle = marks[rows[0]], marks[row], sum(marks[r] for r in rows) / len(rows)
    spread = sum((marks[r] - middle) ** 2 for r in rows)
    print(f"\nGrowth per iteration, from iteration {first} to {last}:")
    for name, samples in series.items():
        mean = sum(samples[r] for r in rows) / len(rows)
        points = [(marks[r] - middle, samples[r] - mean) for r in rows]
        slope = sum(x * y for x, y in points) / spread
        scatter = sum((y - slope * x) ** 2 for x, y in points) / max(len(rows) - 2, 1)
        error = f" +- {2 * (scatter / spread) ** 0.5:,.1f}" if len(rows) > 2 else ""
        print(f"  {name:16}{slope:+16,.1f}{error:16}{slope * (last - first):+16,.0f} in all")
    print(f"Time per iteration: {sum(seconds[rows[1] :]) / (last - first) * 1e6:,.1f} us")

"""Programs that must behave the same under `watch` as without it. The argument names one.

Most call `leak`, so that a search for holders runs while they do the thing that it could disturb.
"""

import os
import sys
import time

kept = []


def leak(iterations=60, make=lambda: bytes(20_000), pause=0.0):
    for _ in range(iterations):
        kept.append(make())
        sys.audit("torchleak.step")
        if pause:
            time.sleep(pause)


def mark(name):
    """Only the program's own process should get here, and each time only once."""
    with open(name, "a") as file:
        file.write("x")


def plain():
    leak()
    print("done", sys.argv[1:], sys.flags.isolated, sys.path[0] == os.getcwd())


# ---- Code of the program's that a search must not run ----


def finalizers():
    import gc

    class Item:
        def __init__(self):
            self.me, self.data = self, bytes(9000)

        def __del__(self):
            mark("finalized")

    gc.disable()
    leak(make=lambda: (Item(), bytes(20_000))[1], pause=0.002)
    print(os.path.exists("finalized"))
    os._exit(0)


def temporary_files():
    import tempfile

    leak(make=lambda: (tempfile.NamedTemporaryFile(dir="."), bytes(20_000)), pause=0.002)  # noqa: SIM115
    time.sleep(0.2)
    print(sum(os.path.exists(file.name) for file, _ in kept))
    kept[:] = [data for file, data in kept if not file.close()]


def weak_references():
    import weakref

    class Item(list):
        pass

    def make():
        item = Item([bytes(20_000)])
        weakref.finalize(item, mark, "finalized").atexit = False
        return item

    leak(make=make, pause=0.002)


def thread_locals():
    import threading

    class Connection:
        def __del__(self):
            mark("closed")

    local, ready, done = threading.local(), threading.Event(), threading.Event()

    def hold():
        local.connection = Connection()
        ready.set()
        done.wait()

    thread = threading.Thread(target=hold)
    thread.start()
    ready.wait()
    leak(pause=0.002)
    done.set()
    thread.join()


def special_methods():
    def marking(name):
        return lambda *_: mark(name) or 1

    names = ["__getattr__", "__len__", "__iter__", "__repr__", "__eq__", "__bool__", "__sizeof__"]
    meta = type("Meta", (type,), {"__getattribute__": marking("class"), "__eq__": marking("eq")})
    members = {name: marking(name) for name in names}
    members.update(__class__=property(marking("property")), __hash__=object.__hash__)
    nosy = meta("Nosy", (), members)
    leak(make=lambda: {nosy(): bytes(20_000)})


def lazy_modules():
    class Lazy(type(sys)):
        def __getattribute__(self, name):
            mark("touched")
            raise AttributeError(name)

    sys.modules["lazy"], sys.modules["nothing"] = Lazy("lazy"), None
    leak()
    del sys.modules["lazy"]


def patched_functions():
    import builtins
    import gc
    import json

    write, calls = sys.stdout.write, []
    originals = [(builtins, name) for name in ["open", "isinstance", "id", "sorted", "any"]]
    originals += [(os, name) for name in ["getpid", "kill", "pipe", "stat", "getcwd", "fork"]]
    originals += [(time, "monotonic"), (json, "dumps"), (gc, "disable"), (gc, "isenabled")]
    originals = [(owner, name, getattr(owner, name)) for owner, name in originals]
    for owner, name, _ in originals:
        setattr(owner, name, lambda *_, name=name, **__: calls.append(name))
    exec(compile("leak()", __file__ + ".other", "exec"))
    for owner, name, original in originals:
        setattr(owner, name, original)
    write(f"{calls}\n")


def fork_hooks():
    hooks = {when: lambda when=when: mark(when) for when in ["before", "after_in_child"]}
    os.register_at_fork(after_in_parent=lambda: mark("after_in_parent"), **hooks)
    leak(pause=0.002)


def exit_handlers():
    import atexit

    atexit.register(mark, "exited")
    atexit.register(print, "goodbye")
    leak()


def slow_exit():
    """Its child has no iterations, so checks come by the clock, and during the handler too."""
    import subprocess

    code = "import atexit, time; atexit.register(lambda: [[time.sleep(0.01)] for _ in range(60)])"
    subprocess.run([sys.executable, "-c", code], check=True)
    # A child's memory counts until `watch` has seen it end.
    time.sleep(0.2)
    leak()


def buffered_file():
    with open("log", "w") as log:
        log.write("written once")
        leak(pause=0.002)


def own_standard_module():
    with open("json.py", "w") as file:
        file.write("NAME = 'mine'")
    sys.dont_write_bytecode = True
    sys.path_importer_cache.clear()
    import json

    leak()
    print(json.NAME)


# ---- Processes, signals and files ----


def no_children():
    children = set()
    for _ in range(60):
        leak(1)
        for pid in filter(str.isdigit, os.listdir("/proc")):
            try:
                with open(f"/proc/{pid}/stat") as stat:
                    parent = stat.read().rpartition(")")[2].split()[1]
            except (OSError, IndexError):
                continue
            children.update([pid] * (int(parent) == os.getpid()))
    print(children)
    try:
        os.wait()
    except ChildProcessError:
        print("nobody to wait for")


def child_signals():
    import signal

    signal.signal(signal.SIGCHLD, lambda *_: print("SIGCHLD"))
    leak(pause=0.002)
    print(signal.pthread_sigmask(signal.SIG_BLOCK, []), signal.getitimer(signal.ITIMER_REAL))


def group_signals():
    import signal

    os.setpgid(0, 0)
    signal.signal(signal.SIGUSR1, lambda *_: mark("signalled"))
    leak(make=lambda: os.killpg(0, signal.SIGUSR1) or bytes(20_000))


def timeouts():
    """A handler's exception arrives wherever the program is, even in a collection or the agent."""
    import gc
    import signal

    def expire(number, frame):
        raise TimeoutError

    signal.signal(signal.SIGALRM, expire)
    code, caught = compile("pass", __file__, "exec"), 0
    for number in range(40):
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.002)
            for _ in range(2000):
                gc.collect() if number % 2 else [exec(code) for _ in range(50)]
        except TimeoutError:
            caught += 1
    leak()
    print(caught)


def closed_pipe():
    import select

    for _ in range(60):
        reading, writing = os.pipe()
        leak(1)
        os.close(writing)
        print(select.select([reading], [], [], 20)[0] == [reading], end=" ")
        os.close(reading)


def file_numbers():
    leak()
    print(os.open(os.devnull, os.O_RDONLY))


def closed_files():
    leak(30)
    os.closerange(3, 1000)
    leak(30)


def no_files_left():
    import resource

    leak(30)
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    leak(30)
    print("done")


def little_address_space():
    import resource

    leak(30)
    with open("/proc/self/statm") as statm:
        used = int(statm.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (16 << 20),) * 2)
    leak(30)
    print("done")


def cleared_environment():
    os.environ.clear()
    os.chdir("/")
    leak()


def forked_children():
    for code in range(3):
        if not (child := os.fork()):
            os._exit(code)
        print(os.waitpid(child, 0)[1] >> 8)
        leak(20)


def process_pools():
    import gc
    import multiprocessing
    from multiprocessing import resource_tracker

    for method in ["fork", "spawn"]:
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.map(abs, [-1, -2]))
            leak(30)
    # The tracker would outlive the program, and complains of semaphores that are still open.
    del pool
    gc.collect()
    resource_tracker._resource_tracker._stop()


def subprocesses():
    import subprocess

    leak()
    print(subprocess.run("echo child; exit 4", shell=True, stdout=subprocess.PIPE))


def replaced_by_exec():
    leak()
    os.execv("/bin/sh", ["sh", "-c", "echo replaced; exit 5"])


def busy_threads():
    import threading
    import zlib

    def work():
        results.append(sum(len(zlib.compress(bytes(n * 500))) for n in range(600)))

    results, threads = [], [threading.Thread(target=work) for _ in range(3)]
    list(map(threading.Thread.start, threads))
    leak(200, pause=0.001)
    list(map(threading.Thread.join, threads))
    print(results)


def event_loop():
    import asyncio

    async def serve():
        for _ in range(60):
            leak(1)
            await asyncio.sleep(0.001)
        return "served"

    print(asyncio.run(serve()))


def shared_mapping():
    import mmap

    with open("shared", "w+b") as file:
        file.truncate(1 << 16)
        mapping = mmap.mmap(file.fileno(), 0)
    mapping[:5] = b"hello"
    leak(make=lambda: (memoryview(mapping), bytes(20_000)))


def database():
    import sqlite3

    with sqlite3.connect("rows.db") as connection:
        connection.execute("create table rows (n)")
        leak(make=lambda: (connection.execute("insert into rows values (1)"), bytes(20_000)))
    print(connection.execute("select count(*) from rows").fetchall())


# ---- Endings ----


def exit_code():
    leak()
    sys.exit(7)


def exception():
    leak()
    raise KeyError("the program's own")


def interrupt():
    import signal

    leak()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(20)


def killed():
    leak()
    os.kill(os.getpid(), 9)


# ---- The interpreter's own machinery ----


def recursion_limit():
    def deepest():
        try:
            return deepest() + 1
        except RecursionError:
            for _ in range(40):
                kept.append(b"x" * len(kept) + b"y" * 20_000)
                sys.audit("torchleak.step")
            return 0

    print(deepest())
    leak()


def tracer():
    events, code = [], compile("leak()", __file__, "exec")
    sys.settrace(lambda frame, event, _: events.append(frame.f_code.co_name))
    exec(code)
    sys.settrace(None)
    print(len(events), sorted(set(events)))


def profiler():
    import cProfile

    profile = cProfile.Profile().run("leak()")
    print(sorted(e.code.co_name for e in profile.getstats() if not isinstance(e.code, str)))


def debugger():
    import io
    import pdb

    commands = io.StringIO("step\n" * 150 + "continue\n")
    session = pdb.Pdb(stdin=commands, stdout=sys.stdout, nosigint=True, readrc=False)
    session.use_rawinput = False
    session.run("leak(make=lambda: exec('') or bytes(20_000))", globals())


def traced_allocations():
    import gc
    import tracemalloc

    tracemalloc.start()
    leak()
    gc.collect()
    print(tracemalloc.get_traced_memory()[0] // 100_000, tracemalloc.get_object_traceback(kept[-1]))


def collector_settings():
    import gc

    gc.freeze()
    gc.set_threshold(5000)
    leak()
    print(gc.isenabled(), gc.get_threshold()[0], gc.garbage)


def audit_hook():
    events = []
    sys.addaudithook(lambda event, _: events.append(event))
    leak()
    print(set(events))


def subinterpreter():
    import _interpreters

    other = _interpreters.create()
    code = "import sys, json\nsys.audit('torchleak.step')\nprint(len([*map(bytes, range(999))]))"
    print(_interpreters.exec(other, code), flush=True)
    leak()
    _interpreters.destroy(other)


# ---- With PyTorch and other packages ----


def spilled_activations():
    import torch

    class Spilled:
        count = 0

        def __init__(self, value):
            Spilled.count += 1
            self.path = f"{Spilled.count}.pt"
            torch.save(value, self.path)

        def __del__(self):
            os.remove(self.path)

    layer = torch.nn.Linear(64, 64)
    with torch.autograd.graph.saved_tensors_hooks(Spilled, lambda saved: torch.load(saved.path)):
        leak(make=lambda: layer(torch.ones(32, 64)), pause=0.002)
    time.sleep(0.2)
    sum(kept).sum().backward()
    print(layer.bias.grad[0])


def mapped_tensors():
    import tempfile

    import numpy as np

    import torch

    def make():
        file = tempfile.NamedTemporaryFile(dir=".")  # noqa: SIM115
        array = np.memmap(file, dtype="f4", mode="w+", shape=(4096,))
        array.file = file
        return torch.from_numpy(array), torch.ones(4096)

    leak(make=make, pause=0.002)
    time.sleep(0.2)
    print(len(os.listdir()))
    kept[:] = [ones for _, ones in kept]


def train(model, steps=60):
    import torch

    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(steps):
        optimizer.zero_grad()
        model(torch.randn(4, 8)).sum().backward()
        optimizer.step()
        kept.append(torch.ones(5000))


def torch_profiler():
    import torch

    with torch.profiler.profile(profile_memory=True) as profile:
        train(torch.nn.Linear(8, 8))
    print([(e.count, e.cpu_memory_usage) for e in profile.key_averages() if e.key == "aten::ones"])


def tensor_subclass():
    import torch

    class Logged(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, arguments=(), keywords=None):
            mark("dispatched")
            return super().__torch_function__(function, types, arguments, keywords)

    class Model(torch.nn.Linear):
        def parameters(self, recurse=True):
            mark("listed")
            return super().parameters(recurse)

    model = Model(8, 8)
    leak(make=lambda: model(torch.ones(600, 8)).as_subclass(Logged))


def loader_workers():
    import torch

    data = torch.arange(60 * 5000.0).view(60, 5000)
    batches = iter(torch.utils.data.DataLoader(data, num_workers=2))
    leak(make=lambda: next(batches))
    print(torch.cat(kept).equal(data))


def compiled_model():
    import torch

    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU())
    train(torch.compile(model, backend="eager", fullgraph=True))
    print(model[0].bias.sum().item())


def gevent_patches():
    from gevent import monkey

    monkey.patch_all()
    import gevent

    tasks = [gevent.spawn(leak, 30, pause=0.001) for _ in range(2)]
    print([task.value for task in gevent.joinall(tasks)])


def psutil_children():
    import psutil

    found = []
    leak(make=lambda: found.extend(psutil.Process().children(recursive=True)) or bytes(20_000))
    print(found)


def coverage_report():
    import coverage

    measure = coverage.Coverage(data_file=None)
    measure.start()
    exec(compile("leak()", __file__, "exec"))
    measure.stop()
    measure.report(show_missing=True)


def frozen_time():
    import freezegun

    with freezegun.freeze_time("2001-02-03"):
        leak()
        print(time.time())


if __name__ == "__main__":
    globals()[sys.argv[1]]()

"""A loop that other processes work for. A comment marks each line that keeps memory."""

import multiprocessing
import os
import signal
import sys
import time

KIND, ITERATIONS = sys.argv[1], 200
# The producer ends this many iterations before the loop.
LEAD = 8 if KIND == "producer" else 24
kept = []


def work():
    kept.append(bytes(100_000))  # worker


def produce(queue):
    table = bytes(30_000_000)
    for number in range(ITERATIONS):
        if KIND == "producer":
            work()
        queue.put(table[number])


def consume(context):
    queue = context.Queue(LEAD)
    producer = context.Process(target=produce, args=(queue,))
    producer.start()
    for number in range(ITERATIONS):
        queue.get()
        if number == ITERATIONS - LEAD:
            producer.join()
            time.sleep(0.1)
        if KIND == "consumer":
            kept.append(bytes(100_000))  # consumer
        sys.audit("torchleak.step")


def use_pools(context, length):
    for start in range(0, ITERATIONS, length):
        with context.Pool(2) as pool:
            for _ in range(min(length, ITERATIONS - start)):
                pool.apply(work)
                sys.audit("torchleak.step")


if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[2])
    if length := {"pool": ITERATIONS, "epochs": 20, "second-epoch": ITERATIONS - 10}.get(KIND):
        # As on a busy machine: the driver sees nothing until the loop and its workers have ended.
        os.kill(os.getppid(), signal.SIGSTOP)
        try:
            use_pools(context, length)
        finally:
            os.kill(os.getppid(), signal.SIGCONT)
    else:
        consume(context)

"""A Flask server on a loopback port, with its client in the same process."""

import functools
import http.client
import logging
import threading

import flask
from werkzeug.serving import make_server

import torch
from corpus import LEAKS, leak, run

model = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.ReLU(), torch.nn.Linear(256, 512))


def serve(handler, requests=400, threaded=False):
    logging.disable(logging.CRITICAL)
    app = flask.Flask("server")
    app.add_url_rule("/<int:number>", view_func=handler)
    server = make_server("127.0.0.1", 0, app, threaded=threaded)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for number in range(requests):
        connection = http.client.HTTPConnection("127.0.0.1", server.server_port)
        connection.request("GET", f"/{number}")
        connection.getresponse().read()
        connection.close()
    server.shutdown()


@leak("answers", "held")
def cache_of_answers():
    answers = {}

    @torch.no_grad()
    def predict(number):
        answers[number if LEAKS else number % 5] = model(torch.rand(4, 64))  # ALLOC
        return "ok"

    serve(predict)


@leak("audit", "retained_history")
def thread_for_each_request():
    audit = []

    def predict(number):
        score = model(torch.rand(4, 64)).max()  # ALLOC
        audit.append(score if LEAKS else score.item())
        return "ok"

    serve(predict, threaded=True)


@leak("failures", "traceback")
def failures_are_remembered():
    failures = []

    def check():
        with torch.no_grad():
            out = model(torch.rand(4, 64))  # ALLOC
        raise ValueError(out.shape)

    def predict(number):
        try:
            check()
        except ValueError as error:
            failures.append(error if LEAKS else type(error))
        return "failed"

    serve(predict)


@leak("embed", "function_cache")
def cached_embeddings():
    @functools.lru_cache(maxsize=None if LEAKS else 2000)
    def embed(number):
        with torch.no_grad():
            return model(torch.rand(4, 64))  # ALLOC

    serve(lambda number: str(embed(number).shape))


run(globals())

"""The part of torchleak that runs inside Python: the python engine, and `watch`'s agent.

It uses the standard library of Python 3.8 and nothing else, so it needs no installation.
"""

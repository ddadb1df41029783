import functools

import pytest

import teletensor as tt


@pytest.fixture
def counted():
    """`tt.compile`, with a list of the calls that ran the function's Python as `traces`."""

    def compile(function):
        @functools.wraps(function)
        def noted(*args, **kwargs):
            compiled.traces.append(args)
            return function(*args, **kwargs)

        compiled = tt.compile(noted)
        compiled.traces = []
        return compiled

    return compile

import functools

import pytest

import teletensor as tt


@pytest.fixture
def counted():
    """`tt.compile`, with an item in `traces` for each call that ran the function's Python."""

    def compile(function):
        @functools.wraps(function)
        def noted(*args, **kwargs):
            compiled.traces.append(len(args))
            return function(*args, **kwargs)

        compiled = tt.compile(noted)
        compiled.traces = []
        return compiled

    return compile

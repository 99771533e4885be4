import functools


def assert_shape(tensor, shape):
    assert all(want in (None, have) for have, want in zip(tensor.shape, shape))


def profiled_function(function):
    @functools.wraps(function)
    def labelled(*args, **kwargs):
        return function(*args, **kwargs)

    return labelled

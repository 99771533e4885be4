"""What the families share.

family.py       the shape of a family
running.py      the functions of the running program that were compiled from a known text
assumptions.py  whether such a function would still do what we recognised
sealing.py      calls of a whole network, in which that is asked only once
checks.py       what a layer's replacement asks of its submodules and operands
fusing.py       the calls that the layers' replacements make
constants.py    small tensors that are made once

A replacement runs only while the assumptions of its original hold, so it need not ask about
patches, subclasses or parametrizations. It gets each of the original's parameters by position. It
calls the submodules that the original calls, in that order and as often, or else checks that
nobody could tell (`can_skip`). It keeps nothing that depends on a weight. Where it can't give what
the original would, it calls the original; if it has already called a submodule, on a `Resumed`.
"""

"""The layers and operators of any fork, recognised by what they compute. See docs/forks.md.

For each kind of call, a function is traced once, rewritten, and kept as a program.

    sources, interpreter    its syntax, run on symbols; whatever has an effect is refused
    semantics, objects      what Python and the program's objects do there
    values                  the symbols, and a guard for each fact that the trace has read
    tensors, operations, movements, operators
                            torch's calls and ours, as nodes of a `graph`
    indices, factors        normal forms: where each element comes from, and of what it is a product
    resampling, activations, convolutions, modulation, matrices
                            find our operators in those forms
    writing, program        the guards and the rewritten calls, as Python
    calls, modes            choose a program for each call
    replaced                the functions that other families have replaced
"""

"""torch's linear algebra from before `torch.linalg`, with its arguments and its results."""

import collections
from typing import Optional, Tuple, TypeVar

import torch
from torch import Tensor

Pair = Tuple[Tensor, Tensor]
_Result = TypeVar("_Result", Tensor, Pair)

Eigen = collections.namedtuple("Eigen", "eigenvalues eigenvectors")
Factors = collections.namedtuple("Factors", "Q R")
Solved = collections.namedtuple("Solved", "solution LU")
Fitted = collections.namedtuple("Fitted", "solution QR")


def _into(out: Optional[_Result], result: _Result) -> _Result:
    if out is not None:
        pairs = [(out, result)] if isinstance(out, Tensor) else zip(out, result)
        for target, value in pairs:
            target.resize_(value.shape).copy_(value)
    return result


def qr(input: Tensor, some: bool = True, *, out: Optional[Pair] = None) -> Pair:
    return _into(out, Factors(*torch.linalg.qr(input, "reduced" if some else "complete")))


def cholesky(input: Tensor, upper: bool = False, *, out: Optional[Tensor] = None) -> Tensor:
    factor: Tensor = torch.linalg.cholesky(input, upper=upper)
    return _into(out, factor)


def matrix_rank(
    input: Tensor, tol: Optional[float] = None, symmetric: bool = False, *, out: None = None
) -> Tensor:
    if isinstance(tol, bool):  # `symmetric` could also come second.
        tol, symmetric = None, tol
    limits = {} if tol is None else {"atol": tol, "rtol": 0.0}
    rank: Tensor = torch.linalg.matrix_rank(input, hermitian=symmetric, out=out, **limits)
    return rank


def solve(input: Tensor, A: Tensor, *, out: Optional[Pair] = None) -> Pair:
    right = input[(None,) * (A.dim() - input.dim())]  # Or it is taken for a batch of vectors.
    return _into(out, Solved(torch.linalg.solve(A, right), torch.linalg.lu_factor(A).LU))


def symeig(
    input: Tensor, eigenvectors: bool = False, upper: bool = True, *, out: Optional[Pair] = None
) -> Pair:
    values, vectors = torch.linalg.eigh(input, "U" if upper else "L")
    return _into(out, Eigen(values, vectors if eigenvectors else input.new_empty(0)))


def eig(input: Tensor, eigenvectors: bool = False, *, out: Optional[Pair] = None) -> Pair:
    """In real numbers: a conjugate pair of vectors is its real part and its imaginary part."""
    values, vectors = torch.linalg.eig(input)
    if not input.is_complex():
        vectors = torch.where(values.imag < 0, -vectors.imag, vectors.real)
        values = torch.view_as_real(values)
    return _into(out, Eigen(values, vectors if eigenvectors else input.new_empty(0)))


def lstsq(input: Tensor, A: Tensor, *, out: Optional[Pair] = None) -> Pair:
    """The rows after the solution's hold the residuals, in the basis of the factorisation."""
    right, (rows, columns) = input.reshape(len(input), -1), A.shape
    if rows < columns:
        return _into(out, Fitted(torch.linalg.pinv(A) @ right, torch.geqrf(A.T)[0].T))
    packed, scales = torch.geqrf(A)
    turned = torch.ormqr(packed, scales, right, transpose=True)
    solution = torch.linalg.solve_triangular(packed[:columns], turned[:columns], upper=True)
    return _into(out, Fitted(torch.cat([solution, turned[columns:]]), packed))

"""The financial functions that NumPy once had, on its arrays. Money that is paid out is negative.

`rate` is the interest for each of `nper` periods. `when` says whether payments fall at a period's "end" or "begin".
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike


def _growth(rate: ArrayLike, nper: ArrayLike, when: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """What one unit now, and one unit in every period, have become at the end."""
    interest, is_early = np.asarray(rate, np.float64), np.isin(np.asarray(when).astype(str), ("begin", "1"))
    of_sum = np.power(1 + interest, nper)
    of_payments = np.where(interest == 0, nper, (of_sum - 1) / np.where(interest == 0, 1, interest))
    return of_sum, of_payments * (1 + interest * is_early)


def pv(rate: ArrayLike, nper: ArrayLike, pmt: ArrayLike, fv: ArrayLike = 0, when: ArrayLike = "end") -> np.ndarray:
    of_sum, of_payments = _growth(rate, nper, when)
    return -(of_payments * pmt + fv) / of_sum


def pmt(rate: ArrayLike, nper: ArrayLike, pv: ArrayLike, fv: ArrayLike = 0, when: ArrayLike = "end") -> np.ndarray:
    of_sum, of_payments = _growth(rate, nper, when)
    return -(of_sum * pv + fv) / of_payments


def ppmt(
    rate: ArrayLike, per: ArrayLike, nper: ArrayLike, pv: ArrayLike, fv: ArrayLike = 0, when: ArrayLike = "end"
) -> np.ndarray:
    """The part of payment number `per` that is not interest."""
    payment, delay = pmt(rate, nper, pv, fv, when), _growth(rate, 1, when)[1]
    of_sum, of_payments = _growth(rate, np.subtract(per, 1), when)
    interest = -(of_sum * pv + of_payments * payment) * rate / delay
    return payment - np.where((delay != _growth(rate, 1, "end")[1]) & np.equal(per, 1), 0, interest)


def rate(
    nper: ArrayLike, pmt: ArrayLike, pv: ArrayLike, fv: ArrayLike, when: ArrayLike = "end", guess: float | None = None,
    tol: float | None = None, maxiter: int = 100,
) -> np.ndarray:  # fmt: skip
    """The interest at which all the money balances, by Newton's method. It is NaN where that finds none."""

    def balance(interest: np.ndarray) -> np.ndarray:
        of_sum, of_payments = _growth(interest, nper, when)
        return of_sum * pv + of_payments * pmt + fv

    found, step, nudge = np.asarray(0.1 if guess is None else guess), np.inf, 1e-7
    for _ in range(maxiter):
        step = balance(found) * nudge / (balance(found + nudge) - balance(found))
        found = found - step
        if np.all(abs(step) < (tol or 1e-6)):
            break
    return np.where(abs(step) < (tol or 1e-6), found, np.nan)


def npv(rate: float, values: ArrayLike) -> np.ndarray:
    flows = np.asarray(values)
    return np.tensordot((1.0 + rate) ** -np.arange(len(flows)), flows, 1)


def mirr(values: ArrayLike, finance_rate: float, reinvest_rate: float) -> np.ndarray | float:
    gains, costs = npv(reinvest_rate, np.maximum(values, 0)), -npv(finance_rate, np.minimum(values, 0))
    return (gains / costs) ** (1 / (np.size(values) - 1)) * (1 + reinvest_rate) - 1 if gains and costs else np.nan

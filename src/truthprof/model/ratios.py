"""One side's mean over the other's, from pairs of runs, with an interval that early stopping does not spoil.

The risk of missing the truth is spent in two halves. One covers all looks at the runs so far, however many there
are. The other covers a single last look, whose time must not depend on which side is ahead.
"""

import math

from truthprof.model.arrays import Floats
from truthprof.model.statistics import Estimate, student

FEWEST_PAIRS = 3
UNBOUNDED = 0.0, math.inf
_HALF_THE_RISK = 0.025
#: The precision of the prior on the effect in standard deviations. It makes 20 to 200 pairs about the best served.
_PRIOR = 4


def ratio_of_means(a: Floats, b: Floats, last_look: bool) -> Estimate:
    """`a` and `b` are in pairs, so what slows both runs of a pair alike cancels."""
    ratio, pairs = float(b.mean() / a.mean()), len(a)
    if pairs < FEWEST_PAIRS:
        return Estimate(ratio, *UNBOUNDED)
    errors = student(1 - _HALF_THE_RISK / 2, pairs - 1) if last_look else _errors_at_any_look(pairs)
    if math.isinf(errors):
        return Estimate(ratio, *UNBOUNDED)
    # The standard error of the ratio's logarithm, by the delta method.
    differences = b / b.mean() - a / a.mean()
    factor = math.exp(errors * float(differences.std(ddof=1)) / math.sqrt(pairs))
    return Estimate(ratio, ratio / factor, ratio * factor)


def _errors_at_any_look(pairs: int) -> float:
    """The value of Student's t at which the Bayes factor of a normal prior on the effect reaches 1 / risk.

    With no effect, that factor is a martingale. So by Ville's inequality it ever gets there only at that risk.
    """
    left = (_HALF_THE_RISK**2 * _PRIOR / (pairs + _PRIOR)) ** (1 / pairs)
    explained = (1 - left) * (pairs + _PRIOR) / pairs
    return math.sqrt((pairs - 1) * explained / (1 - explained)) if explained < 1 else math.inf

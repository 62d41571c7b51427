"""How often `compare` errs. Run it: python -m scripts.campaigns.compare"""

import random
from statistics import fmean

from appliance.judge.ratio import Noise, interval, verdict
from appliance.results.model import Row
from tests.fakes.runs import measured

ROWS = 36


def simulate(launches: int, offset: float, trials: int) -> tuple[float, float]:
    """The share of comparisons of equal machines with any row faster or slower, and of 10% losses caught."""
    noise = random.Random(launches)

    def side(mean: float) -> Row:
        rates = [noise.gauss(mean, offset * mean) for _ in range(launches)]
        return measured(perf=fmean(rates), launches=rates)

    def judged(loss: float) -> str:
        base, other = side(1), side(1 - loss)
        return verdict(interval(other.perf / base.perf, Noise.of(base), Noise.of(other)), margin_pct=2)

    alarms = [bool({judged(0) for _ in range(ROWS)} & {"slower", "faster"}) for _ in range(trials)]
    return fmean(alarms), fmean(judged(0.1) == "slower" for _ in range(trials))


if __name__ == "__main__":
    for case in ((1, 0.01), (3, 0.015), (1, 0.015)):
        print(
            "{} launches, offsets of {:.1%}: false alarms {:.1%}, caught {:.1%}".format(
                *case, *simulate(*case, 10_000)
            )
        )

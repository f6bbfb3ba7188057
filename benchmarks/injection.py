"""Whether the CMS and ATLAS examples recover an injected signal, on fresh data and simulation each time.

python benchmarks/injection.py [samples, default 25]
"""

import re
import sys
import tempfile
from pathlib import Path

import numpy as np

import sideband as sb
from sideband.demo.making import make_demo

STRENGTH = 4


def main(samples=25):
    for kind in ("cms", "atlas"):
        fits = []
        for seed in range(samples):
            with tempfile.TemporaryDirectory() as scratch:
                job = make_demo(kind, Path(scratch), STRENGTH, seed)
                job.write_text(re.sub(r"  blind: .*\n", "", job.read_text()))
                fit = sb.run(job).fit
            fits.append((fit.values["mu"], fit.errors["mu"]))
        values, errors = np.transpose(fits)
        pulls = (values - STRENGTH) / errors
        print(f"{kind}: mean strength {values.mean():.2f} ± {values.std(ddof=1) / np.sqrt(samples):.2f} for {STRENGTH}")
        print(f"  pulls {pulls.mean():+.2f}, width {pulls.std(ddof=1):.2f}")
        print(f"  {np.sum(np.abs(pulls) < 1)} of {samples} lie within their error", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

"""Never runs the same code or the same stack twice, so that every table in the recorder keeps growing.

new_code.py SECONDS
"""

import itertools
import sys
import time

end = time.monotonic() + float(sys.argv[1])
for serial in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count()):
    calls = "".join(f"def f{serial}_{level + 1}(): f{serial}_{level}()\n" for level in range(20))
    exec(f"def f{serial}_0(): sum(range(100_000))\n{calls}f{serial}_20()", {})

"""Run a command that prints a JSON object, and add its peak memory and its seconds to that."""

import json
import resource
import subprocess
import sys
import time

started = time.perf_counter()
printed = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE).stdout
megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3
seconds = time.perf_counter() - started
print(json.dumps(json.loads(printed) | {"megabytes": megabytes, "seconds": seconds}))

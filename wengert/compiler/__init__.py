"""From Python functions to running code: the frontend, the pipeline, the backends and the decorators."""

import time

IMPORTED_AT = time.time()

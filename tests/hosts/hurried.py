"""`pipeline.run` with small pieces to ingest, and less patience with a frozen worker.

With --impatient, it also gives up on the object store at once.
"""

import os
import sys

import s3fs

from pipeline import run
from pipeline.cluster import heartbeats
from pipeline.data.parsing.formats import reader
from pipeline.system import retries

if __name__ == "__main__":
    reader.PIECE_BYTES = 600_000
    heartbeats.LOOK_SECONDS, heartbeats.SILENT_SECONDS = 1.0, 2.0
    if "--impatient" in sys.argv:
        sys.argv.remove("--impatient")
        retries.PAUSES, s3fs.S3FileSystem.retries, os.environ["AWS_MAX_ATTEMPTS"] = (), 1, "1"
    sys.exit(run.main())

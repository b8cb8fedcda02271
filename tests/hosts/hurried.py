"""`pipeline.run` with small pieces to ingest, and less patience with a frozen worker."""

import sys

from pipeline import run
from pipeline.cluster import frozen
from pipeline.data.parsing.formats import reader

PIECE_BYTES = 600_000

if __name__ == "__main__":
    reader.PIECE_BYTES = PIECE_BYTES
    frozen.LOOK_SECONDS, frozen.SILENT_SECONDS = 1.0, 2.0
    sys.exit(run.main())

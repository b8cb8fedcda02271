from pipeline.data.ingest import here
from pipeline.data.source import Source


def loaded(data, places, spread=here):
    return Source.of(data, places).loaded(spread)

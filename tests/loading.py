from pipeline.data.cache.ingest import here
from pipeline.data.sources.source import Source


def loaded(data, places, spread=here):
    return Source.of(data, places).loaded(spread)

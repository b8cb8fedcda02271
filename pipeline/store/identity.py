"""All that a run's results depend on, to tell a command that is run again from another."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from pipeline.errors import InputError
from pipeline.store.migrations import stores

_LISTED = 6


def of(root: Mapping[str, Any]) -> dict[str, Any]:
    """Pick from a store's root attributes what identifies its run, as JSON would give it back."""
    settings = json.loads(json.dumps(root["settings"]))
    # What an address holds counts in its place, so that files may move.
    settings["data"] |= {"source": None, "test_data": None}
    for step in settings["steps"].values():
        step["start_from"] = bool(step.get("start_from"))
    return {
        "fingerprint": root["data"]["fingerprint"],
        "the list of steps": ", ".join(settings["steps"]),
        **settings,
        **json.loads(json.dumps(root.get("depends_on", {}))),
    }


def differences_from_store(stored: Mapping[str, Any], asked: Mapping[str, Any]) -> list[str]:
    """Compare the root attributes of a finished store, perhaps an older one, with a request's."""
    settings = stores.as_understood_by(stored, asked["settings"])
    return differences(of(stored), of({**asked, "settings": settings}))


def differences(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """Put into words each way in which two runs' identities differ."""
    changed = before["fingerprint"] != now["fingerprint"]
    listed = _differences("", {**before, "fingerprint": None}, {**now, "fingerprint": None})
    return ["the data has changed"] * changed + list(listed)


def refusal(holder: str, found: list[str]) -> InputError:
    """Make the error for a place that holds another run, with the first of its differences."""
    more = f"; and {len(found) - _LISTED} more" * (len(found) > _LISTED)
    return InputError(
        f"{holder} that differs from this one: {'; '.join(found[:_LISTED])}{more}. "
        "Choose another --out, or add --overwrite."
    )


def _differences(path: str, before: Any, now: Any) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(now, dict):
        # A sweep's saved work goes by its place in the grid.
        if "grid" in path.split(".")[2:] and before.keys() == now.keys() and [*before] != [*now]:
            yield f"{path.removeprefix('steps.')} is in another order"
        for key in {**before, **now}:
            # The list of steps tells of one that was added or removed.
            if path != "steps" or (key in before and key in now):
                yield from _differences(f"{path}.{key}".lstrip("."), before.get(key), now.get(key))
    elif json.dumps(before) != json.dumps(now) and before != now:
        yield f"{path.removeprefix('steps.')} was {json.dumps(before)}, and is {json.dumps(now)}"

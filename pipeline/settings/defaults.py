"""Tell a setting that was left out from one that was given, even with the same value.

Such a setting's default is a number or a text like any other, but of a type of its own. Unlike a
list of the given names, the type survives `dataclasses.replace` and a workflow's own parameters.
"""


class Default:
    """A value of this type stands in for a setting that was left out."""


class DefaultInt(Default, int):
    """This is the default of a setting that is a whole number."""


class DefaultFloat(Default, float):
    """This is the default of a setting that is a fraction."""


class DefaultText(Default, str):
    """This is the default of a setting that is a word."""


def is_given(value: object) -> bool:
    return value is not None and not isinstance(value, Default)

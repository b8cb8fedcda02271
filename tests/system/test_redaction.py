import pytest

from pipeline import InputError
from pipeline.system.redaction import shown


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("https://example.com/t.csv#hush", "https://example.com/t.csv"),
        ("https://example.com/t.csv#hush?a=hush", "https://example.com/t.csv"),
        ("https://example.com:81/t.csv?to=a@hush#hush", "https://example.com:81/t.csv"),
        ("https://me:hu#s?h@example.com/t.csv#to=a@hush", "https://example.com/t.csv"),
        ("https://me:hu#sh@example.com/t.csv", "https://example.com/t.csv"),
        ("http://[::1]:81/t.csv#to=a@hush", "http://[::1]:81/t.csv"),
        ("zip://*.csv::https://example.com/a.zip#hush", "zip://*.csv::https://example.com/a.zip"),
        ("s3://me:hu#s=h@bucket/t?.csv#key=hush", "s3://bucket/t"),
        ("s3://bucket/run#1/year=2020/t?.csv", "s3://bucket/run#1/year=2020/t?.csv"),
        ("run#a=1.csv", "run#a=1.csv"),
    ],
)
def test_an_address_is_shown_without_its_secrets(given, expected):
    assert shown(f"Cannot open '{given}' here") == f"Cannot open '{expected}' here"
    assert str(InputError(given)) == expected

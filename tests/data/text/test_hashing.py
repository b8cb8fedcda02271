import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline import Data, InputError, Reading
from pipeline.data.parsing import frames
from pipeline.data.sources.places import Places
from pipeline.data.sources.source import Source
from pipeline.data.text import hashing, letters, lexicon
from pipeline.data.text.algebra.loops import FACTORS, GRAMS, HALF, PAIRING
from pipeline.data.text.hashing import HashedTexts
from pipeline.data.text.lexicon import Lexicon
from pipeline.errors import JobError
from pipeline.terms.text.vocabulary import BucketCounts
from tests.reviews import CHINESE, THAI, reviews

TEXTS = st.lists(st.text("ab é́ß中😀!.\n", max_size=12) | st.text(max_size=90), max_size=8)


def naive_buckets(text):
    def hashed(part):
        return sum(ord(c) * int(FACTORS[i % len(FACTORS)]) for i, c in enumerate(part)) % HALF**2

    words, padded = [*map(hashed, text.split(" "))], f" {text} "
    pairs = [(a * PAIRING + b) % HALF**2 for a, b in zip(words, words[1:], strict=False)]  # noqa: RUF007
    grams = [hashed(padded[i : i + n]) for n in GRAMS for i in range(len(padded) - n + 1)]
    return {h // HALF for h in words + pairs} | {HALF + h // HALF for h in grams}


def hashed(texts):
    return HashedTexts.of(Lexicon.of(dict(enumerate(texts))), np.arange(len(texts), dtype=float))


@given(TEXTS)
def test_the_buckets_are_the_naive_ones(texts):
    found = hashed(texts)
    for row, text in enumerate(texts):
        own = found.buckets[found.owners == row].tolist()
        assert sorted(own) == sorted(naive_buckets(letters.folded(text)))


def test_stored_models_keep_their_buckets():
    assert hashed(["Hi you"]).buckets[:4].tolist() == [1018456, 275635, 534470, 1742861]


def test_features_are_tf_idf_of_the_buckets_that_three_rows_have():
    texts = [*reviews(60)[0].review, "qqq"]
    sets, found = [*map(naive_buckets, texts)], hashed(texts)
    counts = pd.Series([bucket for own in sets for bucket in own]).value_counts().sort_index()
    counts = counts[counts >= 3]
    x = np.array([counts.index.isin(own) for own in sets]) * (1 + np.log(62 / (1 + counts.values)))
    for half in counts.index < HALF, counts.index >= HALF:
        x[:, half] /= np.maximum(np.linalg.norm(x[:, half], axis=1, keepdims=True), 1e-9)
    vocabulary = BucketCounts.of(found).vocabulary(10**6)
    assert vocabulary.buckets.tolist() == counts.index.tolist()
    np.testing.assert_allclose(vocabulary.features(found).toarray(), x, atol=1e-6)


def test_a_projection_sums_the_signs_of_words():
    texts = ["red fox", "fox", "red"]
    both, fox, red = hashing.projected(Lexicon.of(dict(enumerate(texts))), np.arange(3.0), 64)
    assert abs(fox).sum() == abs(red).sum() == 1
    np.testing.assert_allclose(both, (fox + red) / 2**0.5)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don’t  BUY,it!!", "don't buy it ! !"),
        ("Cafe\u0301 CAFÉ Ｓtraße", "cafe\u0301 cafe\u0301 strasse"),
        ("很好😀ok\u200b", "很 好 😀 ok"),
        ("...", ""),
    ],
)
def test_text_is_folded(text, words):
    assert letters.folded(text) == words


@pytest.mark.parametrize("script", [None, THAI, CHINESE])
def test_sentences_are_recognised_and_ids_are_not(script):
    table, numbers = reviews(300, **{"letters": script} if script else {})[0], np.arange(300)
    table = table.assign(
        order=[f"ORD-{n:05}" for n in numbers],
        key=[f"{n * 2654435761 % 2**32:08x}" for n in numbers],
        mail=[f"ann.lee{chr(97 + n % 26) * (n // 26)}@example.com" for n in numbers],
        link=[f"https://example.com/{'a' * n}" for n in numbers],
        customer_id=table.review,
        colour=np.resize(["dark red", "light blue"], 300),
    )
    columns = frames.table(table, Reading()).judged().columns
    assert [column.name for column in columns if column.worded] == ["review"]
    columns = frames.table(table, Reading(text=["colour"], categories=["review"])).judged().columns
    assert [column.name for column in columns if column.worded] == ["colour"]


def loaded(path, tmp_path):
    return Source.of(Data(path), Places(tmp_path / "cache")).loaded().table


def test_any_rows_find_their_texts_on_the_caches_pages(tmp_path, monkeypatch):
    monkeypatch.setattr(lexicon, "PAGE_BYTES", 2000)
    frame = reviews(600)[0]
    frame.loc[5, "review"], frame.loc[400, "review"] = None, frame.review[0]
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    for table in loaded(path, tmp_path), loaded(path, tmp_path):
        codes, own = (
            table.read(range(600))[:, 0],
            pickle.loads(pickle.dumps(table.columns[0].texts)),
        )
        assert len(own.pages) > 10
        for rows in np.arange(100, 150), np.arange(599, 0, -3), np.arange(599, 0, -3), [5, 0, 400]:
            assert own.texts(codes[rows]).to_pylist() == frame.review.fillna("")[rows].tolist()
    lexicon._read.cache_clear()
    own.pages[0].path.write_bytes(bytes(own.pages[0].size))
    with pytest.raises(JobError, match="damaged"):
        table.columns[0].texts.texts(codes[:1])
    assert loaded(path, tmp_path).columns[0].texts.texts(codes[:1])[0].as_py() == frame.review[0]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_cell_past_the_limit_is_refused(tmp_path, suffix):
    frame, path = reviews(30)[0], tmp_path / f"t.{suffix}"
    frame.loc[3, "review"] = "é " * (letters.LONGEST_TEXT // 2 - 1) + "xy"
    getattr(frame, f"to_{suffix}")(path, index=False)
    assert loaded(path, tmp_path).columns[0].is_prose
    frame.loc[3, "review"] += "z"
    getattr(frame, f"to_{suffix}")(path, index=False)
    with pytest.raises(InputError, match=r"(line 5|row 4) has more than 1,000,000 .* 'review'"):
        loaded(path, tmp_path)

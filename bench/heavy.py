"""Data that takes other solvers minutes: a click log, crossed categories and embeddings."""

from collections import Counter
from itertools import batched, pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.preprocessing import OneHotEncoder

from bench.problem import Problem
from bench.real_data import data_file

CROSSES = [
    *([name] for name in ("carrier", "origin", "dest", "tailnum", "month", "hour")),
    ["month", "day"],
    ["month", "day", "hour"],
    ["month", "day", "origin", "hour"],
    ["month", "day", "dest"],
    ["month", "day", "carrier"],
    ["carrier", "dest"],
    ["tailnum", "month"],
    ["sched_dep_time", "dest"],
]
WORDNET = Path("/usr/share/wordnet")
N_DEFINITIONS = 40_000
LEAST_DESCENDANTS = 150  # of a concept that is a class
ENCODER = "Xenova/all-MiniLM-L6-v2"
MOST_TOKENS = 24
EMBEDDINGS = Path(__file__).parent.parent / ".benchmarks" / "wordnet-embeddings.npy"


def clicks(n_rows, bits=20, n_fields=30):
    """A hashed click log. Fields have 3 to a million levels; half of the values follow a user."""
    rng, width = np.random.default_rng(0), 1 << bits
    effects = rng.normal(0, 0.35, width).astype(np.float32)
    users, slots = rng.zipf(1.3, n_rows), np.empty((n_rows, n_fields), np.int32)
    for field in range(n_fields):
        follows_user, others = rng.random(n_rows) < 0.5, rng.zipf(1.2, n_rows)
        levels = np.where(follows_user, users * (field + 1), others)
        levels %= int(10 ** (0.5 + 5.5 * field / n_fields))
        slots[:, field] = (levels * 2654435761 + field * 40503 * 977) % width
    margins = effects[slots].sum(axis=1)
    clicked = margins - margins[:1000].mean() - 2.5 + rng.logistic(size=n_rows) > 0
    entries = np.ones(slots.size, np.float32), slots.ravel(), np.arange(n_rows + 1) * n_fields
    X = sparse.csr_matrix(entries, (n_rows, width))
    X.sum_duplicates()
    return Problem(X, clicked.astype(np.int64))


def crossed_flights(as_frame=False):
    """Flights as 14 crossed and nested categories, with 116,742 levels."""
    flights = pd.read_parquet(data_file("flights.parquet"))
    codes = {
        " ".join(names): flights.groupby(names, observed=True, dropna=False).ngroup()
        for names in CROSSES
    }
    X = OneHotEncoder(dtype=np.float32).fit_transform(pd.DataFrame(codes))
    frame = pd.DataFrame(
        {
            name: c.astype("category").cat.rename_categories("#{}".format)
            for name, c in codes.items()
        }
    )
    return Problem(X, flights["target"].to_numpy(), frame=frame if as_frame else None)


def read_wordnet():
    """Its nouns and verbs by key, with each one's first hypernym, subject file and definition."""
    if not WORDNET.exists():
        pytest.skip("install the Debian package wordnet-base")
    rows = {}
    for part in "noun", "verb":
        for line in (WORDNET / f"data.{part}").read_text(encoding="utf-8").splitlines():
            if line.startswith(" "):  # the licence
                continue
            record, _, gloss = line.partition(" | ")
            offset, subject, *fields = record.split()
            hypernyms = [b for a, b in pairwise(fields) if a in ("@", "@i")] or [offset]
            rows[part + offset] = part + hypernyms[0], int(subject), gloss.split(";")[0].strip()
    return pd.DataFrame(rows.values(), list(rows), ["parent", "subject", "definition"])


def large_ancestors(words):
    """For each word, the nearest concept at or above it that has many descendants, if any."""
    parents, lines = words["parent"].to_dict(), []
    for key in parents:
        lines.append(line := [key])
        while (key := parents[key]) not in line:
            line.append(key)
    sizes = Counter(key for line in lines for key in line)
    nearest = (next((k for k in line if sizes[k] >= LEAST_DESCENDANTS), None) for line in lines)
    return pd.Series(nearest, words.index)


def embed(texts):
    """The mean of all-MiniLM-L6-v2's token vectors for each text."""
    hub, runtime, tokenizers = map(
        pytest.importorskip, ("huggingface_hub", "onnxruntime", "tokenizers")
    )
    tokenizer = tokenizers.Tokenizer.from_file(hub.hf_hub_download(ENCODER, "tokenizer.json"))
    options = {"padding": None, "truncation": tokenizers.Truncation(max_length=MOST_TOKENS)}
    tokens = pd.Series([each.ids for each in tokenizer.compile().encode_batch(texts, **options)])
    session = runtime.InferenceSession(hub.hf_hub_download(ENCODER, "onnx/model.onnx"))
    vectors = np.empty((len(texts), 384), np.float32)
    for _, alike in tokens.groupby(tokens.map(len)):  # so that no text is padded
        for rows in map(list, batched(alike.index, 64, strict=False)):
            ids = np.array(tokens[rows].tolist())
            masks = {"attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
            vectors[rows] = session.run(None, {"input_ids": ids, **masks})[0].mean(axis=1)
    return vectors


def wordnet(fine=False, unit=True):
    """Embeddings of WordNet's definitions (Princeton University), in 41 classes or in 398.

    They take two minutes to compute, and are then kept on disk.
    """
    words = read_wordnet()
    labels = words["subject"]
    if fine:
        labels = large_ancestors(words).fillna("verb" + labels.astype(str))
    chosen = np.random.default_rng(0).permutation(len(words))[:N_DEFINITIONS]
    if not EMBEDDINGS.exists():
        EMBEDDINGS.parent.mkdir(exist_ok=True)
        np.save(EMBEDDINGS, embed(words["definition"].iloc[chosen].tolist()))
    X = np.load(EMBEDDINGS)
    if unit:
        X /= np.linalg.norm(X, axis=1, keepdims=True)
    return Problem(X, pd.factorize(labels.iloc[chosen], sort=True)[0])

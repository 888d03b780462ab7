"""Strings, look-ups, sparse rows and keyed forests."""

import numpy as np
from recipe import Recipe, model_of, recipe
from recipes_numeric import trees

TEXTS = np.array(["The cat, the Hat.", "", "naïve  café;x", "a longer line of words"])


@recipe
def strings():
    tokens = 'com.microsoft.Tokenizer<mark = 0, pad_value = "#", {}>(x)'
    model = model_of(
        "string[N] x, float[2] f",
        f"""lower = StringNormalizer<case_change_action = "LOWER", locale = "C.UTF-8">(x)
        upper = StringNormalizer<case_change_action = "UPPER", locale = "C.UTF-8">(x)
        same = Equal(x, lower)
        both = StringConcat(x, upper)
        shown = Cast<to = 8>(f)
        read = Cast<to = 11>(shown)
        ordered = Unique(x)
        matches = RegexFullMatch<pattern = ".*é.*">(x)
        parts, counts = StringSplit<delimiter = " ", maxsplit = 2>(x)
        words, lengths = StringSplit(x)
        letters = {tokens.format('mincharnum = 1, tokenexp = "."')}
        found = {tokens.format('mincharnum = 2, tokenexp = "[^ ,]+"')}
        between = {tokens.format('mincharnum = 1, separators = [",", ";"]')}""",
        "same both read ordered matches parts counts words lengths letters found between",
    )
    return Recipe(model, {"x": TEXTS, "f": np.float32([0.25, -3e9])})


@recipe
def lookups():
    """The keys are of every length that the hash treats in its own way."""
    model = model_of(
        "string[N] x, float[3] f, int64[2] i",
        """words, lengths = StringSplit(x)
        counts = TfIdfVectorizer<mode = "TF", min_gram_length = 1, max_gram_length = 1,
            max_skip_count = 0, ngram_counts = [0], ngram_indexes = [0, 1, 2],
            pool_strings = ["a", "the", "longer"]>(words)
        y = ai.onnx.ml.LinearRegressor<coefficients = [1.0, 2.0, 4.0]>(counts)
        lines = ai.onnx.ml.LabelEncoder<keys_strings = ["", "a longer line of words"],
            values_int64s = [1, 2]>(x)
        named = ai.onnx.ml.LabelEncoder<keys_floats = [0.5, -1.0], values_strings = ["é", "b"]>(f)
        hot = ai.onnx.ml.OneHotEncoder<cats_int64s = [7, -2], zeros = 0>(i)""",
        "y lines named hot",
    )
    return Recipe(model, {"x": TEXTS, "f": np.float32([-1, 2, 0.5]), "i": np.int64([-2, 7])})


@recipe
def keyed_forest():
    """Enough rows to be swept."""
    made = trees()
    return Recipe(made.model, {"x": np.tile(made.inputs["x"], (3, 1))})

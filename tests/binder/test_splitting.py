"""A lone statement is found without tokens, and is the same as its tokens would show."""

import pytest

from thalweg.binder.parsing.tokens import split, statements_of, tokens


@pytest.mark.parametrize(
    "comments",
    [
        *("", "-- it's; one\n", "-- one\r\n\n  -- two\n", "-- one\rSELECT 2;\n", "/**/"),
        *("/* app; 'x */ -- one\n", "/* a /* nested */ one */", "/* a /*/ nested */ one */"),
        *("/* a * b */", "/*/ one */", "/* one */;"),
    ],
)
def test_leading_comments(comments):
    script = f"{comments}SELECT 1;"
    found, expected = split(script), statements_of(script, tokens(script))
    assert [(str(w), w.tokens) for w in found] == [(str(w), w.tokens) for w in expected]

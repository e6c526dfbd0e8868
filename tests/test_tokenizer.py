import subprocess
import unicodedata

import pytest
from pycocoevalcap.tokenizer.ptbtokenizer import PUNCTUATIONS

from r3net.tasks.score.jars import coco_file
from r3net.text.tokenizer import normalise
from tests.support import needs_java, read, shared

ORDINARY = [
    "The Man isn't there. He's gone; they've left, and I cannot see a t-shirt.",
    "A car (red) is \"parked\" [left] {x} near the person's bike... or the kids' toys!",
    "It’s “gone” — really – no ‘sign’ of it… 😀 ok",
    "Two cars, 1,000 bricks and/or 3.5 bags (50%) cost $5.50 at 3:30 p.m. in the U.S. today.",
    "Mr. Smith vs. Dr. Who, e.g. on St. John Ave. at no. 5, approx. 3 ft. away.",
    "What?! Really?? Yes!!! Wow-- no -- maybe - so: it's a left-hand, well- known 'red' car.",
    "The colour is grey. Café, naïve, 红色的车, машина.",
    "It turned 30° and ½ of the '90s roof won't stay, at 5 o'clock. We're gonna see.",
    'Bins, boxes, etc. are gone. (The van too.) "Nothing else changed."',
    "Building A. has a 2nd floor & a #1 sign + a ||| mark",
]


def by_jar(sentences):
    line = ["java", "-Dfile.encoding=UTF-8", "-cp", coco_file("tokenizer/stanford-corenlp-3.4.1.jar")]
    line += ["edu.stanford.nlp.process.PTBTokenizer", "-preserveLines", "-lowerCase"]
    lines = subprocess.run(line, input="\n".join(sentences), encoding="utf-8", capture_output=True).stdout.split("\n")
    return [" ".join(word for word in line.split() if word not in PUNCTUATIONS) for line in lines[: len(sentences)]]


def sentences_in(value, key=""):
    if isinstance(value, dict | list):
        for inner_key, inner in value.items() if isinstance(value, dict) else ((key, item) for item in value):
            yield from sentences_in(inner, inner_key)
    elif key in ("sentences", "caption", "raw") or key.startswith("CLEVR"):
        yield value


@needs_java
def test_ordinary_text_is_tokenized_as_the_jar_does():
    assert list(map(normalise, ORDINARY)) == by_jar(ORDINARY)


@needs_java
def test_every_real_sentence_is_tokenized_as_the_jar_does():
    files = [
        file for file in shared("").rglob("*.json") if not file.relative_to(shared("")).parts[0].startswith("odd_")
    ]
    sentences = sorted({sentence for file in files for sentence in sentences_in(read(file))})
    assert len(sentences) == 20_721
    assert list(map(normalise, sentences)) == by_jar(sentences)


def test_a_decoded_caption_is_scored_as_the_tokens_that_were_written():
    assert all(normalise(text) == text for text in map(normalise, ORDINARY))


@pytest.mark.parametrize("line_break", ["\n", "\r", "\v", "\f", "\x85", "\u2028", "\u2029"])
def test_any_line_break_is_a_space(line_break):
    assert normalise(f"one{line_break}two") == "one two"


@needs_java
def test_the_signs_of_every_script_are_split_off_or_dropped_as_the_jar_does():
    signs = [sign for sign in map(chr, range(0x80, 0x10000)) if unicodedata.category(sign)[0] in "PS"]
    sentences = [f"घर{sign} جديد" for sign in signs if unicodedata.is_normalized("NFC", sign)]
    assert list(map(normalise, sentences)) == by_jar(sentences)
    assert normalise("नया घर। منزل، جديد؟") == "नया घर । منزل ، جديد ؟"

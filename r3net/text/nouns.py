"""A name with its article or its number."""

import re
from functools import cache

NUMBERS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
# An inflecting library knows a word's forms, but not whether it is counted.
_UNCOUNTED = """
asparagus, bacon, bare ground, beer, bread, broccoli, butter, celery, cereal, cheese, clothing, coffee, corn, debris,
dirt, equipment, farmland, fire, flour, foam, food, fruit, furniture, garlic, graffiti, grass, gravel, hair, hay, ice,
ice cream, jewellery, jewelry, juice, laundry, lettuce, litter, luggage, meat, milk, moss, mould, mud, paint, paper,
pasta, popcorn, rice, rubbish, rubble, rust, salt, sand, sauce, scaffolding, smoke, snow, soil, soup, spinach, steam,
sugar, sushi, tape, tea, text, toilet paper, vegetation, water, wine, wood,
burnt ground, clutter, forest, lumber, mulch, open ground, paving, siding
"""
_PAIRED = """
binoculars, fireworks, french fries, fries, glasses, goggles, headphones, jeans, overalls, pliers, scissors, stairs,
sunglasses, suspenders, sweat pants, tights, tongs, trousers
"""
UNCOUNTED, PAIRED = (frozenset(map(str.strip, words.split(","))) for words in (_UNCOUNTED, _PAIRED))


def number(count: int) -> str:
    return NUMBERS[count] if count < len(NUMBERS) else f"{count:,}"


@cache
def _forms(label: str) -> tuple[str, str, str]:
    """Gives the singular, the plural and the article. The library knows "lens", but not "camera lens"."""
    from inflex import Noun  # only a sentence with a name needs it

    phrase, *rest = re.split("( (?:of|at|in|on|for|with) )", label, maxsplit=1)
    start, space, head = phrase.rpartition(" ")
    head = head if Noun(head).is_singular() else Noun(head).singular()
    one, many = ("".join([start, space, form, *rest]) for form in (head, Noun(head).plural()))
    return one, many, Noun(one).indef_article()


def singular(label: str) -> str:
    return label if label.lower() in UNCOUNTED | PAIRED else _forms(label)[0]


def is_plural(label: str, count: int) -> bool:
    return label.lower() in PAIRED or (count > 1 and label.lower() not in UNCOUNTED)


def counted(count: int, label: str) -> str:
    """Words a number of things, as in "a car", "two people" and "smoke", whether the label is singular or plural."""
    if label.lower() in UNCOUNTED | PAIRED:
        return label
    one, many, article = _forms(label)
    return f"{number(count)} {many}" if count > 1 else f"{article} {one}"

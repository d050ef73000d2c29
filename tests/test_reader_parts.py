"""The reader's steps that need no model: values, wording, comparisons, spans and the scorer."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drfact.reader.comparison import find_comparison
from drfact.reader.context import Context, Piece
from drfact.reader.scorer import FeatureScorer
from drfact.reader.spans import read_spans
from drfact.reader.values import Value, amount_in, time_in, whole_value
from drfact.reader.verdicts import VERDICT_FEATURES, Scores, judged
from drfact.reader.wording import Wording
from drfact.text.overlap import exact_match, f1
from tests.helpers import make_tokenizer


@pytest.mark.parametrize(
    ("text", "part", "whole"),
    [
        ("Keep it at -70 °C overnight.", "70", "-70 °C"),
        ("It needs .5 volts.", "5 volts", ".5 volts"),
        ("Doors close at 14:30, sharp.", "14", "14:30"),
        ("The fee is 5%.", "5", "5%"),
        ("Write to help@example.org.", "example", "help@example.org"),
        ("Pass --dry-run first.", "dry", "--dry-run"),
        ("It costs £1,200 a year.", "200", "£1,200"),
        ("You get 27 days of leave.", "27", "27 days"),
        ("It has 12 seats.", "12", "12"),
        ("Read pages 10-20.", "20", "20"),
    ],
)
def test_a_span_grows_to_its_whole_value(text, part, whole):
    start = text.index(part)
    assert text[slice(*whole_value(text, start, start + len(part)))] == whole


@pytest.mark.parametrize(
    ("parse", "less", "greater"),
    [
        (time_in, "9 March 1901", "March 10, 1901"),
        (time_in, "44 BC", "AD 14"),
        (time_in, "2020-02-29", "1 March 2020"),
        (time_in, "9:30 am", "1 pm"),
        (amount_in, "900 m", "1.2 km"),
        (amount_in, "nine", "twenty-one"),
        (amount_in, "-70 °C", "-5 °C"),
        (amount_in, "$999,000", "$1.1 million"),
        (amount_in, "36 hours", "two days"),
    ],
)
def test_values_are_ordered_by_what_they_mean(parse, less, greater):
    assert (parse(less).order(parse(greater)), parse(greater).order(parse(less))) == (-1, 1)


@pytest.mark.parametrize(
    ("text", "number", "measure"),
    [
        ("two hundred and fifty", 250, ""),
        ("twenty five days", 25 * 86400, "duration"),
        ("A hundred and one metres", 101, "length"),
        ("one million, two hundred thousand and six", 1_200_006, ""),
        ("two hundred and fifty thousand", 250_000, ""),
        ("nineteen hundred", 1900, ""),
        ("two thousand million", 2e9, ""),
        ("two and a half million", 2.5e6, ""),
        ("a five-hundred-metre track", 500, "length"),
        ("twenty sixteen", 20, ""),
        ("two and three", 2, ""),
        ("between two hundred and three hundred", 200, ""),
        ("between five hundred thousand and one million", 500_000, ""),
    ],
)
def test_a_number_of_several_words(text, number, measure):
    assert amount_in(text) == Value((number,), measure)


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("1500 hours on 3 May 2020", (2020, 5, 3)),
        ("at 0900 on the 3rd of May 2020", (2020, 5, 3)),
        ("1200 people on May 3, 2020", (2020, 5, 3)),
        ("$1500 in 2020", (2020,)),
        ("140 million by 2020", (2020,)),
        ("the 1500 m final of 2020", (2020,)),
        ("1530 GMT", (15, 30)),
        ("born in 1920 and died on 3 May 1990", (1920,)),
        ("the 1994 Second Division", (1994,)),
        ("the 1990s", (1990,)),
    ],
)
def test_a_number_is_a_year_only_if_it_is_nothing_else(text, parts):
    assert time_in(text).parts == parts


def test_values_that_cannot_be_ordered():
    assert amount_in("3 kg").order(amount_in("4 km")) is None
    assert amount_in("£3").order(amount_in("$4")) is None
    assert time_in("1901").order(time_in("March 1901")) is None


@pytest.mark.parametrize(
    ("question", "second_question", "values", "outcome"),
    [
        (
            "Which was built first, Alder or Birch?",
            "When was Birch built?",
            ("1990", "1985"),
            "Birch",
        ),
        ("Who is younger, Alder or Birch?", "When was Birch born?", ("1990", "1985"), "Alder"),
        (
            "Which has more seats, Alder or Birch?",
            "How many seats does Birch have?",
            ("12", "8"),
            "Alder",
        ),
        ("Is Alder taller than Birch?", "How tall is Birch?", ("90 cm", "1 m"), "no"),
        ("Was Alder or Birch opened later?", "When was Birch opened?", ("1990", "1990"), None),
        (
            "Which team has the lead who joined last, Red or Blue?",
            "When did the lead of Blue joined?",
            ("2001", "2002"),
            "Blue",
        ),
        (
            "Are the heads of Sales and Support in the same city?",
            "What city are the heads of Support in?",
            ("Leeds", "York"),
            "no",
        ),
        (
            "Is Alder on the same floor as Birch?",
            "What floor is Birch on?",
            ("floor 2", "2"),
            "yes",
        ),
    ],
)
def test_a_comparison_asks_about_each_side(question, second_question, values, outcome):
    comparison = find_comparison(question)
    assert (comparison.questions[1], comparison.outcome(*values)) == (second_question, outcome)


@pytest.mark.parametrize(
    ("pairs", "outcome"),
    [
        ("France/French Italy/Italian America/American Austria/Austrian Niger/Nigerien", "yes"),
        ("Nigeria/Nigerian Cuba/Cuban China/Chinese Germany/German Iraq/Iraqi US/American", "yes"),
        ("England/Englishman Lebanon/Lebanese Thailand/Thai Wales/Welsh Serb/Serbian", "yes"),
        ("Austria/Australia Austrian/Australian Niger/Nigeria Niger/Nigerian US/France", "no"),
        ("Slovakia/Slovenia Malawi/Malaysia Mauritius/Mauritania Greece/Greenland", "no"),
        ("India/Indiana Roman/Romanian Turkey/Turkmenistan Nigerien/Nigerian", "no"),
    ],
)
def test_a_country_is_the_same_as_its_adjective_and_no_other(pairs, outcome):
    comparison = find_comparison("Are Alder and Birch from the same country?")
    for first, second in (pair.split("/") for pair in pairs.split()):
        assert comparison.outcome(first, second) == outcome, (first, second)
        assert comparison.outcome(second, first) == outcome, (second, first)


@pytest.mark.parametrize(
    "question",
    [
        "Who owns the billing service?",
        "Should I use pip or conda?",
        "Who wrote the first draft, Sales or Support?",
        "What happens after 5 or more failures?",
    ],
)
def test_what_is_no_comparison(question):
    assert find_comparison(question) is None


@given(
    st.lists(
        st.sampled_from("Which Is Are A b , or and than same as first more of the ? 3 has".split())
    )
)
def test_any_wording_is_parsed_without_an_error(words):
    question = " ".join(words)
    assert Wording.of(question).kinds is not None
    if comparison := find_comparison(question):
        assert len(comparison.options) == len(comparison.questions) == 2


def test_wording():
    assert Wording.of("can I expense a taxi").only_verdict
    assert not Wording.of("Is it red or blue?").only_verdict
    assert not Wording.of("Can you tell me who approves it?").only_verdict
    assert "steps" in Wording.of("How do I roll back?").kinds
    found = Wording.of("Does the Falcon Team use --dry-run or MAX_SIZE?")
    assert (found.names[0], found.identifiers) == (("Falcon", "Team"), {"--dry-run", "max_size"})


def test_spans_share_one_softmax_with_no_answer_and_stay_within_a_fact():
    text = "otters eat urchins owls hunt voles"
    pieces = [Piece(0, 18, 0, "text"), Piece(19, 34, 1, "text")]
    context = Context(text, pieces, {0: (0,), 1: (1,)}, {0: 0.5, 1: 0.5})
    encoding = make_tokenizer().encode("eat", text)
    at = {token: n for n, token in enumerate(encoding.tokens)}
    logits = np.full((len(encoding.ids), 2), -30.0)
    logits[0], logits[at["urchins"]], logits[at["voles"]] = (0, 0), (2, 0), (0, 1)
    logits[1] = 9  # A word of the question.
    reading = read_spans(context, encoding, logits, only_verdict=False)
    chances = np.exp([2, 1, 0]) / np.exp([2, 1, 0]).sum()
    assert [(span.text, *span.chains) for span in reading.spans[:2]] == [
        ("urchins", (0,)),
        ("voles", (1,)),
    ]
    assert [*(span.chance for span in reading.spans[:2]), reading.nothing] == pytest.approx(chances)


def test_the_judge_reads_the_marked_fact_and_shifts_only_yes_and_no():
    pieces = [Piece(0, 3, -1, "verdict"), Piece(4, 6, -1, "verdict")]
    pieces += [Piece(7, 9, 5, "text"), Piece(10, 12, 8, "text")]
    context = Context("", pieces, {5: (5,), 8: (8,)}, {})
    places, logits = np.array([-1, 0, 1, 2, 3, 3]), np.zeros((6, 2))
    logits[4:] = 1
    kept, states = np.array([5, 4, 3, 2, 1, 0]), np.zeros((6, len(VERDICT_FEATURES) - 1))
    states[:3, 0] = 1, 3, -50
    judge = FeatureScorer({"state_0": np.array([np.log(3) / 2])}, np.zeros(0))
    shifts = (judged(context, places, Scores(logits, kept, states), judge) - logits).sum(axis=1)
    assert np.exp(shifts) == pytest.approx([1, 1.5, 0.5, 1, 1, 1])


def test_the_scorer_learns_what_no_linear_term_can_and_finds_features_by_name():
    rows = np.array([[a, b, 1.0] for a in (-1, 1) for b in (-1, 1)])
    wanted, names = rows[:, 0] * rows[:, 1], ("a", "b", "bias")

    def loss(scores):
        return np.sum((scores - wanted) ** 2), 2 * (scores - wanted)

    scorer = FeatureScorer.untrained(names, 8).fitted(rows, names, loss, 1e-5, 500)
    stored = FeatureScorer.from_json(scorer.to_json())
    reordered = np.column_stack([np.full(4, 9), rows[:, ::-1]])
    assert stored(reordered, ("new", "bias", "b", "a")) == pytest.approx(wanted, abs=0.01)


def test_f1_and_exact_match_as_squad_defines_them():
    assert exact_match("The  Urchins!", ["kelp", "urchins"])
    assert f1("27 working days", ["27 days", "leave"]) == pytest.approx(2 * 2 / (3 + 2))
    assert f1("no", ["no one"]) == f1("kelp", ["urchins"]) == 0

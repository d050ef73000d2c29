import pytest
from hypothesis import given
from hypothesis import strategies as st

from drfact import DrFactError
from drfact.text import mining
from drfact.text.linker import Linker, concept_key
from drfact.text.words import Lexicon

LEXICON = Lexicon.english()


def linked(names, text, verbs=False):
    linker = Linker([concept_key(LEXICON.split(name)) for name in names], verbs=verbs)
    return [names[mention.concept] for mention in linker.link(LEXICON.split(text))]


@pytest.mark.parametrize(
    ("names", "text", "expected"),
    [
        (["otter", "sea otter", "sea"], "Sea otters swim.", ["sea", "sea otter", "otter"]),
        (["leaf", "mouse", "human", "woman"], "Leaves, mice, humans, women.", None),
        (["earth 's surface", "warm , moist air"], "Earth's surface has warm, moist air", None),
        (["fish oil", "the", "can"], "The fish, oil and water can mix.", []),
        (["bear", "numb", "fee"], "A number were born to feed.", []),
        (["Łódź", "café", "3.5", "St. Louis"], "ŁÓDŹ cafe\u0301s: 3.5 in St. Louis.", None),
        (["東京"], "首都は東京です。", None),
        (["C++", "C#", "C", "v2.1", "v2.3"], "C++ and C# in v2.1.", ["C++", "C#", "v2.1"]),
        (["May", "D", "T cell"], "It’s May, and we'd say D may help T cells.", None),
        (["US"], "Tell us of the US.", None),
    ],
)
def test_linking(names, text, expected):
    assert linked(names, text) == (names if expected is None else expected)


def test_a_given_vocabulary_also_links_verbs():
    names = ["melt", "ground", "grind"]
    assert linked(names, "Ice melted on the ground.", verbs=True) == ["melt", "ground"]


PHRASES = st.lists(st.sampled_from(["red", "kelp", "of", "sea"]), min_size=1, max_size=3).map(
    " ".join
)


@given(st.lists(PHRASES, unique=True), st.lists(PHRASES).map(" ".join))
def test_linker_finds_what_trying_every_span_finds(names, text):
    words = text.split()
    spans = [words[a:b] for a in range(len(words)) for b in range(a + 1, len(words) + 1)]
    expected = [" ".join(span) for span in spans if " ".join(span) in names and set(span) != {"of"}]
    assert linked(names, text) == expected


def test_rules_find_nouns_names_and_numbers_seen_once():
    texts = [
        "Barometers measure air pressure.",
        "Oranges are rich in vitamin C.",
        "The Royal Guild of Upper Varnhollow Glass Makers opened in 1950.",
        "Carrots give vitamin A and sunlight gives vitamin D.",
        "Zephrin quickly stores its data in Grumwell.",
    ]
    found = set(mining.mine_with_rules(texts, LEXICON))
    assert found >= {"barometers", "air pressure", "vitamin C", "1950", "Zephrin", "Grumwell"}
    assert found >= {"vitamin A", "vitamin D"}
    assert "Royal Guild of Upper Varnhollow Glass Makers" in found
    assert not found & {"measure", "rich", "quickly", "opened", "the", "its"}


def test_without_spacy_the_paper_preset_takes_rules_and_asking_for_it_is_refused(monkeypatch):
    monkeypatch.setattr(mining, "SPACY_MODEL", "no_such_model")
    assert mining.choose_miner(None, "paper") == "rules"
    with pytest.raises(DrFactError, match="use --miner rules"):
        mining.choose_miner("spacy", "default")


@pytest.mark.skipif(not mining.has_spacy_model(), reason="spaCy's model is not installed")
def test_spacy_finds_noun_chunks_with_three_mentions():
    texts = ["The young otters eat crabs.", "We fed a young otter.", "They saw young otters."]
    assert mining.mine_with_spacy(texts) == ["young otter"]

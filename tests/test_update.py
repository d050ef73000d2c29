"""Adding and removing, against a new build and against S built afresh."""

import json
import shutil

import numpy as np
import pytest

import drfact
from drfact import DrFactError, Engine, Fact, Passage, add_to_index, remove_from_index
from drfact.encoding.encoder import Encoder
from drfact.index import search, update
from drfact.index.arrays import load
from drfact.index.index import Index
from drfact.index.links import Linking
from drfact.index.mentions import link_texts
from tests.helpers import DEMO, QUESTIONS, ROOT, jsonl


@pytest.fixture
def docs(write, tmp_path, encoder):
    write("docs/billing/index.md", "Invoices go to Zorvath.")
    write("docs/rota.md", "Team Amber is on call.")
    write("docs/search/index.md", "Queries go to Plimbly.\n\nOtters eat urchins.")
    drfact.build_index(tmp_path / "docs", tmp_path / "index", encoder=encoder)
    return tmp_path / "docs", tmp_path / "index"


def contents(index):
    facts = Index(index).facts
    return [(facts[row].source, facts.texts[row]) for row in range(len(facts))]


def on_disk(index, word):
    files = (path for path in index.rglob("*") if path.is_file() and "encoder-" not in str(path))
    return any(word in path.read_bytes().lower() for path in files)


def scores_by_row(table, index):
    table.nprobe = table.nlist
    scores, rows = table.search(index.vectors[:1].astype("f"), len(index.facts))
    assert sorted(rows[0]) == list(range(len(index.facts)))
    return scores[0, np.argsort(rows[0])]


def parts(index):
    found = json.loads((index / "manifest.json").read_bytes())["parts"]
    return {name: part["files"] for name, part in found.items()}


def test_a_changed_folder_is_brought_up_to_date(docs, write, cli, encoder, tmp_path, monkeypatch):
    folder, index = docs
    write("docs/rota.md", "Team Teal is on call.")
    write("docs/menu.md", "Otters eat urchins.")
    (folder / "billing/index.md").unlink()
    real, encoded = Encoder.tokenise, []
    monkeypatch.setattr(Encoder, "tokenise", lambda e, t, r: encoded.extend(t) or real(e, t, r))
    assert cli("add", folder, "--index", index)[1].endswith(": 2 facts added, 2 removed\n")
    assert [text for text in encoded if text.endswith(".")] == ["Team Teal is on call."]
    assert cli("add", folder, "--index", index)[1].endswith(": no change\n")
    assert not on_disk(index, b"team amber") and not on_disk(index, b"zorvath")
    answers = Engine(index, reader=False).ask("Who is on call?").answers
    assert "Team Teal" in [answer.concept for answer in answers]
    drfact.build_index(folder, tmp_path / "again", encoder=encoder)
    assert parts(index) == parts(tmp_path / "again")


def test_sources_of_one_name_are_removed_apart(docs, cli):
    folder, index = docs
    assert "index" not in Index(index).mentions.names
    before = contents(index)
    status, _, error = cli("remove", "--source", "rota.md", "index.md", "--index", index)
    assert (status, contents(index)) == (2, before)
    assert "no fact with the source 'index.md'" in error
    assert cli("remove", "--source", "billing/index.md", "--index", index)[0] == 0
    assert contents(index) == before[1:]
    assert remove_from_index(index, ids="search/index.md:3").removed == 1
    assert remove_from_index(index, sources=str(folder / "search")).removed == 1
    with pytest.raises(DrFactError, match="with no fact"):
        remove_from_index(index, sources="rota.md")


def test_a_file_is_known_by_its_path_and_not_by_its_name(docs, write, tmp_path):
    folder, index = docs
    before = contents(index)
    add_to_index(write("docs/billing/index.md", "Invoices go to Vesk."), index)
    add_to_index(write("other/rota.md", "Team Jade cooks."), index)
    (folder / "rota.md").unlink()
    add_to_index(write("third/rota.md", "Team Onyx sweeps."), index)
    assert contents(index) == [
        ("billing/index.md", "Invoices go to Vesk."),
        ("rota.md", "Team Onyx sweeps."),
        *before[2:],
        ("other/rota.md", "Team Jade cooks."),
    ]


@pytest.mark.parametrize("moves", ["docs", "index", "both", "copies"])
def test_moved_folders_are_known_again(docs, tmp_path, moves):
    folder, index = docs
    move, before = shutil.copytree if moves == "copies" else shutil.move, contents(index)
    (new := tmp_path / "new").mkdir()
    folder = folder if moves == "index" else move(folder, new / "docs")
    index = index if moves == "docs" else move(index, new / "index")
    (folder / "rota.md").unlink()
    change = add_to_index(folder, index)
    assert (change.added, change.removed, contents(index)) == (0, 1, before[:1] + before[2:])


def test_a_file_that_broke_keeps_its_facts_and_an_emptied_one_loses_them(docs, write):
    folder, index = docs
    write("docs/rota.md", "---\na: b: c\n---\nTea.")
    write("docs/billing/index.md", "")
    before = contents(index)
    assert sorted(add_to_index(folder, index).skipped) == ["billing/index.md", "rota.md"]
    assert contents(index) == before[1:]


def test_ids(build, write):
    index = build("Otters eat urchins.", "Owls hunt voles.")
    assert add_to_index([Passage("f0", "Otters swim. Otters dive.")], index).removed == 1
    assert add_to_index([Fact("f1", "Owls hunt voles.")], index).added == 0
    other = write("a.jsonl", jsonl([{"id": "f0", "text": "Crabs pinch."}]))
    with pytest.raises(DrFactError, match="Pass --replace"):
        add_to_index(other, index)
    assert list(Index(index).facts.ids) == ["f1", "f0#1", "f0#2"]
    add_to_index(other, index, replace=True)
    assert list(Index(index).facts.texts) == ["Owls hunt voles.", "Crabs pinch."]


def test_an_index_of_format_1_can_be_changed_and_keeps_its_model(tmp_path):
    first = ROOT / "tests" / "formats" / "1"
    index, before = shutil.copytree(first / "index", tmp_path / "index"), Index(first / "index")
    add_to_index([Fact("new", "Yetis eat lichen.")], index)
    remove_from_index(index, ids=["f0"])
    engine = Engine(index, first / "default")
    assert [engine.index.facts[row] for row in range(39)] == [before.facts[r] for r in range(1, 40)]
    assert engine.search("What do yetis eat?")[0].id == "new"


@pytest.mark.parametrize(("preset", "given"), [("default", False), ("paper", True)])
def test_a_large_index_changes_as_a_build_under_its_statistics_would(
    tmp_path, encoder, write, monkeypatch, preset, given
):
    monkeypatch.setattr(search, "EXACT_UP_TO", 100)
    monkeypatch.setattr(update, "MAX_DRIFT", 9)
    lines, generator = DEMO.read_text(encoding="utf-8").splitlines(), np.random.default_rng(0)

    def record(name):
        first, second, third = generator.choice(lines, 3)
        return {
            "id": name,
            "text": f"{first[:-1]} by {second}",
            "title": " ".join(third.split()[:2]),
        }

    records, index = [record(f"f{n}") for n in range(900)], tmp_path / "index"
    words = {word.strip(".") for line in lines for word in line.split()} | {"zorblax"}
    options = {"vocab": write("words", "\n".join(sorted(words)))} if given else {"miner": "rules"}
    options |= {"encoder": encoder, "preset": preset}
    drfact.build_index(corpus := write("a.jsonl", jsonl(records)), index, **options)
    extra = [{"id": "z", "text": "Zorblax buries the eat of spreads."}]
    for turn in range(3):
        records = [r for r in records if r["id"] != "z"][: -300 * (turn % 2) or None]
        records[100 * turn + 5] = record(f"changed{turn}")
        records += [record(f"new{turn}-{n}") for n in range(9)] + extra * (turn != 1)
        add_to_index(write("a.jsonl", jsonl(records)), index)

        ours = Index(index)
        facts, mentions = ours.facts, ours.mentions
        assert ours.stored.settings["changed"] and list(facts.ids) == [r["id"] for r in records]
        assert on_disk(index, b"buries") == (turn != 1) == ("zorblax" in mentions.terms)
        texts = [facts.indexed(row) for row in range(len(facts))]
        linked = link_texts(texts, facts.titles, mentions.vocabulary())
        np.testing.assert_equal(linked, (mentions.tokens, mentions.concepts, mentions.spans))
        rarity = load(ours.stored.path("links"), "rarity")
        np.testing.assert_equal(
            Linking(mentions, ours.rules, rarity, ours.hubs).build(), ours.followers
        )
        model = Encoder(ours.checkpoint)
        for table, strings in ((ours.vectors[:], texts), (ours.concept_vectors[:], mentions.names)):
            np.testing.assert_allclose(
                table, model.vectors(model.tokenise(strings, "document")), atol=4e-3
            )
        pairs = (
            ours.vectors[mentions.concepts.row_ids],
            ours.concept_vectors[mentions.concepts.values],
        )
        np.testing.assert_allclose(
            ours.likeness, np.einsum("nd,nd->n", *pairs, dtype="f"), atol=1e-6
        )
        spliced, rebuilt = (search._load(ours.stored.path("search")) for _ in range(2))
        rebuilt.reset()
        rebuilt.add(ours.vectors[:].astype("f"))
        np.testing.assert_array_equal(scores_by_row(spliced, ours), scores_by_row(rebuilt, ours))

    allowed = np.arange(len(facts)) % 2 == 0
    found = ours.search.within(allowed, ours.vectors)(ours.vectors[:9].astype("f"), 999)
    assert all(set(row) - {-1} == set(np.flatnonzero(allowed)) for row in found)

    drfact.compact_index(index)
    drfact.build_index(corpus, tmp_path / "again", **options)
    assert parts(index) == parts(tmp_path / "again")
    ours, fresh = (Engine(folder, reader=False) for folder in (index, tmp_path / "again"))
    assert ours.ask(QUESTIONS) == fresh.ask(QUESTIONS)


def test_damage_is_not_copied_into_the_next_version(docs):
    (path,) = docs[1].rglob("texts.values.npy")
    path.write_bytes(path.read_bytes().replace(b"Amber", b"Ember"))
    with pytest.raises(DrFactError, match="is damaged"):
        add_to_index([Fact("new", "Owls hunt.")], docs[1])

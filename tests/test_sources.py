"""What a folder gives, and how an index follows its files."""

import os
import shutil
import stat
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import drfact
from drfact import DrFactError, Engine, add_to_index, remove_from_index
from drfact.index.index import Index
from drfact.sources.corpus import read_corpus
from tests.helpers import MANY, ROOT, jsonl
from tests.test_update import contents, docs, on_disk, parts  # noqa: F401

# ruff: noqa: F811
posix = pytest.mark.skipif(os.name != "posix", reason="It needs links and permission bits.")


def texts(index):
    return sorted(Index(index).facts.texts)


@posix
def test_a_repository_gives_its_documents_alone(write, tmp_path, caplog):
    kept = ["README.md", "docs/model-parts/a.md", "docs/own.log.md", "vendor/terms.md"]
    secret = """id_ed25519 credentials main.py node_modules/x/a.md build/a.md docs/a.log.md
    docs/private/a.md env/lib/a.txt .env.txt""".split()
    for name in (*kept, *secret, "env/pyvenv.cfg", ".git/HEAD", "../outside.md"):
        write(f"repo/{name}", "Text.")
    write("repo/.gitignore", "\ufeff/build/\r\n*.log.md\r\n")
    write("repo/docs/.drfactignore", "private\n!own.log.md")
    repo = tmp_path / "repo"
    for name, target in {
        "out.md": "../outside.md",
        "in.md": "README.md",
        "b.md": "build/a.md",
    }.items():
        (repo / name).symlink_to(target)
    reading = read_corpus(repo)
    assert list(reading.facts) == kept
    assert {Path(path).name: why.split()[-1] for path, why in reading.left_out.items()} == {
        **dict.fromkeys(("id_ed25519", "credentials", "main.py"), "ending"),
        **dict.fromkeys(("node_modules", "env"), "dependencies"),
        **{"build": ".gitignore", "a.log.md": ".gitignore", "private": ".drfactignore"},
        **{"out.md": "folder", "b.md": "read"},
    }
    assert "Left out (no known ending)" in caplog.text
    assert list(read_corpus(repo / "docs").facts) == ["model-parts/a.md", "own.log.md"]
    named = [repo / "build", repo / "credentials", repo / "out.md"]
    assert list(read_corpus(named).facts) == ["build/a.md", "credentials", "out.md"]


@posix
def test_an_index_is_no_more_readable_than_its_sources(docs):
    folder, index = docs
    assert index.stat().st_mode & stat.S_IROTH
    (folder / "rota.md").chmod(0o640)
    add_to_index(None, index)
    assert {path.stat().st_mode & 0o047 for path in (index, *index.rglob("*.*"))} == {0o040}
    (folder / "billing").chmod(0o700)
    add_to_index(None, index)
    assert not any(path.stat().st_mode & 0o077 for path in (index, *index.rglob("*")))


def test_what_becomes_ignored_goes(docs, write):
    write("docs/.drfactignore", "billing/")
    assert add_to_index(None, docs[1]).files == {"billing/index.md": "gone"}
    assert not on_disk(docs[1], b"zorvath")


def test_strict(docs, write, cli, tmp_path):
    folder, index = docs
    before = parts(index)
    write("docs/new.md", "Owls hunt.")
    write("docs/bad.pdf", "no")
    for command in (("add", "--index", index), ("index", folder, "--out", index)):
        status, _, error = cli(*command, "--strict")
        assert (status, "bad.pdf" in error, parts(index)) == (2, True, before)


def test_a_dry_run_shows_what_the_run_then_does(docs, write, cli):
    folder, index = docs
    (folder / "rota.md").rename(folder / "shifts.md")
    (folder / "billing/index.md").unlink()
    write("docs/search/index.md", "Queries go to Vesk.\n\nOtters eat urchins.")
    write("docs/new.md", "Owls hunt.")
    before, planned = parts(index), cli("add", "--index", index, "--dry-run")[1]
    assert parts(index) == before
    assert sorted(planned.splitlines()[:-1]) == [
        "billing/index.md: gone",
        "new.md: new",
        "search/index.md: changed",
        "shifts.md: moved from rota.md",
    ]
    assert cli("add", "--index", index)[1] == planned.replace("would be ", "")


@posix
@pytest.mark.parametrize("parent", [False, True])
@pytest.mark.parametrize("moved", ["docs", "docs/search", "docs/search/index.md"])
def test_a_move_and_an_edit_leave_one_copy(docs, tmp_path, moved, parent):
    before, new = texts(docs[1]), tmp_path / "new"
    new.mkdir()
    place = (tmp_path / moved).rename(new / ("other.md" if "." in moved else "other"))
    edited = next(path for path in new.rglob("*.md") if "Plimbly" in path.read_text())
    edited.write_text(edited.read_text().replace("Plimbly", "Vesk"))
    change = add_to_index(new if parent else place, docs[1])
    assert texts(docs[1]) == [text.replace("Plimbly", "Vesk") for text in before]
    assert "missing" not in change.files.values() and not add_to_index(None, docs[1]).files


@posix
@pytest.mark.parametrize("given", ["current", "v2", None])
def test_a_link_that_is_pointed_elsewhere(write, tmp_path, encoder, given):
    for version in ("v1", "v2"):
        write(f"{version}/a.md", f"The port is {version}.")
    (link := tmp_path / "current").symlink_to("v1")
    drfact.build_index(link, tmp_path / "index", encoder=encoder)
    link.unlink()
    link.symlink_to("v2")
    add_to_index(given and tmp_path / given, tmp_path / "index")
    assert contents(tmp_path / "index") == [("a.md", "The port is v2.")]


def test_an_empty_mount_point_loses_nothing_without_prune(docs, write, cli):
    folder, index = docs
    add_to_index(write("more/owls.md", "Owls hunt."), index)
    before = texts(index)
    shutil.rmtree(folder)
    folder.mkdir()
    status, _, error = cli("add", folder, "--index", index)
    assert (status, "--prune" in error) == (2, True)
    status, out, error = cli("add", "--index", index)
    assert (status, "rota.md: missing" in out, "--prune" in error) == (0, True, True)
    assert texts(index) == before
    assert cli("add", "--index", index, "--prune")[0] == 0
    assert texts(index) == ["Owls hunt."]


def test_like_files_elsewhere_do_not_make_an_absent_folder_count_as_moved(docs, write, tmp_path):
    footer, index = "This page is confidential.", docs[1]
    for name, text in (("a", f"Owls hunt. {footer}"), ("b", f"Bats fly. {footer}"), ("c", "MIT.")):
        write(f"share/{name}.md", text)
    add_to_index(tmp_path / "share", index)
    shutil.rmtree(tmp_path / "share")
    write("share/NOT_MOUNTED.txt", "")
    for name, text in (("a", f"Cats nap. {footer}"), ("c", "MIT.")):
        write(f"docs/{name}.md", text)
    add_to_index(None, index)
    assert {"Owls hunt.", "Bats fly.", "Cats nap."} < set(texts(index))


def test_a_file_that_broke_as_its_folder_moved_keeps_its_facts(docs, write, tmp_path):
    before, folder = contents(docs[1]), docs[0].rename(tmp_path / "manual")
    write("manual/rota.md", "---\na: b: c\n---\n")
    assert list(add_to_index(folder, docs[1]).skipped) == ["rota.md"]
    assert contents(docs[1]) == before


def test_a_removed_record_stays_out_by_its_id_and_its_twin_stays_in(docs, write):
    records = [{"id": n, "text": "Owls hunt voles at night."} for n in range(3)]
    add_to_index(write("docs/a.jsonl", jsonl(records)).parent, docs[1])
    remove_from_index(docs[1], ids="1")
    records[1]["text"] = "Owls hunt mice."
    add_to_index(write("docs/a.jsonl", jsonl(records)).parent, docs[1])
    assert set(Index(docs[1]).facts.ids) & {"0", "1", "2"} == {"0", "2"}


@posix
def test_what_was_removed_stays_out_of_links_and_copies(docs, tmp_path):
    folder, index = docs
    remove_from_index(index, sources="billing", ids="search/index.md:1")
    (tmp_path / "link").symlink_to("docs")
    add_to_index([tmp_path / "link", shutil.copytree(folder, tmp_path / "copy")], index)
    assert set(texts(index)) == {"Team Amber is on call.", "Otters eat urchins."}


@pytest.mark.skipif(not shutil.which("git"), reason="Git is the check.")
@pytest.mark.parametrize(
    "lines",
    [
        *("* !*/ !*.md", "docs/** !docs/keep.md", "docs/**/", "*/ !docs/", "/a.md sub/"),
        "build\\ ! [z-a] [[:upper:]]*",
    ],
)
def test_ignore_files_mean_what_they_mean_to_git(write, tmp_path, lines):
    for name in "a.md B.md c.txt docs/a.md docs/keep.md docs/c.txt docs/sub/a.md".split():
        write(name, "Text.")
    write(".gitignore", "\n".join(lines.split()))
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)
    for folder in (tmp_path, tmp_path / "docs"):
        listed = subprocess.check_output(
            "git ls-files -o --exclude-standard".split(), cwd=folder, text=True
        )
        assert set(read_corpus(folder).facts) == set(listed.split()) - {".gitignore"}


def test_a_disk_inside_a_folder_may_be_unmounted(docs, monkeypatch):
    folder, index = docs
    monkeypatch.setattr(Path, "is_mount", lambda path: path.name == "billing")
    add_to_index(None, index)
    (folder / "billing/index.md").unlink()
    assert add_to_index(folder, index).files == {"billing/index.md": "missing"}


def test_batches_from_passing_files_all_stay(build, write):
    index = build("Owls hunt.")
    for number in range(3):
        path = write(f"{number}/batch.jsonl", jsonl([{"text": f"Sales were {number}."}]))
        add_to_index(path, index)
        path.unlink()
    assert len(texts(index)) == 4


@pytest.mark.parametrize("source", ["search/index.md", "search"])
def test_what_was_removed_stays_out_until_it_is_named(docs, write, tmp_path, source):
    folder, index = docs
    before = texts(index)
    remove_from_index(index, sources=source)
    write("docs/search/index.md", (folder / "search/index.md").read_text() + "\n")
    assert not add_to_index(folder, index).added
    add_to_index(folder := folder.rename(tmp_path / "manual"), index)
    assert len(texts(index)) == 2
    add_to_index(folder / source, index)
    add_to_index(folder, index)
    assert texts(index) == before


def test_a_source_is_the_path_that_it_means_here(docs, write, monkeypatch):
    folder, index = docs
    add_to_index(write("docs/index.md", "Welcome."), index)
    monkeypatch.chdir(folder / "billing")
    with pytest.raises(DrFactError, match="is both the name of"):
        remove_from_index(index, sources="index.md")
    remove_from_index(index, sources="./index.md")
    assert "Welcome." in texts(index) and not on_disk(index, b"zorvath")


def test_nothing_of_a_removed_sentence_remains_or_returns(docs, write):
    folder, index = docs
    text = "Odalys Brenwick is a clerk. She reported the fraud."
    add_to_index(write("docs/case.txt", text).parent, index)
    assert remove_from_index(index, ids="case.txt:1#1").removed == 1
    for _ in range(2):
        assert not on_disk(index, b"brenwick") and "She reported the fraud." in texts(index)
        write("docs/case.txt", f"It was May.\n{text}")
        add_to_index(folder, index)


def test_two_tables_with_the_same_ids_and_a_record_in_two_files(write, tmp_path, encoder):
    write("docs/products.csv", "id,name\n1,Glaze")
    for name in ("a", "b"):
        write(f"docs/{name}.jsonl", jsonl([{"id": "r", "text": "Owls hunt."}]))
    drfact.build_index(tmp_path / "docs", index := tmp_path / "index", encoder=encoder)
    add_to_index(write("docs/suppliers.csv", "id,name\n1,Heron"), index)
    assert list(Index(index).facts.ids) == ["r", "r", "1", "suppliers.csv/1"]
    drfact.build_index(tmp_path / "docs", tmp_path / "again", encoder=encoder)
    assert parts(index) == parts(tmp_path / "again")
    remove_from_index(index, sources="a.jsonl")
    assert Engine(index).search("Owls hunt.", where={"id": "r"})[0].source == "b.jsonl"


def test_an_index_that_has_moved_alone_takes_no_stranger_for_its_folder(write, tmp_path, encoder):
    folder = write("docs/a.md", "Owls hunt.").parent
    drfact.build_index(folder, folder / "index", encoder=encoder)
    index = (folder / "index").rename(write("other/secret.md", "Hush.").with_name("index"))
    assert not add_to_index(None, index).files


def test_an_index_of_format_2_follows_its_files_and_drops_what_is_now_left_out(tmp_path):
    project = shutil.copytree(ROOT / "tests/formats/2/project", tmp_path / "project")
    index = Index(project / "index")
    rows = index.facts.passage_rows(index.facts.named({"notes.txt:1"})["notes.txt:1"][0])
    assert index.facts.joined(rows) == "Ada Quill is a poet. She lives in Vesk."
    hits = Engine(index).search("Who lives in Vesk?", exclude={"id": "notes.txt:1#1"})
    assert "Quill" not in repr(hits)
    (project / "docs/old.md").unlink()
    change = add_to_index(project / "docs", project / "index")
    assert change.files == {"credentials": "gone", "old.md": "gone"}
    assert texts(project / "index") == ["Ada Quill is a poet.", "She lives in Vesk."]


PLACES = st.sampled_from(["a.md", "b.md", "x/a.md", "x/c.md", "y/z/d.md"])
STEPS = st.lists(
    st.tuples(
        st.sampled_from("write edit move copy link delete rename-root unmount add remove".split()),
        PLACES,
        PLACES,
    ),
    min_size=3,
    max_size=9,
)


@posix
@settings(max_examples=200 if MANY else 12)
@given(steps=STEPS)
@example(steps=[("link", "a.md", "b.md")])
def test_any_changes_to_a_folder_end_as_a_new_build_does(encoder, steps):
    with TemporaryDirectory() as name:
        top, removed = Path(name).resolve(), set()
        root, index = top / "docs", top / "index"

        def put(place, text):
            (path := root / place).parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            path.write_text(text)

        def check():
            paths = (path for path in sorted(root.rglob("*.md")) if not path.is_symlink())
            wanted = [(p.relative_to(root).as_posix(), p.read_text()) for p in paths]
            facts = [
                (n, line) for n, text in wanted if n not in removed for line in text.split("\n")
            ]
            assert contents(index) == facts

        for place in ("keep.md", "a.md", "x/a.md"):
            put(place, f"The file {place} is here.")
        drfact.build_index(root, index, encoder=encoder)
        for number, (step, first, second) in enumerate(steps):
            path = root / first
            usable = path.is_file() and not path.is_symlink() and not {first, second} & removed
            if step == "write" and first not in removed:
                put(first, f"Step {number} wrote this.")
            elif step == "edit" and usable:
                put(first, f"{path.read_text()}\nStep {number} added this.")
            elif step in ("move", "copy", "link") and usable and first != second:
                put(second, path.read_text())
                if step != "copy":
                    path.unlink()
                if step == "link":
                    path.symlink_to(os.path.relpath(root / second, path.parent))
            elif step == "delete" and usable:
                path.unlink()
            elif step == "rename-root":
                add_to_index(None, index)
                add_to_index(root := root.rename(top / f"docs{number}"), index)
                check()
            elif step == "unmount":
                before, away = contents(index), root.rename(top / "away")
                root.mkdir()
                add_to_index(None, index)
                assert contents(index) == before
                away.replace(root)
            elif step == "add":
                add_to_index(path if usable else None, index)
                check()
            elif step == "remove" and usable:
                add_to_index(None, index)
                remove_from_index(index, sources=str(path))
                removed.add(first)
        add_to_index(None, index)
        check()
        if not removed:
            drfact.build_index(root, top / "again", encoder=encoder)
            assert parts(index) == parts(top / "again")

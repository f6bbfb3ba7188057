import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot

import sideband as sb
from sideband.events import rootfile


def test_lists_keep_their_order_and_globs_are_sorted(write, tmp_path):
    for name, value in (("b2", 2.0), ("b1", 1.0), ("a", 3.0)):
        write(f"{name}.root", {"x": [value]})
    assert sb.read([f"{tmp_path}/b*.root:Events", tmp_path / "a.root"])["x"].tolist() == [1, 2, 3]


@pytest.mark.parametrize("name", ["with space.root", "a:b.root", "données.root", "set[1].root"])
def test_odd_paths(write, name):
    path = write(name, {"x": [1.0, 2.0]})
    assert len(sb.read(path)) == len(sb.read(f"{path}:Events")) == 2


def test_a_url_is_handed_to_uproot(write):
    assert sb.read(f"file://{write('a.root', {'x': [1.0, 2.0]})}:Events")["x"].tolist() == [1, 2]


def test_no_match_and_a_file_listed_twice(write, tmp_path):
    path = write("ttbar.root", {"x": [1.0]})
    with pytest.raises(sb.InputError, match=r"no file matches .*tbar\.root.*'ttbar\.root'"):
        sb.read(tmp_path / "tbar.root")
    with pytest.raises(sb.InputError, match="listed twice"):
        sb.read([path, f"{tmp_path}/../{tmp_path.name}/t*.root"])


def test_only_the_latest_cycle_is_read(tmp_path):
    with uproot.recreate(tmp_path / "a.root") as file:
        for values in ([1.0], [2.0, 3.0]):
            file.mktree("Events", {"x": float}).extend({"x": np.array(values)})
    assert uproot.open(tmp_path / "a.root").keys() == ["Events;1", "Events;2"]
    assert sb.read(tmp_path / "a.root")["x"].tolist() == [2, 3]


def test_the_event_tree_is_found_or_asked_for(write):
    assert len(sb.read(write("a.root", {"x": [1.0, 2.0]}, Runs={"n": [1]}))) == 2
    path = write("b.root", **{"dir/one": {"x": [1.0]}, "two": {"x": [2.0]}})
    assert sb.read(f"{path}:dir/one")["x"].tolist() == [1]
    with pytest.raises(sb.InputError, match="2 event trees"):
        sb.read(path)
    with pytest.raises(sb.InputError, match="Did you mean 'two'"):
        sb.read(path, tree="twoo")


def test_a_tree_with_no_entries(write):
    empty = write("empty.root", {"x": np.zeros(0), "j": ak.Array([[1.0]])[:0]})
    full = write("full.root", {"x": [1.0], "j": [[2.0]]})
    assert len(sb.read(empty, cut="j[0] > 1")) == 0
    assert sb.read([empty, full], cut="j[0] > 1")["x"].tolist() == [1]


def test_odd_branch_names(write_tree):
    names = ["a.b", "p/t", "m:x", "e(1)", "w-up"]
    events = sb.read(write_tree("a.root", {name: [float(number)] for number, name in enumerate(names)}))
    assert (
        [events[f"`{name}` + 1"][0] for name in names]
        == [events[f"{name} + 1"][0] for name in names]
        == [1, 2, 3, 4, 5]
    )


def test_one_bad_file_among_many_is_named(write, tmp_path):
    good = write("good.root", {"x": np.arange(5000.0)})
    other = write("other.root", {"y": [1.0]})
    (tmp_path / "short.root").write_bytes(Path(good).read_bytes()[:-300])
    (tmp_path / "text.root").write_text("not ROOT\n" * 100)
    for bad in (other, tmp_path / "short.root", tmp_path / "text.root"):
        with pytest.raises(sb.InputError, match=Path(bad).name):
            sb.read([good, bad], cut="x > 0")


def test_only_the_columns_in_use_are_read(write, monkeypatch):
    path = write("a.root", {"Jet": ak.zip({"pt": [[40.0]], "eta": [[1.0]], "tag": [[1.0]]}), "met": [1.0], "w": [2.0]})
    read, names = rootfile.TreeSource.read, set()
    monkeypatch.setattr(rootfile.TreeSource, "read", lambda self, name: names.add(name[-3:]) or read(self, name))
    assert sb.read(path, define={"jets": "Jet[Jet.pt > 30]", "idle": "met"})["jets.eta[0]"].tolist() == [1]
    assert {name.strip("._") for name in names} == {"pt", "eta"}


def test_more_files_than_stay_open_are_closed_and_not_parsed_again_for_each_pass(write, tmp_path, monkeypatch):
    for number in range(20):
        write(f"{number}.root", {"x": [1.0, number]})
    plain, opened = uproot.open, []
    monkeypatch.setattr(uproot, "open", lambda *args, **options: opened.append(plain(*args, **options)) or opened[-1])
    sample = sb.read(tmp_path / "*.root", cut="x > 0", weight="x")
    assert (len(sample), sample.weights.sum(), len(sample.ids)) == (39, 210, 39) and len(opened) <= 2 * 20 + 1
    assert sum(not each.closed for each in opened) <= 17


def test_chunks_within_one_long_basket(write):
    counts = np.arange(90_000) % 3
    jagged = ak.unflatten(np.arange(counts.sum(), dtype=float), counts)
    parts = sb.read(write("a.root", {"j": jagged})).parts(35_000)
    assert ak.array_equal(ak.concatenate([part["j"] for part in parts]), jagged)


def test_a_file_that_is_written_again_is_read_again(write):
    assert sb.read(write("a.root", {"x": [1.0]}))["x"].tolist() == [1]
    assert sb.read(write("a.root", {"x": [5.0, 6.0]}))["x"].tolist() == [5, 6]


def test_friends_follow_the_uncut_entries_across_files(write):
    files = [write("a.root", {"x": [1.0, 2.0]}), write("b.root", {"x": [3.0]})]
    friend = write("friend.root", weights={"factor": [10.0, 20.0, 30.0], "x": [7.0, 8.0, 9.0]})
    events = sb.read(files, friends=friend, cut="x > 1", weight="factor")
    assert events.weights.tolist() == [20, 30]
    assert events["weights.x"].tolist() == [8, 9]
    with pytest.raises(sb.InputError, match=r"friend.*3 entries, but the sample has 2"):
        sb.read(files[0], friends=friend)


def test_a_column_of_your_own(write):
    events = sb.read(write("a.root", {"x": [1.0, 2.0, 3.0]}), cut="x != 2").with_column("own", [5.0, 6.0])
    assert events["own + x"].tolist() == [6, 9]


def test_ids_are_exact_and_survive_a_copy_of_the_file(write, tmp_path):
    numbers = np.array([2**24 + 1, 2**53 + 1, 2**63 + 1], dtype=np.uint64)
    assert sb.read(write("a.root", {"event": numbers})).ids.tolist() == numbers.tolist()
    repeated = sb.read(write("b.root", {"event": [5, 5, 5], "run": [1, 2, 2], "luminosityBlock": [1, 1, 2]}))
    assert len(set(repeated.ids)) == 3
    anonymous = write("c.root", {"x": [1.0, 1.0]})
    assert sb.read(anonymous).ids.tolist() == sb.read(shutil.copy(anonymous, tmp_path / "d.root")).ids.tolist()


def test_a_misspelt_option(write):
    with pytest.raises(sb.InputError, match="Did you mean 'weight'"):
        sb.read(write("a.root", {"x": [1.0]}), weights="x")


def test_threads_may_read_one_file_together(tmp_path):
    values, interval = np.random.default_rng(0).normal(size=(200, 3000)), sys.getswitchinterval()
    with uproot.recreate(tmp_path / "a.root") as file:
        tree = file.mktree("Events", {"x": "f8"})
        for basket in values:
            tree.extend({"x": basket})
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            context = sb.Context(executor=pool, chunk_size=5000)
            events = sb.Wanted(("x",)).collect(sb.read(tmp_path / "a.root"), context)
    finally:
        sys.setswitchinterval(interval)
    assert np.array_equal(events.inputs.features[:, 0], values.ravel().astype("f4"))

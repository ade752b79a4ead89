"""Where kernels are kept, and when they are compiled again."""

import importlib
import sys

import numba
import pytest

from seawall.kernels import compiled

SOURCES = {
    "__init__": "",
    "units": "STEP = 1\nSCALE = 10\n",
    "inner": """
from seawall.kernels.compiled import loop
from planted.units import STEP

@loop
def step(number):
    return number + STEP
""",
    "outer": """
from seawall.kernels.compiled import kernel
from planted import units
from planted.inner import step

@kernel
def answer(number):
    return step(number) * units.SCALE
""",
}


@pytest.fixture
def package(tmp_path, monkeypatch):
    folder = tmp_path / "planted"
    folder.mkdir()
    for name, source in SOURCES.items():
        (folder / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.chdir(tmp_path)
    return folder


@pytest.fixture
def read_only(package):
    """A file in the folder's way stops root too."""
    (package / "__pycache__").touch()


def start(number=1):
    """The kernel's answer as a new process would find it, and whether it had to be compiled."""
    compiled._source.cache_clear()
    compiled._explain.cache_clear()
    try:
        answer = importlib.import_module("planted.outer").answer
        return answer(number), bool(answer.stats.cache_misses)
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "planted"]:
            del sys.modules[name]


def test_each_signature_is_compiled_once(package, capsys):
    assert [start(1), start(0.25)] == [(20, True), (12.5, True)]
    assert "this happens once" in capsys.readouterr().err
    assert [start(1), start(0.25)] == [(20, False), (12.5, False)]
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [("inner", "+", "-", 0), ("units", "STEP = 1", "STEP = 2", 30), ("units", "10", "100", 200)],
)
def test_a_change_in_another_file_is_not_missed(package, name, old, new, expected):
    start()
    (package / f"{name}.py").write_text(SOURCES[name].replace(old, new))
    assert start() == (expected, True)


def test_a_file_that_was_cut_short_is_replaced(package):
    start()
    for kept in package.glob("__pycache__/*"):
        kept.write_bytes(kept.read_bytes()[:500])
    assert [start(), start()] == [(20, True), (20, False)]


def test_a_read_only_install_uses_the_home(read_only, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert [start(), start()] == [(20, True), (20, False)]
    assert list(tmp_path.glob("home/**/outer.answer*"))


@pytest.mark.parametrize("home", ["{}/planted/units.py", "{}/shared", "relative"])
def test_it_runs_with_no_private_folder_and_keeps_nothing(read_only, tmp_path, monkeypatch, capsys, home):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared").chmod(0o777)
    monkeypatch.setenv("HOME", home.format(tmp_path))
    before = sorted(tmp_path.rglob("*"))
    assert start() == (20, True)
    assert capsys.readouterr().err == f"seawall: {compiled._NOT_KEPT}\n"
    assert sorted(tmp_path.rglob("*")) == before

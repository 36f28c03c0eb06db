"""Every package that feedline imports is declared, at a minimum that the installed one meets."""

import ast
import importlib.metadata
import re
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

import feedline
from support.processes import run_python

TESTS = Path(__file__).parent
PROJECT = tomllib.loads((TESTS.parent / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
SOURCES = [path.read_text() for path in Path(feedline.__file__).parent.rglob("*.py")]


def get_requirements(extra):
    """Return an extra's requirements, with those of the extras that it includes."""
    requirements = set()
    for requirement in map(Requirement, EXTRAS[extra]):
        if requirement.name == "feedline":
            requirements.update(*map(get_requirements, requirement.extras))
        else:
            requirements.add(requirement)
    return requirements


OPTIONAL = get_requirements("all")
DECLARED = OPTIONAL | set(map(Requirement, PROJECT["dependencies"]))


def imported_modules(source):
    """One that is only looked up in `sys.modules` is there because the user imported it."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module
    yield from re.findall(r'(?:import_module|find_spec)\(f?"([\w.]+)', source)


def test_all_gives_every_extra():
    assert set().union(*map(get_requirements, EXTRAS)) == OPTIONAL
    assert {"torch", "cloud", "tables"} <= set(EXTRAS)  # they have been released


def test_the_installed_packages_meet_the_minimums():
    for requirement in DECLARED:
        assert importlib.metadata.version(requirement.name) in requirement.specifier, requirement


def test_the_version_is_the_same_everywhere():
    assert feedline.__version__ == PROJECT["version"]
    assert f"\n## {feedline.__version__}\n" in (TESTS.parent / "CHANGELOG.md").read_text()


def test_every_import_is_declared():
    modules = {name.partition(".")[0] for source in SOURCES for name in imported_modules(source)}
    foreign = modules - sys.stdlib_module_names - {"feedline"}
    packages = {"pillow" if name == "PIL" else name for name in foreign}
    assert {"numpy", "pillow"} <= packages <= {each.name for each in DECLARED}


def test_advice_names_only_extras_that_exist():
    advised = {word for source in SOURCES for word in re.findall(r"pip install ([^\s\"]+)", source)}
    assert advised and advised <= {f"'feedline[{name}]'" for name in EXTRAS}


def test_a_missing_package_names_its_extra(tmp_path):
    (tmp_path / "a.parquet").write_bytes(b"PAR1")
    code = """
        import sys
        sys.modules.update(dict.fromkeys(sys.argv[2:]))
        import inspect, feedline as fl
        assert "Pipeline" in dict(inspect.getmembers(fl))
        for call in [
            lambda: fl.DataLoader,
            lambda: fl.Manifest(sys.argv[1]),
            lambda: fl.decode_image("http://127.0.0.1:1/a.jpg"),
        ]:
            try:
                call()
            except ImportError as error:
                print(error)
    """
    absent = ["PIL" if each.name == "pillow" else each.name for each in OPTIONAL]
    errors = run_python(code, tmp_path / "a.parquet", *absent).stdout
    assert re.findall(r"feedline\[(\w+)\]", errors) == ["torch", "tables", "cloud"]

"""The manual's links lead somewhere, its examples parse, and its reference is complete."""

import ast
import re
import shlex

import click
import pytest
from harness import ROOT

import truthprof
from truthprof import cli

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = (ROOT / "docs/reference.md").read_text()
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
OPTION = re.compile(r"(?<![\w-])--?[a-z][\w-]*")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return FENCE.sub("", page.read_text())


def examples(page, language):
    return [text for marked, text in FENCE.findall(page.read_text()) if marked == language]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def options_of(command):
    options = [param for param in command.params if isinstance(param, click.Option) and not param.hidden]
    return {name for option in options for name in (*option.opts, *option.secondary_opts)}


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\((docs/\w+\.md)\)", prose(ROOT / "README.md")))
    assert listed == {f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md")}


def test_pages_that_the_code_mentions_exist():
    files = [file for folder in ("src", "tests", "benchmarks", "fuzz") for file in (ROOT / folder).rglob("*.py")]
    for file in [*files, *(ROOT / "deploy").iterdir()]:
        for name in re.findall(r"\bdocs/[\w-]+\.md", file.read_text(errors="replace")):
            assert (ROOT / name).exists(), file


@each_page
def test_examples_parse(page):
    for text in examples(page, "python"):
        ast.parse(text)
    shell = "".join(examples(page, "sh"))
    calls = re.findall(r"(?:^ *|&& (?:\.venv/bin/)?)truthprof ([^&|>\n]*)", shell, re.MULTILINE)
    # In a sentence, a command may be named without its arguments, or with capitals in their place.
    calls += re.findall(r"`truthprof (\w+ [^`A-Z]+)`", prose(page))
    for call in calls:
        name, *arguments = shlex.split(call, comments=True)
        cli.truthprof.commands[name].make_context(name, arguments)


@pytest.mark.parametrize("name", cli.truthprof.commands)
def test_the_reference_has_each_option_under_its_command(name):
    sections = {text.partition("\n")[0]: text for text in re.split(r"^###? ", REFERENCE, flags=re.MULTILINE)}
    [section] = [text for heading, text in sections.items() if f"`{name}`" in heading]
    if "(#filters)" in section:
        section += sections["`report` and `export`"].partition("#### Filters")[2]
    assert options_of(cli.truthprof.commands[name]) <= set(OPTION.findall(section))


def test_the_reference_invents_no_option():
    commands = REFERENCE.partition("\n## Commands")[2].partition("\n## ")[0]
    described = OPTION.findall(" ".join(re.findall(r"^\| (`.*?) \| ", commands, re.MULTILINE)))
    assert described
    assert set(described) <= set().union(*map(options_of, cli.truthprof.commands.values()))


def test_the_reference_has_each_public_name():
    assert [name for name in truthprof.__all__ if f"`{name}`" not in REFERENCE] == []

"""`compare --git` runs each revision's own code, and leaves the repository alone."""

import json
import signal
import sys
import venv

import pytest
from harness import TRUTHPROF, assert_refused, eventually, finish

QUICK = "--json", "--time-limit", 0.5, "--warmup", 0
BENCH = "import os, pkg\nprint(pkg.VERSION, file=open(os.environ['LOG'], 'a'))\npkg.work()"
PACKAGE = "import time\nVERSION = {!r}\ndef work():\n    time.sleep({})"
HOOK = """
import importlib.util, sys
class Finder:
    def find_spec(name, path, target=None):
        return importlib.util.spec_from_file_location(name, {!r}) if name == "pkg" else None
sys.meta_path.{}Finder)
"""


class Project:
    """Two commits of a package, an edit to it, and an environment in the working tree."""

    def __init__(self, lab):
        self.lab, self.root, self.scratch = lab, lab.folder / "my repo", lab.folder / "scratch"
        self.scratch.mkdir()
        lab.environment |= {"LOG": str(lab.folder / "log"), "TMPDIR": str(self.scratch)}
        self.write(".venv", ".gitignore")
        self.write("", "pyproject.toml")
        self.write(BENCH, "bench/run.py")
        self.git("init")
        self.commit("old", 0.05)
        self.commit("new", 0)
        self.write(PACKAGE.format("edited", 0), "src/pkg/__init__.py")
        venv.create(self.root / ".venv", symlinks=True)
        (self.site,) = self.root.glob(".venv/lib/*/site-packages")

    def write(self, text, name):
        return self.lab.write(text, self.root / name)

    def git(self, *arguments, folder=None):
        settings = "-c", "user.name=test", "-c", "user.email=", "-c", "protocol.file.allow=always"
        done = self.lab.call("git", *settings, *arguments, cwd=folder or self.root)
        assert done.returncode == 0, done.stderr

    def commit(self, version, seconds):
        self.write(PACKAGE.format(version, seconds), "src/pkg/__init__.py")
        self.git("add", ".")
        self.git("commit", "-m", version)

    def install(self, how):
        own = str(self.root / "src/pkg/__init__.py")
        files = {
            "path": {"pkg.pth": str(self.root / "src")},
            "copy": {"pkg/__init__.py": PACKAGE.format("installed", 0)},
            "hook": {"pkg.pth": "import hook", "hook.py": HOOK.format(own, "append(")},
            "eager hook": {"pkg.pth": "import hook", "hook.py": HOOK.format(own, "insert(0, ")},
        }
        for name, text in files[how].items():
            self.write(text, self.site / name)

    def state(self):
        paths = [path for path in [self.root, *self.root.rglob("*")] if ".venv" not in path.parts]
        return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in paths}

    def compare(self, *arguments, folder="bench"):
        before = self.state()
        done = self.lab.truthprof("compare", *QUICK, *arguments, cwd=self.root / folder)
        assert self.state() == before and not list(self.scratch.iterdir())
        return done

    def seen(self, done):
        assert done.returncode == 0, done.stderr
        return list(dict.fromkeys((self.lab.folder / "log").read_text().split()))


@pytest.fixture
def project(lab):
    return Project(lab)


@pytest.mark.parametrize("how", ["path", "hook", "copy"])
def test_each_side_imports_its_own_code_however_the_project_is_installed(project, how):
    project.install(how)
    done = project.compare("--no-profile", "--git", "HEAD~", "HEAD", "--", "../.venv/bin/python", "run.py")
    assert project.seen(done) == ["old", "new"]
    assert "Uncommitted changes are on neither side" in done.stdout and "its own pkg" in done.stdout


@pytest.mark.timed
def test_a_new_benchmark_finds_what_an_uncommitted_edit_changed(project):
    project.write(PACKAGE.format("edited", 0.4), "src/pkg/__init__.py")
    project.write(BENCH, "bench/new.py")
    project.lab.environment["PYTHONPATH"] = str(project.root / "src")
    done = project.compare("--git", "HEAD~", ".", "--", sys.executable, project.root / "bench/new.py")
    assert project.seen(done) == ["old", "edited"]
    change = json.loads(done.stdout)["diff"]["changes"][0]
    assert (change["function"], change["file"]) == ("work", str(project.root / "src/pkg/__init__.py"))


def test_setup_submodules_and_tags_are_there_even_within_a_hook(project, lab):
    lab.write("inner", "library/data")
    for arguments in [["init"], ["add", "."], ["commit", "-m", "data"]]:
        project.git(*arguments, folder=lab.folder / "library")
    project.git("submodule", "add", lab.folder / "library")
    project.commit("newer", 0)
    project.git("tag", "-a", "-m", "one", "v1")
    lab.environment |= {"GIT_DIR": str(project.root / ".git"), "GIT_INDEX_FILE": str(project.root / ".git/index")}
    setup = "git describe >built; git add built"
    arguments = (
        "--no-profile",
        "--setup",
        setup,
        "--git",
        "v1",
        "HEAD",
        "--",
        'cat built library/data >>"$LOG"; echo >>"$LOG"',
    )
    assert project.seen(project.compare(*arguments, folder="")) == ["v1", "inner"]


def test_what_cannot_be_compared_is_refused(project, lab):
    project.install("eager hook")
    command = "--", project.root / ".venv/bin/python", "run.py"
    assert_refused(project.compare("--git", "HEAD~", "HEAD", *command), "HEAD~ at .* would import pkg from .*my repo")
    assert_refused(project.compare("--git", "HEAD", "nowhere", *command), "has no revision nowhere")
    assert not (lab.folder / "log").exists()


def test_the_profile_shows_up_a_python_that_cannot_be_led_to_the_checkout(project):
    project.install("path")
    project.write(PACKAGE.format("edited", 0.1), "src/pkg/__init__.py")
    done = project.compare("--git", "HEAD~", "HEAD", "--", "../.venv/bin/python", "-IB", "run.py")
    assert_refused(done, "runs .*pkg/__init__.py from the working tree")


def test_ctrl_c_leaves_nothing_behind(project, lab):
    before = project.state()
    command = 'touch "$LOG" made; sleep 100'
    process = lab.start(TRUTHPROF, "compare", "--git", "HEAD~", "HEAD", "--", command, cwd=project.root)
    eventually((lab.folder / "log").exists)
    process.send_signal(signal.SIGINT)
    assert_refused(done := finish(process), "interrupted")
    assert done.returncode == 130 and project.state() == before and not list(project.scratch.iterdir())

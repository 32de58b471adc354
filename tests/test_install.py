"""The package does its main job when installed away from the checkout."""

import shutil

import pytest
from harness import ROOT, SCRIPTS, interpreter

UV = SCRIPTS / "uv"


@pytest.mark.parametrize(("origin", "version"), [("wheel", "3.15"), ("wheel", "3.11.0"), ("git URL", "3.15")])
def test_an_installed_copy_profiles_a_program(lab, origin, version):
    def call(*command):
        done = lab.call(*command)
        assert done.returncode == 0, done.stderr
        return done

    copy = lab.folder / "copy"
    shutil.copytree(ROOT / "src", copy / "src", ignore=shutil.ignore_patterns("__pycache__", "*.so"))
    for name in ["pyproject.toml", "hatch_build.py", "README.md", "LICENSE", ".gitignore"]:
        shutil.copy(ROOT / name, copy)
    if origin == "wheel":
        call(UV, "build", "--python", interpreter(version), "--out-dir", "dist", copy)
        (package,) = lab.folder.glob("dist/*.whl")
    else:
        for command in [["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "All"]]:
            call("git", "-C", copy, *command)
        package = f"git+{copy.as_uri()}"
        lab.environment["CC"] = "no-such-compiler"
    call(UV, "venv", "--python", interpreter(version), "installed")
    call(UV, "pip", "install", "--python", "installed/bin/python", package)
    shutil.rmtree(copy)
    shutil.copy(ROOT / "examples/orders.py", lab.folder)
    assert "orders.py:" in call("installed/bin/truthprof", "run", "orders.py").stderr
    lab.environment |= {"CC": "no-such-compiler", "XDG_CACHE_HOME": str(lab.folder)}
    with_heap = lab.call("installed/bin/truthprof", "run", "--heap", "orders.py").stderr
    assert ("Heap at its peak" if origin == "wheel" else "needs a C compiler") in with_heap

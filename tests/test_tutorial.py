import re
import shutil

from harness import ROOT


def test_its_commands_lead_to_a_confirmed_fix(lab):
    shutil.copytree(ROOT / "examples", lab.folder / "examples")
    commands = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    done = lab.call("sh", "-ec", "".join(commands))
    assert done.returncode == 0, done.stderr
    assert re.search(r"\n1 .*typos.py:26 +if candidate in common", done.stderr)
    assert re.search(r"(-9\d%|-100%|gone) .*find_typos", done.stdout)
    assert done.stdout.endswith("that would be a regression\n")

import shutil
import sys

import pytest
from harness import ROOT, VERSIONS, interpreter, need


@pytest.mark.parametrize("compiler", ["gcc", "aarch64-linux-gnu-gcc"])
def test_the_table_matches_cpythons_headers(lab, compiler):
    need(shutil.which(compiler), compiler)
    ask = "import sysconfig; print(sysconfig.get_path('include'), end='')"
    headers = [lab.call(interpreter(version), "-c", ask).stdout for version in VERSIONS if "t" not in version]
    done = lab.call(sys.executable, ROOT / "tools/generate_layouts.py", "--check", "--cc", compiler, *headers)
    assert done.returncode == 0, done.stderr

import json
import subprocess
import sys

from click.testing import CliRunner

from pestwatch.cli.models import command
from pestwatch.models import catalogue
from pestwatch.models.architectures import ARCHITECTURES


def output(*arguments):
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False).stdout


def test_json_has_the_papers_count_and_the_deployed_one():
    entry = json.loads(output("cantaloupe", "--json", "-"))
    assert (entry["parameters"], round(entry["gflops"], 1)) == (2_430_760, 6.7)
    assert entry["deployed_parameters"] < 2_145_445 and round(entry["deployed_gflops"], 1) == 7.3
    assert entry["paper"] == {"classes": 5, "million_parameters": 2.43, "gflops": 6.7}


def test_the_table_shows_the_paper_only_beside_a_comparable_count():
    assert output("kma").splitlines()[1].split()[:7] == ["kma", "6", "2,613,016", "10.51", "2.6", "/", "6.2"]
    assert output("yolo11n", "--classes", 80).splitlines()[1].split()[2:5] == ["2,624,080", "6.61", "-"]


def test_a_recipe_counts_its_ablation_row(tmp_path):
    (tmp_path / "row.yaml").write_text("architecture: wsd\nswitches: {shlt: false, dawa: false}\n")
    entry = json.loads(output(tmp_path / "row.yaml", "--json", "-"))
    assert (entry["parameters"], entry["paper"]) == (2_458_975, None)


def test_the_kept_counts_are_those_of_todays_networks():
    counted = [catalogue.count(name) for name in ARCHITECTURES]
    assert json.loads(output("--json", "-")) == counted, "run: python -m pestwatch.models.catalogue"


def test_the_list_needs_no_pytorch():
    script = "import sys; sys.modules['torch'] = None; from pestwatch.cli.models import command; command([])"
    listed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "ranger" in listed.stdout

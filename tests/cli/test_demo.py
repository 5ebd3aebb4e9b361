import json

from served import fill

from pestwatch.edge.store.store import Store


def test_the_demo_counts_what_was_simulated_and_leaves_a_store_to_report_on(pestwatch, tmp_path):
    done = pestwatch("demo", "--days", 4, "--seed", 3, cwd=tmp_path)
    rows = [line.split() for line in done.stdout.splitlines()[2:]]
    assert (done.returncode, len(rows), rows[-1][0]) == (0, 5, "total")
    assert int(rows[-1][1]) > 20
    assert all(abs(int(truth) - int(counted)) <= 1 for _, truth, counted in rows)
    assert "simulated" in (tmp_path / "pestwatch-demo/report.html").read_text()
    assert "bundled model" in done.stderr
    report = json.loads(pestwatch("report", "--format", "json", cwd=tmp_path / "pestwatch-demo").stdout)
    assert sum(row["count"] for row in report) == int(rows[-1][2])
    assert {row["class"] for row in report if row["count"]} - {"insect"} == {"fungus gnat", "shore fly"}


def test_the_demo_replaces_no_real_counts(pestwatch, tmp_path):
    with Store(tmp_path / "pestwatch-store", counting=True) as store:
        fill(store)
    done = pestwatch("demo", "--out", tmp_path)
    assert (done.returncode, "holds real counts" in done.stderr) == (1, True)
    assert (tmp_path / "pestwatch-store/crops").is_dir()

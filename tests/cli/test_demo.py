def test_the_demo_counts_what_was_simulated(pestwatch, tmp_path):
    done = pestwatch("demo", "--days", 4, "--seed", 3, cwd=tmp_path)
    rows = [line.split() for line in done.stdout.splitlines()[2:]]
    assert (done.returncode, len(rows), rows[-1][0]) == (0, 5, "total")
    assert int(rows[-1][1]) > 20
    assert all(abs(int(truth) - int(counted)) <= 1 for _, truth, counted in rows)
    assert "simulated" in (tmp_path / "pestwatch-demo/report.html").read_text()
    assert "sticky-card model" in done.stderr

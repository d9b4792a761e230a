import numpy as np

from fastpmdp.studies import report_files

NAMES = ["a.csv", "a.new.csv", "b.pdf", "c.d.png", "e.tex"]


def test_reports_and_a_user_take_turns_at_random(tmp_path):
    """The folder always holds all that the user wrote, the latest report, and nothing else."""
    rng = np.random.default_rng(0)
    users = {}
    for turn in range(60):
        for name in rng.choice(NAMES, rng.integers(2)):
            users[name] = f"user {turn}"
            (tmp_path / name).write_text(users[name])
        if users and rng.random() < 0.4:
            name = rng.choice(list(users))
            (tmp_path / name).unlink()
            del users[name]
        latest = {name: f"report {turn} {name}" for name in rng.choice(NAMES, 4)}
        with report_files.drafting(tmp_path) as draft:
            for name, text in latest.items():
                (draft / name).write_text(text)
            report_files.publish(draft, tmp_path)
        found = {path.name: path.read_text() for path in tmp_path.iterdir() if path.name != report_files.LIST}
        assert users.items() <= found.items()
        assert sorted(found.values()) == sorted([*users.values(), *latest.values()])

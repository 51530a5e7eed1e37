"""Compare commands end to end with equivalent imbalanced-learn scripts, each in a new process.

Usage: python benchmarks/commands.py [ROWS...]
"""

import sys
import tempfile
from pathlib import Path

from processes import RAREFIT_COMMAND, measure_process, write_csv
from timing import make_dataset, print_header, print_row

READ_SCRIPT = """
import sys, joblib, pandas as pd
table = pd.read_csv("data.csv", engine="pyarrow")
x, y = table.drop(columns="class"), table["class"]
"""
TRAIN_SCRIPT = f"""{READ_SCRIPT}
from imblearn.ensemble import BalancedBaggingClassifier
model = BalancedBaggingClassifier(n_estimators=400, bootstrap=False, n_jobs=int(sys.argv[1]))
joblib.dump(model.fit(x, y), "peer.joblib")
"""
PREDICT_SCRIPT = f"""{READ_SCRIPT}
model = joblib.load("peer.joblib").set_params(n_jobs=int(sys.argv[1]))
scores = model.predict_proba(x)
labels = model.classes_[scores.argmax(axis=1)]
pd.DataFrame({{"prediction": labels, "score": scores[:, 1]}}).to_csv("peer.csv", index=False)
"""
RESAMPLE_SCRIPT = f"""{READ_SCRIPT}
from imblearn.over_sampling import SMOTE
pd.concat(SMOTE().fit_resample(x, y), axis=1).to_csv("peer.csv", index=False)
"""
# rarefit's arguments, the peer script, and the script's n_jobs values, of which the fastest counts.
CASES = {
    "train -m rdpvr": ("train data.csv -m rdpvr -o model.joblib", TRAIN_SCRIPT, (2, 1)),
    "predict": ("predict model.joblib data.csv -o out.csv", PREDICT_SCRIPT, (2, 1)),
    "resample -m smote": ("resample data.csv -m smote -o out.csv", RESAMPLE_SCRIPT, (1,)),
}


def benchmark_commands(row_count, directory):
    is_small = row_count < 100_000
    positive_count = row_count // (20 if is_small else 200)
    write_csv(Path(directory, "data.csv"), *make_dataset(row_count, 20, positive_count))
    for name, (arguments, script, n_jobs_values) in CASES.items():
        command = [*RAREFIT_COMMAND, *arguments.split()]
        # The first run may include JIT compilation.
        seconds, peak_mb = min(measure_process(command, directory) for _ in range(4))
        peer_seconds, _ = min(
            measure_process([sys.executable, "-c", script, str(n_jobs)], directory)
            for n_jobs in n_jobs_values * (2 if is_small else 1)
        )
        print_row(
            f"`{name}`", f"{row_count:,}", f"{seconds:.2f}", f"{peak_mb:.0f}",
            f"{peer_seconds:.2f}", f"{peer_seconds / seconds:.1f}x", "2x" if is_small else "5x",
        )  # fmt: skip


def main():
    print_header("Command", "Rows", "Seconds", "MB", "Script, s", "Ratio", "Target")
    with tempfile.TemporaryDirectory() as directory:
        for row_count in [int(argument) for argument in sys.argv[1:]] or [2_000, 500_000]:
            benchmark_commands(row_count, directory)


if __name__ == "__main__":
    main()

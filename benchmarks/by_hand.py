"""The peer of search.py: the same analysis and the same scoring on uproot, xgboost and pyhf alone."""

import sys

import numpy as np
import uproot
import xgboost

FEATURES = [f"j{n}_{name}" for n in (1, 2) for name in ("pt", "mass", "tau21", "tau32", "mult")]
SIGNAL_WEIGHT = 428 / 23839


def matrix(events, scale=1.0):
    return np.column_stack([events[name] * (scale if "mass" in name else 1) for name in FEATURES]).astype(np.float32)


def search(signal_file, background_file):
    import pyhf

    samples = [
        uproot.open(path)["Events"].arrays([*FEATURES, "event"], library="np")
        for path in (signal_file, background_file)
    ]
    x, fold = np.vstack([matrix(each) for each in samples]), np.concatenate([each["event"] % 5 for each in samples])
    y = np.repeat([1, 0], [len(each["event"]) for each in samples])
    weights = np.where(y, (1 - y.mean()) / y.mean(), 1)
    models = []
    for held_out in range(5):
        stopping = fold == (held_out + 1) % 5
        training = (fold != held_out) & ~stopping
        train, valid = (xgboost.DMatrix(x[rows], y[rows], weight=weights[rows]) for rows in (training, stopping))
        parameters = {"objective": "binary:logistic", "max_depth": 6, "eta": 0.1, "subsample": 0.8}
        models.append(
            xgboost.train(parameters, train, 500, evals=[(valid, "")], early_stopping_rounds=20, verbose_eval=False)
        )

    def scores(events, scale=1.0):
        result, inputs = np.empty(len(events["event"])), matrix(events, scale)
        for number, model in enumerate(models):
            rows = events["event"] % 5 == number
            result[rows] = model.inplace_predict(inputs[rows], iteration_range=(0, model.best_iteration + 1))
        return result

    falling = np.sort(scores(samples[1]))[::-1]
    edges = np.r_[0, falling[np.geomspace(10, len(falling), 10).astype(int)[:-1] - 1][::-1], 1]
    listed = []
    for name, events, weight in zip(("signal", "qcd"), samples, (SIGNAL_WEIGHT, 1), strict=True):
        nominal, up, down = (weight * np.histogram(scores(events, scale), edges)[0] for scale in (1, 1.02, 0.98))
        modifiers = [
            {"name": "lumi_scale", "type": "normsys", "data": {"hi": 1.02, "lo": 0.98}},
            {"name": "jms", "type": "histosys", "data": {"hi_data": up.tolist(), "lo_data": down.tolist()}},
            {"name": f"stat_{name}", "type": "staterror", "data": np.sqrt(weight * nominal).tolist()},
        ]
        modifiers += [{"name": "mu", "type": "normfactor", "data": None}] * (name == "signal")
        listed.append({"name": name, "data": nominal.tolist(), "modifiers": modifiers})
    model = pyhf.Model({"channels": [{"name": "all", "samples": listed}]}, poi_name="mu")
    data = listed[1]["data"] + model.config.auxdata
    print(float(pyhf.infer.intervals.upper_limits.upper_limit(data, model)[1][2]))


def score(model_files, events_file, out):
    models = [xgboost.Booster(model_file=path) for path in model_files.split(",")]
    with uproot.recreate(out) as file:
        tree = file.mktree("scores", {"score": np.float64})
        for events in uproot.iterate(f"{events_file}:Events", [*FEATURES, "event"], step_size=200_000, library="np"):
            result, inputs = np.empty(len(events["event"])), matrix(events)
            for number, model in enumerate(models):
                rows = events["event"] % 5 == number
                result[rows] = model.inplace_predict(inputs[rows], predict_type="margin")
            tree.extend({"score": result})


if __name__ == "__main__":
    {"search": search, "score": score}[sys.argv[1]](*sys.argv[2:])

"""Small seeded samples and workspaces that several test modules share."""

import numpy as np

import sideband as sb


def gaussian(mean, count, seed, width=1.0, **columns):
    random = np.random.default_rng(seed)
    event = np.uint64(seed * 10**7) + np.arange(count, dtype=np.uint64)
    return {"event": event, "x": random.normal(mean, width, count), "y": random.normal(size=count), **columns}


def quick(*features, **options):
    return sb.classifier(
        "bdt", **{"features": features or ["x", "y"], "trees": 15, "learning_rate": 0.3, "max_depth": 3} | options
    )


def modifier(name, kind, data=None):
    return {"name": name, "type": kind, "data": data}


def workspace(signal, background, observed, *modifiers, parameters=()):
    samples = [
        {"name": "signal", "data": list(map(float, signal)), "modifiers": [modifier("mu", "normfactor")]},
        {"name": "background", "data": list(map(float, background)), "modifiers": list(modifiers)},
    ]
    return {
        "channels": [{"name": "region", "samples": samples}],
        "observations": [{"name": "region", "data": list(map(float, observed))}],
        "measurements": [{"name": "first", "config": {"poi": "mu", "parameters": list(parameters)}}],
        "version": "1.0.0",
    }


def textbook(scale=1.0):
    return workspace([12 * scale, 11 * scale], [50, 52], [51, 48], modifier("error", "shapesys", [3, 7]))


def modifiers_of(result, sample, channel=0):
    (found,) = (each for each in result.workspace["channels"][channel]["samples"] if each["name"] == sample)
    return {(each["name"], each["type"]): each["data"] for each in found["modifiers"]}

"""A toy generator of collisions with one lepton, jets and missing momentum.

Particles decay isotropically in their rest frames, so masses, angles and the transverse mass come out as they
should. There is no spin, no shower beyond a few extra jets, and a detector that only smears.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sideband.core.arrays import Array

Random = np.random.Generator
TOP, W = 172.5, 80.4


@dataclass(frozen=True)
class Collision:
    """Four-vectors, each an array of (E, px, py, pz) by event."""

    lepton: Array
    b_quarks: list[Array]
    partons: list[Array]
    invisible: Array


def four_vector(pt: Array, rapidity: Array | float, phi: Array, mass: Array | float) -> Array:
    transverse = np.hypot(pt, mass)
    return np.array(
        [transverse * np.cosh(rapidity), pt * np.cos(phi), pt * np.sin(phi), transverse * np.sinh(rapidity)]
    )


def _produce(random: Random, mass: Array, typical_pt: float) -> Array:
    count = len(mass)
    return four_vector(
        random.gamma(2, typical_pt / 2, count), random.normal(0, 0.8, count), random.uniform(-np.pi, np.pi, count), mass
    )


def _decay(random: Random, parent: Array, first: Array | float, second: float) -> tuple[Array, Array]:
    """Into two particles of the given masses."""
    mass = np.sqrt(parent[0] ** 2 - np.sum(parent[1:] ** 2, axis=0))
    energy = (mass**2 + first**2 - second**2) / (2 * mass)
    direction = random.normal(size=parent[1:].shape)
    momentum = direction / np.linalg.norm(direction, axis=0) * np.sqrt(np.maximum(energy**2 - first**2, 0))
    boosted = (parent[0] * energy + np.sum(parent[1:] * momentum, axis=0)) / mass
    child = np.array([boosted, *(momentum + parent[1:] * (boosted + energy) / (parent[0] + mass))])
    return child, parent - child


def _w_mass(random: Random, count: int) -> Array:
    return np.clip(W + 1.04 * random.standard_cauchy(count), 40, 160)


def _recoil(random: Random, system: Array, jets: int) -> list[Array]:
    """Partons that share the transverse momentum opposite to a system's."""
    count = system.shape[1]
    kicks = random.normal(0, 38, (jets, 2, count))
    shares = random.dirichlet(np.ones(jets), count).T[:, None]
    momenta = kicks - kicks.mean(axis=0) - shares * system[1:3]
    return [four_vector(np.hypot(x, y), random.normal(0, 1.3, count), np.arctan2(y, x), 0.0) for x, y in momenta]


def _top_pair(random: Random, first: Array, second: Array, system: Array, dileptonic: float) -> Collision:
    count = system.shape[1]
    (w1, b1), (w2, b2) = (_decay(random, top, _w_mass(random, count), 4.8) for top in (first, second))
    (lepton, neutrino), (quark, antiquark) = _decay(random, w1, 0.0, 0.0), _decay(random, w2, 0.0, 0.0)
    lost = random.random(count) < dileptonic  # the second W decays to a neutrino and a lepton that is missed
    partons = [np.where(lost, 1e-3, 1) * each for each in (quark, antiquark)]
    return Collision(lepton, [b1, b2], partons + _recoil(random, system, 2), neutrino + lost * w2)


def ttbar(random: Random, count: int) -> Collision:
    system = _produce(random, 2 * TOP + 1 + 330 * random.pareto(3.2, count).clip(0, 12), 55)
    return _top_pair(random, *_decay(random, system, TOP, TOP), system, dileptonic=0.08)


def single_top(random: Random, count: int) -> Collision:
    top = _produce(random, np.full(count, TOP), 85)
    w, b = _decay(random, top, _w_mass(random, count), 4.8)
    lepton, neutrino = _decay(random, w, 0.0, 0.0)
    return Collision(lepton, [b], _recoil(random, top, 3), neutrino)


def wjets(random: Random, count: int) -> Collision:
    w = _produce(random, _w_mass(random, count), 120)
    lepton, neutrino = _decay(random, w, 0.0, 0.0)
    return Collision(lepton, [], _recoil(random, w, 4), neutrino)


def multijet(random: Random, count: int) -> Collision:
    """A jet that is taken for a lepton."""
    lepton = _produce(random, np.zeros(count), 50)
    first, *others = _recoil(random, lepton, 4)
    return Collision(lepton, [first], others, np.zeros_like(lepton))


def stop(mass: float, neutralino: float = 100.0) -> Callable[[Random, int], Collision]:
    """Pairs of top squarks, each of which decays to a top quark and an invisible neutralino."""

    def generate(random: Random, count: int) -> Collision:
        system = _produce(random, mass * (2.02 + random.gamma(1.6, 0.45, count)), 90)
        squarks = _decay(random, system, mass, mass)
        (first, one), (second, other) = (_decay(random, squark, TOP, neutralino) for squark in squarks)
        tops = _top_pair(random, first, second, system, dileptonic=0.08)
        return Collision(tops.lepton, tops.b_quarks, tops.partons, tops.invisible + one + other)

    return generate

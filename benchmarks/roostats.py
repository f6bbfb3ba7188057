"""The peer in limits.py: RooStats's asymptotic limit on a grid of 20 points. Runs in ROOT's own Python."""

import sys
import time

import ROOT

ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)
ROOT.RooStats.AsymptoticCalculator.SetPrintLevel(-1)
ROOT.Math.MinimizerOptions.SetDefaultPrintLevel(-1)


def limit(path, reach):
    file = ROOT.TFile(path)
    workspace = file.Get("combined")
    start = time.perf_counter()
    with_signal = workspace.obj("ModelConfig")
    strength = with_signal.GetParametersOfInterest().first()
    strength.setVal(1)
    with_signal.SetSnapshot(ROOT.RooArgSet(strength))
    background = with_signal.Clone("background")
    strength.setVal(0)
    background.SetSnapshot(ROOT.RooArgSet(strength))
    calculator = ROOT.RooStats.AsymptoticCalculator(workspace.data("obsData"), background, with_signal)
    calculator.SetOneSided(True)
    inverter = ROOT.RooStats.HypoTestInverter(calculator)
    inverter.SetConfidenceLevel(0.95)
    inverter.UseCLs(True)
    inverter.SetVerbose(False)
    inverter.SetFixedScan(20, reach / 20, reach)
    result = inverter.GetInterval()
    limits = [result.UpperLimit(), *map(result.GetExpectedUpperLimit, range(-2, 3))]
    return time.perf_counter() - start, limits[0]


print(*min(limit(sys.argv[1], float(sys.argv[2])) for _ in range(4)))

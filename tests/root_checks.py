"""Runs in ROOT's own Python, for test_exchange.py: trains TMVA's BDTs, and reads friend trees."""

import array
import json
import sys

import ROOT

METHODS = {
    "ada": "BoostType=AdaBoost",
    "purity": "BoostType=AdaBoost:UseYesNoLeaf=False",
    "real": "BoostType=RealAdaBoost",
    "bagging": "BoostType=Bagging",
    "grad": "BoostType=Grad:Shrinkage=0.1:UseBaggedBoost",
    "decorrelated": "BoostType=Grad:VarTransform=D",
    "fisher": "UseFisherCuts:MinLinCorrForFisher=0",
}
files = [ROOT.TFile(f"{name}.root") for name in ("signal", "background")]
signal, background = (each.Get("Events") for each in files)
if sys.argv[1] == "friends":
    signal.AddFriend("scores", "scores.root")
    signal.AddFriend("weights", "out/weights.root")
    frame = ROOT.RDataFrame(signal).Define("product", "x * scores.score * weights.factor")
    print(json.dumps([frame.Sum("product").GetValue(), sum(event.x * event.score * event.factor for event in signal)]))
    sys.exit()

factory = ROOT.TMVA.Factory("test", "Silent:!DrawProgressBar:AnalysisType=Classification")
loader, reader, values = ROOT.TMVA.DataLoader("trained"), ROOT.TMVA.Reader("Silent"), []
for text in ("x", "size := TMath::Abs(y)", "x*y"):
    loader.AddVariable(text)
    reader.AddVariable(text, value := array.array("f", [0]))
    values.append(value)
loader.AddSignalTree(signal)
loader.AddBackgroundTree(background)
loader.PrepareTrainingAndTestTree("", "")
for name, options in METHODS.items():
    factory.BookMethod(loader, ROOT.TMVA.Types.kBDT, name, f"NTrees=40:MaxDepth=3:{options}")
factory.BookMethod(loader, ROOT.TMVA.Types.kLD, "linear", "")
factory.TrainAllMethods()
scores = {name: [] for name in list(METHODS)[:5]}
for name, own in scores.items():
    reader.BookMVA(name, f"trained/weights/test_{name}.weights.xml")
    for event in signal:
        values[0][0], values[1][0], values[2][0] = event.x, abs(event.y), event.x * event.y
        own.append(reader.EvaluateMVA(name))
print(json.dumps(scores))

"""The peer in training.py: TMVA's BDTG, as its tutorial books it. Runs in ROOT's own Python."""

import sys
import time

import ROOT

ROOT.EnableImplicitMT()
file = ROOT.TFile(sys.argv[1])
factory = ROOT.TMVA.Factory("peer", "Silent:!DrawProgressBar:!ModelPersistence:AnalysisType=Classification")
loader = ROOT.TMVA.DataLoader("peer")
for branch in file.Get("sig_tree").GetListOfBranches():
    loader.AddVariable(branch.GetName())
for tree, name in (("sig_tree", "Signal"), ("bkg_tree", "Background")):
    loader.AddTree(file.Get(tree), name)
loader.PrepareTrainingAndTestTree("", "nTrain_Signal=6000:nTrain_Background=6000:SplitMode=Block")
options = "NTrees=200:MaxDepth=3:BoostType=Grad:Shrinkage=0.1:UseBaggedBoost:BaggedSampleFraction=0.5:nCuts=20"
method = factory.BookMethod(loader, ROOT.TMVA.Types.kBDT, "BDTG", options)
start = time.perf_counter()
factory.TrainAllMethods()
whole = time.perf_counter() - start
factory.TestAllMethods()
factory.EvaluateAllMethods()
print(method.GetTrainTime(), whole, factory.GetROCIntegral(loader, "BDTG"))

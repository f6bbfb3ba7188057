classify:
  signal: stop
  backgrounds: [ttbar, wjets, single_top]
  classifier:
    method: bdt
    features: [MET_pt, mt, ht, n_b, count(jets), "jets.pt[0]", "muons.pt[0]"]
  mass: (jets[0] + jets[1] + jets[2]).mass

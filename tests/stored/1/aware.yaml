# A faulty sector of the calorimeter may fake missing momentum, which the nominal simulation does not show.
# A classifier that also trains on the variations learns to distrust that direction.
# Edit this file, then: sideband run job.yaml
luminosity: 10 # /fb
define:
  muons: Muon[Muon.pt > 26 && Muon.pfRelIso04_all < 0.15]
  jets: Jet[Jet.pt > 30 && abs(Jet.eta) < 2.4 && min_delta_r(Jet, muons) > 0.4]
  mt: sqrt(2 * muons.pt[0] * MET_pt * (1 - cos(muons.phi[0] - MET_phi)))
  faulty: abs(MET_phi) < 0.15
cut: HLT_IsoMu24 && count(muons) == 1 && count(jets) >= 3 && MET_pt > 50
generator_weight: genWeight
folds: 3

samples: # cross-sections in pb
  stop: {files: demo_files/stop.root, cross_section: 0.012}
  ttbar: {files: demo_files/ttbar.root, cross_section: 9.0}

search:
  signal: stop
  backgrounds: [ttbar]
  classifier:
    method: bdt
    features: [MET_pt, mt, sum(jets.pt), "jets.pt[0]", "muons.pt[0]", "min(abs(delta_phi(jets.phi, MET_phi)))", abs(MET_phi)]
  systematics:
    lumi: {normalisation: 0.025}
    small_fakes: {samples: ttbar, up: {columns: {MET_pt: MET_pt + 80 * faulty}}}
    medium_fakes: {samples: ttbar, up: {columns: {MET_pt: MET_pt + 200 * faulty}}}
    large_fakes: {samples: ttbar, up: {columns: {MET_pt: MET_pt + 500 * faulty}}}
  aware: true
  budget: {bootstraps: 3, seeds: 3} # few, to be quick
  adversary: {perturb: {MET_pt: 0.02 * MET_pt, Jet_pt: 0.02 * Jet_pt}, unchanged: [sum(jets.pt)], events: 5000}

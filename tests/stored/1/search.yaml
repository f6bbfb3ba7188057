# Top squarks of 500 GeV in events with one muon, jets and missing momentum.
# Edit this file, then: sideband run job.yaml
luminosity: 10 # /fb
define:
  muons: Muon[Muon.pt > 26 && Muon.pfRelIso04_all < 0.15]
  jets: Jet[Jet.pt > 30 && abs(Jet.eta) < 2.4 && min_delta_r(Jet, muons) > 0.4]
  n_b: count(jets.btagDeepFlavB > 0.3)
  ht: sum(jets.pt)
  mt: sqrt(2 * muons.pt[0] * MET_pt * (1 - cos(muons.phi[0] - MET_phi)))
cut: HLT_IsoMu24 && count(muons) == 1 && count(jets) >= 3 && MET_pt > 50
generator_weight: genWeight
weight: puWeight

samples: # cross-sections in pb
  stop: {files: demo_files/stop.root, cross_section: 0.012}
  ttbar: {files: demo_files/ttbar.root, cross_section: 9.0}
  wjets: {files: demo_files/wjets.root, cross_section: 4.0}
  single_top: {files: demo_files/single_top.root, cross_section: 1.5}
  data: {files: demo_files/data.root}

search:
  signal: stop
  backgrounds: [ttbar, wjets, single_top]
  data: data
  classifier:
    method: bdt
    features:
      - MET_pt
      - mt
      - ht
      - count(jets)
      - jets.pt[0]
      - muons.pt[0]
      - min(abs(delta_phi(jets.phi, MET_phi)))
      - delta_r(muons[0], jets[0])
  regions:
    signal_region: {cut: n_b >= 1}
    w_control: {cut: n_b == 0, observable: ht, bins: [90, 200, 300, 450, 800]}
  floating: [wjets]
  systematics:
    lumi: {normalisation: 0.025}
    top_cross_section: {normalisation: {ttbar: 0.06, single_top: 0.15}}
    jes:
      up: {columns: {Jet_pt: Jet_pt * 1.01, MET_pt: MET_pt * 1.005}}
      down: {columns: {Jet_pt: Jet_pt * 0.99, MET_pt: MET_pt * 0.995}}
    pileup: {up: {columns: {puWeight: puWeightUp}}, down: {columns: {puWeight: puWeightDown}}}
    isr: {samples: [ttbar], up: {factor: "PSWeight[0]"}, down: {factor: "PSWeight[2]"}}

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
